/*
 * Writes the timeline as one HTML page. It contains every call, in compressed blocks that the
 * browser decodes only when they are visible, and an overview of each lane for low zoom levels.
 * Both are sequences of varints, which timeline-data.js reads in the order they are appended here.
 */
#include <zlib.h>

#include "analysis/check/check.h"
#include "cli/cli.h"
#include "cli/format/findings.h"
#include "cli/timeline/model.h"
#include "support/files.h"

enum { BLOCK_CALLS = 2048, SLICE_CALLS = 64, OVERVIEW_RESOLUTION = 2000, MAX_MPI_FRACTION = 15 };

/* Indices of CATEGORIES in timeline-view.js, which selects the colours. */
enum category {
    CATEGORY_SEND,
    CATEGORY_RECEIVE,
    CATEGORY_WAIT,
    CATEGORY_COLLECTIVE,
    CATEGORY_OTHER,
    CATEGORY_COUNT
};

enum { CALL_UNRETURNED = 1, CALL_EMPTY = 2, CALL_FAILED = 4 };
enum { MESSAGE_COMPLETION = 1, MESSAGE_CANCELLED = 2, MESSAGE_ARROW = 4 };

/* Consecutive calls that the overview draws as one bar. */
struct slice {
    struct interval time;
    int call_count;
    int64_t mpi_time[CATEGORY_COUNT];
};

/* The calls of one thread. */
struct lane {
    json_t *blocks;
    GString *block, *overview;
    uint32_t block_call_count, first_number, last_number;
    struct interval block_time;
    struct slice slice;
    int64_t overview_end;
};

struct page {
    struct timeline_model *model;
    FILE *out;
    json_t *lanes;
    int payload_count;
};

static enum category get_category(enum call_kind kind)
{
    switch (kind) {
    case KIND_SEND:
    case KIND_START:
    case KIND_ONE_SIDED:
        return CATEGORY_SEND;
    case KIND_RECEIVE:
    case KIND_SENDRECV:
    case KIND_PROBE:
        return CATEGORY_RECEIVE;
    case KIND_WAIT:
    case KIND_WINDOW:
        return CATEGORY_WAIT;
    case KIND_COLLECTIVE:
        return CATEGORY_COLLECTIVE;
    default:
        return CATEGORY_OTHER;
    }
}

static void append_unsigned(GString *bytes, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        g_string_append_c(bytes, (char)(number | 0x80));
    g_string_append_c(bytes, (char)number);
}

static void append_signed(GString *bytes, int64_t number)
{
    append_unsigned(bytes, number < 0 ? -2 * (uint64_t)number - 1 : 2 * (uint64_t)number);
}

/* Writes `bytes` as a compressed <script> element and clears them. Returns the element's index. */
static int write_payload(struct page *page, GString *bytes)
{
    uLongf size = compressBound(bytes->len);
    g_autofree uint8_t *compressed = g_malloc(size);

    if (compress2(compressed, &size, (const Bytef *)bytes->str, bytes->len, Z_BEST_SPEED) != Z_OK)
        die("out of memory.");
    g_autofree char *text = g_base64_encode(compressed, size);
    fprintf(page->out, "<script type=\"text/plain\" id=\"p%d\">%s</script>\n", page->payload_count,
            text);
    g_string_truncate(bytes, 0);
    return page->payload_count++;
}

static void flush_block(struct page *page, struct lane *lane)
{
    if (!lane->block_call_count)
        return;
    json_array_append_new(
        lane->blocks,
        json_pack("[i i I I I I]", write_payload(page, lane->block), lane->block_call_count,
                  (json_int_t)lane->first_number, (json_int_t)lane->last_number,
                  (json_int_t)lane->block_time.start, (json_int_t)lane->block_time.end));
    lane->block_call_count = 0;
}

static void flush_slice(struct lane *lane)
{
    const struct slice *slice = &lane->slice;
    int64_t length = slice->time.end - slice->time.start, mpi_time = 0;
    int dominant = 0;

    if (!slice->call_count)
        return;
    for (int i = 0; i < CATEGORY_COUNT; i++) {
        mpi_time += slice->mpi_time[i];
        dominant = slice->mpi_time[i] > slice->mpi_time[dominant] ? i : dominant;
    }
    append_unsigned(lane->overview, slice->time.start - lane->overview_end);
    append_unsigned(lane->overview, length);
    append_unsigned(lane->overview, dominant);
    append_unsigned(lane->overview, MAX_MPI_FRACTION * mpi_time / length);
    lane->overview_end = slice->time.end;
    lane->slice = (struct slice){0};
}

