/* Converts between struct snapshots and its JSON file. */
#include "recording/snapshots.h"

#include <sys/stat.h>

#include "recording/metadata.h"
#include "recording/paths.h"

/* Jansson's integers are signed, and have the size of uint64_t. */
#define FRAME_FORMAT "[oIIIIi]"
#define SNAPSHOT_FIELDS(access, flag, frames)                                                      \
    "{si si si sf sI sb sI sI sI so}", "reason", access reason, "pid", access pid, "tid",          \
        access tid, "time", access time, "journal_length", access journal_length,                  \
        "has_fault_address", flag, "fault_address", access fault_address, "stack_limit",           \
        access stack_limit, "stack_size", access stack_size, "frames", frames
#define FILE_FIELDS(access, list, call, file)                                                      \
    "{so so so s{sI sI sI sI sI}}", "snapshots", list, "system_call", call, "system_call_file",    \
        file, "memory", "initial_resident", access initial_resident, "resident", access resident,  \
        "peak_resident", access peak_resident, "virtual_size", access virtual_size,                \
        "virtual_limit", access virtual_limit

static void clear_frame(void *frame)
{
    g_free(((struct snapshot_frame *)frame)->module);
}

GArray *snapshot_frames_new(void)
{
    GArray *frames = g_array_new(false, false, sizeof(struct snapshot_frame));

    g_array_set_clear_func(frames, clear_frame);
    return frames;
}

void snapshot_frame_set_file(struct snapshot_frame *frame, const char *path)
{
    struct stat file;

    if (stat(path, &file) == 0) {
        frame->size = file.st_size;
        frame->modified = file.st_mtime;
    }
}

static void clear_snapshot(void *snapshot)
{
    g_array_unref(((struct snapshot *)snapshot)->frames);
}

void snapshots_init(struct snapshots *snapshots)
{
    *snapshots = (struct snapshots){.list = g_array_new(false, false, sizeof(struct snapshot))};
    g_array_set_clear_func(snapshots->list, clear_snapshot);
}

void snapshots_clear(struct snapshots *snapshots)
{
    g_array_unref(snapshots->list);
    g_free(snapshots->system_call);
    g_free(snapshots->system_call_file);
}

static bool decode_snapshot(json_t *object, GArray *list)
{
    struct snapshot snapshot = {0};
    json_t *frames, *item, *module;
    int has_fault_address;
    size_t i;

    if (json_unpack(object, SNAPSHOT_FIELDS(&snapshot., &has_fault_address, &frames)) != 0)
        return false;
    snapshot.has_fault_address = has_fault_address;
    snapshot.frames = snapshot_frames_new();
    g_array_append_val(list, snapshot);
    json_array_foreach (frames, i, item) {
        struct snapshot_frame frame;

        if (json_unpack(item, FRAME_FORMAT, &module, &frame.size, &frame.modified, &frame.offset,
                        &frame.stack_pointer, &frame.signal) != 0)
            return false;
        frame.module = g_strdup(json_string_value(module));
        g_array_append_val(snapshot.frames, frame);
    }
    return snapshot.frames->len;
}

bool snapshots_load(struct snapshots *snapshots, const char *trace, GError **error)
{
    g_autofree char *path = g_build_filename(trace, SNAPSHOTS_FILE, NULL);
    json_t *list, *call, *file, *item;
    size_t i;

    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return true;
    json_auto_t *root = json_load_file(path, 0, NULL);
    if (!metadata_verify_checksum(root) ||
        json_unpack(root, FILE_FIELDS(&snapshots->memory., &list, &call, &file)) != 0)
        return set_error(error, "%s is damaged.", path);
    snapshots->system_call = g_strdup(json_string_value(call));
    snapshots->system_call_file = g_strdup(json_string_value(file));
    json_array_foreach (list, i, item) {
        if (!decode_snapshot(item, snapshots->list)) {
            g_array_set_size(snapshots->list, 0);
            return set_error(error, "%s is damaged.", path);
        }
    }
    return true;
}

static json_t *encode_snapshot(const struct snapshot *snapshot)
{
    json_t *frames = json_array();

    for (guint i = 0; i < snapshot->frames->len; i++) {
        struct snapshot_frame frame = g_array_index(snapshot->frames, struct snapshot_frame, i);

        json_array_append_new(frames, json_pack(FRAME_FORMAT, json_from_bytes(frame.module),
                                                frame.size, frame.modified, frame.offset,
                                                frame.stack_pointer, frame.signal));
    }
    return json_pack(SNAPSHOT_FIELDS(snapshot->, snapshot->has_fault_address, frames));
}

bool snapshots_save(const struct snapshots *snapshots, const char *trace, GError **error)
{
    g_autofree char *path = g_build_filename(trace, SNAPSHOTS_FILE, NULL);
    json_t *list = json_array();

    for (guint i = 0; i < snapshots->list->len; i++)
        json_array_append_new(list,
                              encode_snapshot(&g_array_index(snapshots->list, struct snapshot, i)));
    json_auto_t *root =
        json_pack(FILE_FIELDS(snapshots->memory., list, json_from_bytes(snapshots->system_call),
                              json_from_bytes(snapshots->system_call_file)));

    return metadata_save_json(root, path, error);
}
