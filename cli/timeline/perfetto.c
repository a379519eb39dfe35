/* Writes the timeline in the Trace Event Format for Perfetto, with one process per rank. */
#include "cli/timeline/model.h"
#include "support/json.h"

struct perfetto {
    struct timeline_model *model;
    FILE *out;
    GPtrArray *quoted; /* model->strings, encoded as JSON */
    uint64_t flow_count;
};

/* The format's times are microseconds. */
#define TIME_FORMAT "%ld.%03ld"
#define SPLIT_TIME(nanoseconds) (nanoseconds) / 1000, (nanoseconds) % 1000

static const char *quote_string(struct perfetto *trace, uint32_t index)
{
    while (trace->quoted->len <= index) {
        json_auto_t *string = json_string(trace->model->strings->pdata[trace->quoted->len]);

        g_ptr_array_add(trace->quoted, json_dumps(string, JSON_ENCODE_ANY));
    }
    return trace->quoted->pdata[index];
}

static const char *quote_text(struct perfetto *trace, const char *text)
{
    return quote_string(trace, model_intern_string(trace->model, text));
}

/* Writes the common fields of an event. The caller adds the others and the closing brace. */
static void begin_event(struct perfetto *trace, char phase, const char *quoted_name,
                        const struct call *call, int64_t time)
{
    fprintf(trace->out, ",\n{\"ph\":\"%c\",\"name\":%s,\"pid\":%d,\"tid\":%d,\"ts\":" TIME_FORMAT,
            phase, quoted_name, call->id.rank + 1, call->thread + 1, SPLIT_TIME(time));
}

/* Each end of a flow binds to the enclosing slice, so its time is 1 ns inside the call. */
static void write_flow(struct perfetto *trace, const struct transfer *receive,
                       const struct call *arrival)
{
    struct call send = analysis_get_call(trace->model->analysis, receive->match);

    begin_event(trace, 's', "\"message\"", &send,
                model_get_interval(trace->model, send.id).start + 1);
    fprintf(trace->out, ",\"cat\":\"mpi\",\"id\":%lu}", ++trace->flow_count);
    begin_event(trace, 'f', "\"message\"", arrival,
                model_get_interval(trace->model, arrival->id).end - 1);
    fprintf(trace->out, ",\"cat\":\"mpi\",\"id\":%lu,\"bp\":\"e\"}", trace->flow_count);
}

static void write_call(struct perfetto *trace, const struct call *call)
{
    struct timeline_model *model = trace->model;
    uint32_t index = model_intern_location(model, call);
    const struct source_location *location = model_get_location(model, index);
    struct interval time = model_get_interval(model, call->id);

    begin_event(trace, 'X', quote_string(trace, location->function), call, time.start);
    fprintf(trace->out,
            ",\"dur\":" TIME_FORMAT ",\"cat\":\"mpi\",\"args\":{\"rank\":%d,\"call\":%u",
            SPLIT_TIME(time.end - time.start), call->id.rank, call->id.number);
    fprintf(trace->out, ",\"caller\":%s", quote_string(trace, location->caller));
    if (location->file)
        fprintf(trace->out, ",\"file\":%s,\"line\":%d", quote_string(trace, location->file),
                location->line);
    if (call->communicator)
        fprintf(trace->out, ",\"communicator\":%s", quote_text(trace, call->communicator));
    if (!call->returned)
        fputs(",\"returned\":false", trace->out);
    if (call->transfers == 1) {
        struct transfer transfer = get_transfer_at(model->analysis, call, 0);

        if (transfer.direction != DIRECTION_COLLECTIVE && transfer.peer >= 0)
            fprintf(trace->out, ",\"peer\":%d,\"tag\":%d,\"bytes\":%ld", transfer.peer,
                    transfer.tag, transfer.bytes);
    }
    fputs("}}", trace->out);
    for (uint32_t i = 0; i < count_transfers(call); i++) {
        struct transfer transfer = get_transfer_at(model->analysis, call, i);

        if (is_transfer_received_in(&transfer, call))
            write_flow(trace, &transfer, call);
    }
}

static void write_instant(struct perfetto *trace, struct call_id id, const char *text)
{
    struct call call = analysis_get_call(trace->model->analysis, id);

    begin_event(trace, 'i', quote_text(trace, text), &call,
                model_get_interval(trace->model, id).end);
    fputs(",\"cat\":\"verdict\",\"s\":\"p\"}", trace->out);
}

static void write_rank(struct perfetto *trace, int rank)
{
    const struct track *track = &trace->model->tracks[rank];

    /* The ids start at 1, because viewers attribute pid 0 and tid 0 to the kernel. */
    fprintf(trace->out,
            "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"args\":{\"name\":\"rank %d\"}}",
            rank + 1, rank);
    for (int thread = 0; thread < track->thread_count; thread++)
        fprintf(trace->out,
                ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%d,\"tid\":%d,"
                "\"args\":{\"name\":\"thread %d\"}}",
                rank + 1, thread + 1, thread);
    for (struct call_id id = {rank, 1}; id.number <= track->call_count; id.number++) {
        struct call call = analysis_get_call(trace->model->analysis, id);

        write_call(trace, &call);
    }
}

void perfetto_write(struct timeline_model *model, FILE *out)
{
    const struct diagnosis *diagnosis = &model->diagnosis;
    g_autoptr(GPtrArray) quoted = g_ptr_array_new_with_free_func(free);
    struct perfetto trace = {.model = model, .out = out, .quoted = quoted};

    fprintf(out, "{\"displayTimeUnit\":\"ns\",\"otherData\":{\"verdict\":\"%s\",\"replay\":%s},\n",
            verdict_names[diagnosis->verdict], quote_text(&trace, model->replay_command));
    fputs("\"traceEvents\":[", out);
    for (int rank = 0; rank < model->track_count; rank++) {
        fputs(rank ? ",\n" : "\n", out);
        write_rank(&trace, rank);
    }
    if (diagnosis->focus.number)
        write_instant(&trace, diagnosis->focus, diagnosis->summary);
    for (size_t i = 0; i < diagnosis->cycle_length; i++) {
        g_autofree char *text = g_strdup_printf(
            "waits for rank %d", diagnosis->cycle[(i + 1) % diagnosis->cycle_length].rank);

        write_instant(&trace, diagnosis->cycle[i], text);
    }
    fputs("\n]}\n", out);
}