static void add_to_overview(const struct timeline_model *model, struct lane *lane,
                            const struct call *call)
{
    struct interval time = model_get_interval(model, call->id);
    struct slice *slice = &lane->slice;

    if (slice->call_count == SLICE_CALLS ||
        time.end - slice->time.start > model->duration / OVERVIEW_RESOLUTION)
        flush_slice(lane);
    if (!slice->call_count++)
        slice->time.start = time.start;
    slice->time.end = time.end;
    slice->mpi_time[get_category(call->kind)] += time.end - time.start;
}

/* Returns the call at the other end of the arrow for `transfer`, or call number 0 if none. */
static struct call_id find_peer_call(struct analysis *analysis, const struct call *call,
                                     const struct transfer *transfer)
{
    if (is_transfer_received_in(transfer, call))
        return transfer->match;
    if (transfer->direction != DIRECTION_SEND || transfer->pairing != PAIRING_EXACT ||
        transfer->call.number != call->id.number)
        return (struct call_id){0};
    return (struct call_id){
        transfer->match.rank,
        analysis_get_transfer(analysis, transfer->match, transfer->match_index).completed_by};
}

static void append_message(struct timeline_model *model, GString *block, const struct call *call,
                           const struct transfer *transfer)
{
    struct call_id peer = find_peer_call(model->analysis, call, transfer);

    append_unsigned(block, (transfer->call.number != call->id.number) * MESSAGE_COMPLETION |
                               transfer->cancelled * MESSAGE_CANCELLED |
                               !!peer.number * MESSAGE_ARROW);
    append_unsigned(block, transfer->direction);
    append_unsigned(block, transfer->pairing);
    append_signed(block, transfer->peer);
    append_signed(block, transfer->tag);
    append_signed(block, transfer->bytes);
    if (transfer->pairing == PAIRING_EXACT)
        append_signed(block, (int64_t)transfer->match.number - call->id.number);
    if (!peer.number)
        return;
    struct interval time = model_get_interval(model, call->id),
                    peer_time = model_get_interval(model, peer);
    append_unsigned(block, model->tracks[peer.rank].thread_count > 1
                               ? analysis_get_call(model->analysis, peer).thread
                               : 0);
    append_signed(block, transfer->direction == DIRECTION_SEND ? peer_time.end - time.start
                                                               : time.end - peer_time.start);
}

static void add_to_block(struct page *page, struct lane *lane, const struct call *call)
{
    struct timeline_model *model = page->model;
    struct interval time = model_get_interval(model, call->id);
    GString *block = lane->block;

    if (!lane->block_call_count++) {
        lane->first_number = lane->last_number = call->id.number;
        lane->block_time = (struct interval){time.start, time.start};
    }
    append_unsigned(block, call->id.number - lane->last_number);
    append_unsigned(block, time.start - lane->block_time.end);
    append_unsigned(block, time.end - time.start);
    append_unsigned(block, model_intern_location(model, call));
    append_unsigned(block, model_intern_string(model, call->communicator));
    append_unsigned(block, !call->returned * CALL_UNRETURNED | call->empty * CALL_EMPTY |
                               !!call->error * CALL_FAILED);
    if (call->empty)
        append_unsigned(block, call->repeats);
    append_unsigned(block, count_transfers(call));
    for (uint32_t i = 0; i < count_transfers(call); i++) {
        struct transfer transfer = get_transfer_at(model->analysis, call, i);

        append_message(model, block, call, &transfer);
    }
    lane->last_number = call->id.number;
    lane->block_time.end = time.end;
    if (lane->block_call_count == BLOCK_CALLS)
        flush_block(page, lane);
}

static void write_rank(struct page *page, int rank)
{
    const struct track *track = &page->model->tracks[rank];
    g_autofree struct lane *lanes = g_new0(struct lane, track->thread_count);
    g_autofree char *exit_status =
        track->rank->has_metadata ? rank_describe_exit(track->rank) : g_strdup("");

    for (int thread = 0; thread < track->thread_count; thread++)
        lanes[thread] = (struct lane){
            .blocks = json_array(), .block = g_string_new(NULL), .overview = g_string_new(NULL)};
    for (struct call_id id = {rank, 1}; id.number <= track->call_count; id.number++) {
        struct call call = analysis_get_call(page->model->analysis, id);

        g_assert(call.thread < track->thread_count && lanes[call.thread].block);
        add_to_block(page, &lanes[call.thread], &call);
        add_to_overview(page->model, &lanes[call.thread], &call);
    }
    for (int thread = 0; thread < track->thread_count; thread++) {
        struct lane *lane = &lanes[thread];

        flush_block(page, lane);
        flush_slice(lane);
        json_array_append_new(
            page->lanes, json_pack("{si si so so si}", "rank", rank, "thread", thread, "exitStatus",
                                   json_from_bytes(exit_status), "blocks", lane->blocks, "overview",
                                   write_payload(page, lane->overview)));
        g_string_free(lane->block, true);
        g_string_free(lane->overview, true);
    }
}

