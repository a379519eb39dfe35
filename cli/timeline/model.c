/* Interns the names and source locations of a job's calls, so that each is written once. */
#include "cli/timeline/model.h"

#include "cli/cli.h"
#include "cli/format/calls.h"

struct timeline_model model_create(struct recording *recording, const char *path)
{
    g_autofree char *quoted_path = quote_shell_argument(path);
    struct timeline_model model = {
        .analysis = open_analysis_or_die(recording),
        .recording = recording,
        .path = path,
        .replay_command = g_strdup_printf("rrmpi replay %s", quoted_path),
        .track_count = recording->ranks[recording->rank_count - 1].number + 1,
        .strings = g_ptr_array_new(),
        .source_locations = g_array_new(false, false, sizeof(struct source_location)),
        .string_indices = new_intern_table(),
        .source_location_indices = new_intern_table(),
    };
    uint64_t call_count = 0;

    model.tracks = g_new0(struct track, model.track_count);
    for (int rank = 0; rank < model.track_count; rank++) {
        model.tracks[rank].call_count = analysis_get_call_count(model.analysis, rank);
        model.tracks[rank].site_cache = g_array_new(false, true, sizeof(uint32_t));
        call_count += model.tracks[rank].call_count;
    }
    if (!call_count)
        die("%s has no MPI calls to draw.", path);
    for (size_t i = 0; i < recording->rank_count; i++)
        model.tracks[recording->ranks[i].number].rank = &recording->ranks[i];
    model.diagnosis = diagnose_job(model.analysis);
    model_intern_string(&model, NULL);
    clock_set_times(&model);
    return model;
}

uint32_t intern_key(GHashTable *indices, const char *key)
{
    void *index;

    if (!g_hash_table_lookup_extended(indices, key, NULL, &index)) {
        index = GUINT_TO_POINTER(g_hash_table_size(indices));
        g_hash_table_insert(indices, g_strdup(key), index);
    }
    return GPOINTER_TO_UINT(index);
}

uint32_t model_intern_string(struct timeline_model *model, const char *text)
{
    uint32_t index = intern_key(model->string_indices, text ? text : "");

    if (index == model->strings->len) {
        json_auto_t *valid_text = json_from_bytes(text ? text : "");

        g_ptr_array_add(model->strings, g_strdup(json_string_value(valid_text)));
    }
    return index;
}

static uint32_t resolve_location(struct timeline_model *model, const struct call *call)
{
    const struct frame *frame = get_call_frame(model->analysis, call->id);
    struct source_location location = {.line = frame->line, .kind = call->kind};

    location.function = model_intern_string(model, call->function);
    location.caller = model_intern_string(model, frame->function ? frame->function : frame->module);
    location.file = model_intern_string(model, frame->file);
    g_autofree char *key = g_strdup_printf("%u %u %u %d", location.function, location.caller,
                                           location.file, location.line);
    uint32_t index = intern_key(model->source_location_indices, key);
    if (index == model->source_locations->len)
        g_array_append_val(model->source_locations, location);
    return index;
}

uint32_t model_intern_location(struct timeline_model *model, const struct call *call)
{
    GArray *cache = model->tracks[call->id.rank].site_cache;

    if (call->site >= cache->len)
        g_array_set_size(cache, call->site + 1);
    uint32_t *entry = &g_array_index(cache, uint32_t, call->site);
    if (!*entry)
        *entry = resolve_location(model, call) + 1;
    return *entry - 1;
}
