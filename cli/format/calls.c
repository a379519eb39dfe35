/* The text and JSON formats that `log`, `explain` and the gdb commands share. */
#include "cli/format/calls.h"

enum { MAX_TEXT_CANDIDATES = 4, MAX_JSON_CANDIDATES = 64 };

void append_sanitized(GString *out, const char *text)
{
    for (; *text; text++)
        g_string_append_c(out, g_ascii_iscntrl(*text) ? '?' : *text);
}

/* `log` formats millions of numbers, for which g_string_append_printf is too slow. */
static void append_number(GString *out, const char *prefix, int64_t number)
{
    char text[sizeof "-9223372036854775808"], *end = text + sizeof text, *start = end;

    for (int64_t rest = number; rest || start == end; rest /= 10)
        *--start = (char)('0' + labs(rest % 10));
    if (number < 0)
        *--start = '-';
    g_string_append(out, prefix);
    g_string_append_len(out, start, end - start);
}

char *quote_shell_argument(const char *argument)
{
    size_t safe_length = strspn(argument, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+./");

    return argument[safe_length] ? g_shell_quote(argument) : g_strdup(argument);
}

void append_source_location(GString *out, const struct frame *frame)
{
    append_sanitized(out, frame->location);
}

struct stack get_call_stack(struct analysis *analysis, struct call_id id)
{
    return analysis_get_stack(analysis, id.rank, analysis_get_call(analysis, id).site);
}

void append_frame(GString *out, const struct frame *frame)
{
    g_string_append(out, frame->follows_gap ? "  ...\n  " : "  ");
    if (frame->file && frame->function) {
        append_sanitized(out, frame->function);
        g_string_append(out, " at ");
    }
    append_source_location(out, frame);
    g_string_append_c(out, '\n');
}

void append_call(GString *out, struct analysis *analysis, struct call_id id)
{
    struct call call = analysis_get_call(analysis, id);
    struct user_location location =
        find_user_location(analysis_get_stack(analysis, id.rank, call.site));

    append_sanitized(out, call.function);
    if (location.library_call)
        append_sanitized(g_string_append(out, " in "), location.library_call);
    append_source_location(g_string_append(out, " at "), location.frame);
}

static const char *get_special_peer_name(int peer)
{
    static const char *const names[] = {[-PEER_ANY] = "any rank",
                                        [-PEER_NULL] = "MPI_PROC_NULL",
                                        [-PEER_NONE] = "no rank",
                                        [-PEER_UNKNOWN] = "an unknown process",
                                        [-PEER_INVALID] = "an invalid rank",
                                        [-PEER_ROOT] = "an invalid rank"};

    return names[-peer];
}

void append_transfer(GString *out, const struct transfer *transfer)
{
    bool is_send = transfer->direction == DIRECTION_SEND;

    if (transfer->direction == DIRECTION_COLLECTIVE) {
        g_string_append(out, "a collective");
    } else {
        if (is_send || transfer->completed_by) {
            append_number(out, "", transfer->bytes);
            g_string_append(out, transfer->bytes == 1 ? " byte " : " bytes ");
        }
        g_string_append(out, is_send ? "to " : "from ");
        if (transfer->peer >= 0)
            append_number(out, "rank ", transfer->peer);
        else
            g_string_append(out, get_special_peer_name(transfer->peer));
        if (transfer->peer >= 0 && transfer->any_source)
            g_string_append(out, " (any)");
        if (transfer->tag >= 0)
            append_number(out, ", tag ", transfer->tag);
        else
            g_string_append(out, transfer->tag == TAG_ANY ? ", any tag" : ", an invalid tag");
        if (transfer->tag >= 0 && transfer->any_tag)
            g_string_append(out, " (any)");
    }
    if (transfer->communicator && strcmp(transfer->communicator, "MPI_COMM_WORLD") != 0) {
        g_string_append(out, " on ");
        append_sanitized(out, transfer->communicator);
    }
}

void append_pairing(GString *out, struct analysis *analysis, const struct transfer *transfer)
{
    bool is_send = transfer->direction == DIRECTION_SEND;
    struct transfer candidates[MAX_TEXT_CANDIDATES];

    if (transfer->cancelled) {
        g_string_append(out, ", cancelled");
    } else if (transfer->pairing == PAIRING_EXACT) {
        append_number(out, is_send ? ", received by its call " : ", sent by its call ",
                      transfer->match.number);
        g_string_append(out, " at ");
        append_source_location(out, get_call_frame(analysis, transfer->match));
    } else if (transfer->pairing == PAIRING_AMBIGUOUS) {
        size_t count =
            analysis_get_candidates(analysis, transfer, candidates, G_N_ELEMENTS(candidates));

        g_string_append_printf(out, ", ambiguous: perhaps %s by its call",
                               is_send ? "received" : "sent");
        for (size_t i = 0; i < MIN(count, G_N_ELEMENTS(candidates)); i++)
            g_string_append_printf(out, "%s %u", i ? " or" : "", candidates[i].call.number);
        if (count > G_N_ELEMENTS(candidates))
            g_string_append_printf(out, " or %zu more", count - G_N_ELEMENTS(candidates));
    } else if (transfer->pairing == PAIRING_UNKNOWN) {
        g_string_append(out, is_send ? ", receive not known" : ", send not known");
    } else if (transfer->peer >= 0) {
        g_string_append(out, is_send ? ", never received" : ", nothing sent");
    }
}

static json_t *line_to_json(const struct frame *frame)
{
    return frame->file && frame->line > 0 ? json_integer(frame->line) : json_null();
}

json_t *frame_to_json(const struct frame *frame)
{
    return json_pack("{so so sb so so so}", "function", json_from_bytes(frame->function),
                     "location", json_from_bytes(frame->location), "user", frame->is_user, "file",
                     json_from_bytes(frame->file), "line", line_to_json(frame), "module",
                     json_from_bytes(frame->module));
}

static json_t *call_id_to_json(struct call_id id)
{
    return json_pack("{si sI}", "rank", id.rank, "call", (json_int_t)id.number);
}

json_t *call_to_json(struct analysis *analysis, struct call_id id)
{
    struct user_location location = analysis_get_user_location(analysis, id);
    const struct frame *frame = location.frame;
    json_t *call = call_id_to_json(id);

    json_object_set_new(call, "function",
                        json_from_bytes(analysis_get_call(analysis, id).function));
    json_object_set_new(call, "file", json_from_bytes(frame->file));
    json_object_set_new(call, "line", line_to_json(frame));
    if (location.library_call)
        json_object_set_new(call, "library_call", json_from_bytes(location.library_call));
    return call;
}

static json_t *candidates_to_json(struct analysis *analysis, const struct transfer *transfer)
{
    struct transfer candidates[MAX_JSON_CANDIDATES];
    size_t count =
        analysis_get_candidates(analysis, transfer, candidates, G_N_ELEMENTS(candidates));
    json_t *list = json_array();

    for (size_t i = 0; i < MIN(count, G_N_ELEMENTS(candidates)); i++)
        json_array_append_new(list, call_id_to_json(candidates[i].call));
    return json_pack("{so sI}", "candidates", list, "candidate_count", (json_int_t)count);
}

static json_t *optional_number_to_json(int64_t number)
{
    return number >= 0 ? json_integer(number) : json_null();
}

json_t *transfer_to_json(struct analysis *analysis, const struct transfer *transfer)
{
    static const char *const directions[] = {"send", "receive", "probe", "collective"};
    static const char *const pairings[] = {"none", "exact", "ambiguous", "unknown"};
    json_t *object = json_pack(
        "{ss sI so so}", "direction", directions[transfer->direction], "started_by",
        (json_int_t)transfer->call.number, "completed_by",
        optional_number_to_json(transfer->completed_by ? (int64_t)transfer->completed_by : -1),
        "communicator", json_from_bytes(transfer->communicator));

    if (transfer->direction == DIRECTION_COLLECTIVE)
        return object;
    json_object_update_new(
        object,
        json_pack("{so so sI sb sb sb ss}", "peer", optional_number_to_json(transfer->peer), "tag",
                  optional_number_to_json(transfer->tag), "bytes", (json_int_t)transfer->bytes,
                  "any_source", transfer->any_source, "any_tag", transfer->any_tag, "cancelled",
                  transfer->cancelled, "pairing", pairings[transfer->pairing]));
    if (transfer->pairing == PAIRING_EXACT)
        json_object_set_new(object, "match", call_id_to_json(transfer->match));
    if (transfer->pairing == PAIRING_AMBIGUOUS)
        json_object_update_new(object, candidates_to_json(analysis, transfer));
    return object;
}