/* Returns the source text at `location`, or null if its file is missing or has been modified. */
static json_t *read_source_line(const struct timeline_model *model,
                                const struct source_location *location)
{
    const char *name = model->strings->pdata[location->file];
    g_autofree char *path = recording_find_source(model->recording, name, &(bool){false});
    g_autoptr(FILE) file = path ? fopen(path, "re") : NULL;
    int line = location->line;
    g_autofree char *text = NULL;
    size_t capacity = 0;

    if (!file)
        return json_null();
    while (line > 0 && getline(&text, &capacity, file) >= 0)
        line--;
    return json_from_bytes(line ? NULL : text);
}

static json_t *locations_to_json(const struct timeline_model *model)
{
    json_t *locations = json_array();

    for (size_t i = 0; i < model->source_locations->len; i++) {
        const struct source_location *location = model_get_location(model, i);

        json_array_append_new(
            locations, json_pack("{si si si si si sb so}", "name", location->function, "caller",
                                 location->caller, "file", location->file, "line", location->line,
                                 "category", get_category(location->kind), "isSetup",
                                 location->kind == KIND_INIT || location->kind == KIND_FINALIZE,
                                 "source", read_source_line(model, location)));
    }
    return locations;
}

static json_t *job_to_json(const struct page *page)
{
    const struct timeline_model *model = page->model;
    const struct diagnosis *diagnosis = &model->diagnosis;
    json_t *cycle = json_array(), *culprits = json_array(), *strings = json_array();

    for (size_t i = 0; i < diagnosis->cycle_length; i++)
        json_array_append_new(cycle, json_pack("[i I]", diagnosis->cycle[i].rank,
                                               (json_int_t)diagnosis->cycle[i].number));
    for (size_t i = 0; i < diagnosis->culprit_count; i++)
        json_array_append_new(culprits, json_integer(diagnosis->culprits[i]));
    for (size_t i = 0; i < model->strings->len; i++)
        json_array_append_new(strings, json_string(model->strings->pdata[i]));
    g_autofree char *ranks = recording_format_ranks(model->recording);

    return json_pack(
        "{ss so so sI ss so so s[i I] so so so so}", "ranks", ranks, "name",
        json_from_bytes(basename(model->path)), "command", json_from_bytes(model->replay_command),
        "length", (json_int_t)model->duration, "verdict", verdict_names[diagnosis->verdict],
        "summary", json_from_bytes(diagnosis->summary), "culprits", culprits, "focus",
        diagnosis->focus.rank, (json_int_t)diagnosis->focus.number, "cycle", cycle, "lanes",
        page->lanes, "sourceLocations", locations_to_json(model), "strings", strings);
}

static void copy_own_file(const char *name, FILE *out)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *path = find_own_file(name, &error);
    g_autofree char *text = NULL;

    if (!path || !g_file_get_contents(path, &text, NULL, &error))
        die("%s", error->message);
    fputs(text, out);
}

void page_write(struct timeline_model *model, FILE *out)
{
    struct page page = {model, out, json_array(), 0};

    copy_own_file("timeline.html", out);
    for (int rank = 0; rank < model->track_count; rank++)
        if (model->tracks[rank].rank)
            write_rank(&page, rank);
    json_auto_t *job = job_to_json(&page);
    struct check_report report = {.analysis = model->analysis};

    check_job(check_ranks(&report, NULL));
    sort_findings(&report);
    json_object_set_new(job, "findings", findings_to_json(&report, model->replay_command));
    g_autofree char *json = json_dumps(job, JSON_COMPACT);
    g_autoptr(GString) escaped = g_string_new(json);
    g_string_replace(escaped, "<", "\\u003c", 0); /* so that no name can close the element */
    fprintf(out, "<script type=\"application/json\" id=\"job\">%s</script>\n", escaped->str);
    fputs("<script>\n\"use strict\";\n", out);
    copy_own_file("timeline-data.js", out);
    copy_own_file("timeline-view.js", out);
    copy_own_file("timeline-controls.js", out);
    fputs("</script>\n", out);
}
