/* Calls are queued, so that the replay can copy their messages ahead of the output. */
#include "cli/log/values.h"

#include "cli/cli.h"
#include "cli/format/calls.h"
#include "cli/format/progress_bar.h"
#include "cli/format/values.h"
#include "replay/checkpoints.h"
#include "replay/memory_capture.h"
#include "replay/verification.h"

enum { MAX_TEXT_VALUES = 16 };

struct queued_call {
    struct call_id id;
    uint32_t message_count;
};

struct value_reader {
    struct analysis *analysis;
    struct replay_engine engine;
    struct memory_capture *capture; /* of `rank`; NULL until it has a message */
    int rank;
    GError *open_error, *read_error;
    bool has_failed;
    ARRAY(struct queued_call) calls;
    message_list messages;
    uint32_t first_call, first_message;
    uint32_t remaining_count; /* of the messages of the call that was taken */
};

struct value_reader *value_reader_new(struct recording *recording, struct analysis *analysis,
                                      const char *ranks)
{
    struct value_reader reader = {analysis,
                                  .engine = {recording, find_rr_or_die(), .interrupt_fd = -1}};
    GError *error = NULL;

    get_checkpoint_budget(&reader.engine.checkpoint_budget, &error);
    die_on_error(error);
    restore_listed_ranks(recording, ranks, &reader.engine.rr, show_progress_bar);
    return g_memdup2(&reader, sizeof reader);
}

static void close_capture(struct value_reader *reader)
{
    g_clear_pointer(&reader->capture, capture_close);
    g_clear_error(&reader->open_error);
    g_clear_error(&reader->read_error);
    replay_free_all(&reader->engine);
}

void value_reader_add_call(struct value_reader *reader, const struct call *call)
{
    uint32_t first = reader->messages.count;

    if (reader->rank != call->id.rank)
        close_capture(reader);
    reader->rank = call->id.rank;
    list_call_messages(reader->analysis, call, DIRECTION_SEND, &reader->messages);
    list_call_messages(reader->analysis, call, DIRECTION_RECEIVE, &reader->messages);
    *array_append(reader->calls) = (struct queued_call){call->id, reader->messages.count - first};
    for (uint32_t i = first; i < reader->messages.count; i++) {
        const struct message *message = &reader->messages.items[i];

        if (!is_message_readable(message) || reader->open_error)
            continue;
        if (reader->capture ||
            (reader->capture = capture_open(&reader->engine, reader->rank, &reader->open_error)))
            capture_request(reader->capture, &message->buffer, message->size, message->moment);
    }
}

struct call_id value_reader_take_call(struct value_reader *reader, bool drains)
{
    uint32_t count = reader->calls.count - reader->first_call;

    if (!count || !(drains || count >= CAPTURE_WINDOW ||
                    (reader->capture && capture_is_full(reader->capture))))
        return (struct call_id){0};
    struct queued_call call = reader->calls.items[reader->first_call++];

    reader->remaining_count = call.message_count;
    array_compact_queue(reader->calls, reader->first_call);
    array_compact_queue(reader->messages, reader->first_message);
    return call.id;
}

struct message_contents {
    const struct message *message;
    const uint8_t *bytes;       /* NULL if it is empty or unknown */
    const char *unknown_reason; /* or NULL */
};

static bool read_next_message(struct value_reader *reader, struct message_contents *contents)
{
    if (!reader->remaining_count)
        return false;
    reader->remaining_count--;
    *contents =
        (struct message_contents){.message = &reader->messages.items[reader->first_message++]};
    g_clear_error(&reader->read_error);
    if (!is_message_readable(contents->message)) {
        if (contents->message->size)
            contents->unknown_reason = "The journal does not have the layout of its buffer.";
    } else if (reader->open_error ||
               !(contents->bytes = capture_read(reader->capture, &reader->read_error))) {
        contents->unknown_reason =
            (reader->open_error ? reader->open_error : reader->read_error)->message;
        reader->has_failed = true;
    }
    return true;
}

static void append_contents(GString *out, const struct message_contents *contents)
{
    const struct message *message = contents->message;
    const char *type_name = NULL;
    int64_t count = 0;

    for (struct value_run run = {0}; advance_value_run(&message->buffer, message->size, &run);
         count += run.count) {
        bool is_complex = run.type->size == 2 * run.value_size && run.value_class == BASIC_FLOAT;

        for (int64_t i = 0; i < run.count && count + i < MAX_TEXT_VALUES; i++) {
            if (type_name != get_type_name(run.type))
                append_sanitized(g_string_append(out, type_name ? "; " : ": "),
                                 get_type_name(run.type));
            type_name = get_type_name(run.type);
            g_string_append(out, !is_complex ? " " : i % 2 ? ", " : " (");
            append_value(out, &run, contents->bytes + run.offset + i * run.value_size);
            g_string_append(out, is_complex && i % 2 ? ")" : "");
        }
    }
    if (count > MAX_TEXT_VALUES)
        g_string_append_printf(out, " and %ld more values", count - MAX_TEXT_VALUES);
}

void append_call_values(GString *out, struct value_reader *reader)
{
    for (struct message_contents contents; read_next_message(reader, &contents);) {
        g_string_append(out, "\n                             ");
        append_message_route(out, contents.message);
        if (contents.bytes)
            append_contents(out, &contents);
        else if (contents.unknown_reason)
            append_sanitized(g_string_append(out, ": unknown. "), contents.unknown_reason);
        else
            g_string_append(out, ": empty");
    }
}

static json_t *contents_to_json(const struct message_contents *contents)
{
    const struct message *message = contents->message;
    json_t *values = contents->unknown_reason ? json_null() : json_array();
    json_t *object = message_to_json(message);

    for (struct value_run run = {0};
         contents->bytes && advance_value_run(&message->buffer, message->size, &run);)
        for (int64_t i = 0; i < run.count; i++)
            json_array_append_new(
                values, value_to_json(&run, contents->bytes + run.offset + i * run.value_size));
    json_object_set_new(object, "values", values);
    if (contents->unknown_reason)
        json_object_set_new(object, "unknown", json_from_bytes(contents->unknown_reason));
    return object;
}

json_t *call_values_to_json(struct value_reader *reader)
{
    json_t *list = json_array();

    for (struct message_contents contents; read_next_message(reader, &contents);)
        json_array_append_new(list, contents_to_json(&contents));
    return list;
}

bool value_reader_free(struct value_reader *reader)
{
    bool has_failed = reader->has_failed;

    close_capture(reader);
    array_free(reader->calls);
    array_free(reader->messages);
    g_free(reader);
    return !has_failed;
}
