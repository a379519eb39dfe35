/* Writes the output of a group replay to files. */
#include "replay/restore.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "replay/group.h"
#include "replay/streaming.h"

enum { RESERVED_SPACE = 16 << 20 };

/* An interruption loses at most this many seconds of restored bytes. */
static const double SAVE_INTERVAL = 1;

struct restore_observer restore_observer;

struct output {
    struct replay_target *target;
    FILE *file;
    uint64_t size;
};

struct restoration {
    struct output *outputs;
    size_t count;
    GError *error;
};

bool check_restore_space(struct replay_target *const *targets, size_t count, GError **error)
{
    uint64_t needed_size = 0;
    const char *path = NULL;
    struct statvfs status;

    for (size_t i = 0; i < count; i++) {
        needed_size += payloads_count_missing_bytes(&targets[i]->payloads);
        if (payloads_count_missing_bytes(&targets[i]->payloads))
            path = targets[i]->payloads.restored_path;
    }
    if (!path || statvfs(path, &status) != 0 ||
        needed_size + RESERVED_SPACE <= status.f_bavail * status.f_frsize)
        return true;
    g_autofree char *directory = g_path_get_dirname(path);
    return set_error(error, "restoring needs %.0f MB in %s, where %.0f MB are free",
                     (double)(needed_size + RESERVED_SPACE) / 1e6, directory,
                     (double)(status.f_bavail * status.f_frsize) / 1e6);
}

static void report_write_error(struct restoration *restoration, const struct output *output)
{
    if (!restoration->error)
        set_error(&restoration->error, "cannot write %s: %m",
                  output->target->payloads.restored_path);
}

static bool write_bytes(size_t index, G_GNUC_UNUSED uint64_t offset, const void *bytes, size_t size,
                        void *context)
{
    struct restoration *restoration = context;
    struct output *output = &restoration->outputs[index];

    if (fwrite(bytes, size, 1, output->file) == 1)
        output->size += size;
    else
        report_write_error(restoration, output);
    return true;
}

/* `cause` is why later bytes are unavailable, or NULL. */
static void save_progress(struct restoration *restoration, struct output *output,
                          const GError *cause)
{
    struct replay_target *target = output->target;
    struct trampoline_settings settings = {output->size, .message = cause ? cause->message : NULL};

    if (fflush(output->file) != 0)
        report_write_error(restoration, output);
    if (!restoration->error)
        write_trampoline_page(target->payloads.restored_path, target->rank, settings,
                              &restoration->error);
}

/* Waits for any other process that restores the rank, and continues where that one stopped. */
static bool open_output(struct output *output, struct replay_target *target, GError **error)
{
    struct payloads *payloads = &target->payloads;

    *output = (struct output){target, fopen(payloads->restored_path, "r+e"), 0};
    if (!output->file)
        return set_error(error, "cannot write %s: %m", payloads->restored_path);
    if (flock(fileno(output->file), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        TEMP_FAILURE_RETRY(flock(fileno(output->file), LOCK_EX));
        payloads_clear(payloads);
        if (!payloads_open(payloads, target->rank, error))
            return false;
    }
    output->size = payloads->restored_size;
    fseeko(output->file, (off_t)(TRAMPOLINE_PAGE_SIZE + output->size), SEEK_SET);
    return true;
}

static void run_group(struct restoration *restoration, struct group *group)
{
    g_autofree char *detail =
        restoration->count == 1
            ? g_strdup_printf("restoring rank %d", restoration->outputs->target->rank->number)
            : g_strdup_printf("restoring %zu ranks", restoration->count);
    double save_time = get_monotonic_seconds();

    while (!restoration->error && group_step(group, -1)) {
        if (restore_observer.on_progress)
            restore_observer.on_progress(group_get_progress(group), detail);
        if (get_monotonic_seconds() < save_time + SAVE_INTERVAL)
            continue;
        save_time = get_monotonic_seconds();
        for (size_t i = 0; i < restoration->count; i++)
            save_progress(restoration, &restoration->outputs[i], NULL);
    }
    if (restore_observer.on_progress)
        restore_observer.on_progress(1, "");
}

bool restore_targets(struct replay_target *const *targets, size_t count, GError **errors,
                     GError **error)
{
    g_autofree struct replay_target **incomplete = g_new0(struct replay_target *, count);
    g_autofree size_t *indices = g_new0(size_t, count);
    g_autofree struct output *outputs = g_new0(struct output, count);
    struct restoration restoration = {outputs, 0, NULL};
    struct group *group = NULL;
    size_t incomplete_count = 0;

    for (size_t i = 0; i < count && !restoration.error; i++) {
        if (!payloads_count_missing_bytes(&targets[i]->payloads))
            continue;
        indices[incomplete_count] = i;
        incomplete[incomplete_count] = targets[i];
        open_output(&outputs[incomplete_count++], targets[i], &restoration.error);
    }
    restoration.count = incomplete_count;
    if (incomplete_count && !restoration.error &&
        check_restore_space(incomplete, incomplete_count, &restoration.error))
        group = group_start(incomplete, incomplete_count, write_bytes, &restoration,
                            &restoration.error);
    if (group)
        run_group(&restoration, group);
    for (size_t i = 0; i < incomplete_count; i++) {
        if (!restoration.error) {
            group_get_result(group, i, &errors[indices[i]]);
            save_progress(&restoration, &outputs[i], errors[indices[i]]);
        }
        g_clear_pointer(&outputs[i].file, fclose);
    }
    g_clear_pointer(&group, group_free);
    for (size_t i = 0; i < incomplete_count && !restoration.error; i++)
        payloads_set_restored_size(&incomplete[i]->payloads, incomplete[i]->rank, outputs[i].size);
    if (restoration.error)
        g_propagate_error(error, restoration.error);
    return !restoration.error;
}

static void report_unavailable_bytes(const struct rank *rank, const GError *cause)
{
    g_autofree char *message =
        g_strdup_printf("rank %d replays only in part: %s.", rank->number, cause->message);

    if (restore_observer.on_warning)
        restore_observer.on_warning(message);
}

bool supply_payloads(struct replay_target *target, GError **error)
{
    g_autoptr(GError) shortage = NULL, unavailable = NULL;

    if (!check_restore_space(&target, 1, &shortage)) {
        g_autofree char *message =
            g_strdup_printf("%s. So the payloads of rank %d are streamed from its senders, and a "
                            "long move backwards restarts their replays.",
                            shortage->message, target->rank->number);

        if (restore_observer.on_warning)
            restore_observer.on_warning(message);
        return start_streaming(target, report_unavailable_bytes, error);
    }
    if (!restore_targets(&target, 1, &unavailable, error))
        return false;
    if (unavailable)
        report_unavailable_bytes(target->rank, unavailable);
    return true;
}
