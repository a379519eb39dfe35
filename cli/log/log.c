/* rrmpi log: prints the MPI calls, with each receive's matching send. */
#include <fnmatch.h>

#include "analysis/transfers.h"
#include "cli/cli.h"
#include "cli/format/calls.h"
#include "cli/log/summary.h"
#include "cli/log/values.h"

struct filter {
    long peer, tag;                /* -1 for all */
    char *function, *communicator; /* patterns, or NULL */
    long first_call, last_call;
    long tail_count; /* how many of a rank's last matching calls to select; 0 for all */
};

struct log_output {
    bool json;
    struct call_summary *summary; /* NULL to print each call */
    GString *buffer;
    uint64_t call_count;
    struct value_reader *values; /* NULL without --values */
};

static bool is_communicator_selected(const struct filter *filter, const char *name)
{
    return !filter->communicator ||
           (name && (!g_ascii_strcasecmp(filter->communicator, name) ||
                     fnmatch(filter->communicator, name, FNM_CASEFOLD) == 0));
}

static bool is_transfer_selected(const struct filter *filter, const struct transfer *transfer)
{
    return is_communicator_selected(filter, transfer->communicator) &&
           (filter->peer < 0 || transfer->peer == filter->peer) &&
           (filter->tag < 0 ||
            (transfer->direction != DIRECTION_COLLECTIVE && transfer->tag == filter->tag));
}

static bool is_call_selected(struct analysis *analysis, const struct filter *filter,
                             const struct call *call)
{
    if (filter->function && fnmatch(filter->function, call->function, FNM_CASEFOLD) != 0)
        return false;
    if (filter->tag < 0 && (filter->peer < 0 || call->root == filter->peer) &&
        is_communicator_selected(filter, call->communicator))
        return true;
    for (uint32_t i = 0; i < count_transfers(call); i++) {
        struct transfer transfer = get_transfer_at(analysis, call, i);

        if (is_transfer_selected(filter, &transfer))
            return true;
    }
    return false;
}

/* `out` is a buffer that is reused across calls, to avoid an allocation per line. */
static void print_text_line(GString *out, struct analysis *analysis, const struct call *call,
                            struct value_reader *values)
{
    uint32_t count = count_transfers(call);

    printf("%4d %7u %10.3f  ", call->id.rank, call->id.number, call->start);
    g_string_truncate(out, 0);
    append_call(out, analysis, call->id);
    if (call->thread)
        g_string_append_printf(out, " in thread %d", call->thread);
    if (!count && call->communicator) {
        g_string_append(out, ": on ");
        append_sanitized(out, call->communicator);
    }
    if (call->root >= 0)
        g_string_append_printf(out, ", %s rank %d", call->kind > KIND_MANAGE ? "target" : "root",
                               call->root);
    if (call->empty)
        g_string_append_printf(out, " (found nothing, %lu time%s)", call->repeats + 1,
                               call->repeats ? "s" : "");
    if (call->error)
        g_string_append_printf(out, " (error %d)", call->error);
    if (!call->returned)
        g_string_append(out, " (never returned)");
    for (uint32_t i = 0; i < count; i++) {
        struct transfer transfer = get_transfer_at(analysis, call, i);

        g_string_append(out, count > 1 ? "\n                             " : ": ");
        if (i >= call->transfers)
            g_string_append_printf(out, "completes call %u, ", transfer.call.number);
        append_transfer(out, &transfer);
        if (!call->empty)
            append_pairing(out, analysis, &transfer);
    }
    if (values)
        append_call_values(out, values);
    puts(out->str);
}

static void print_call_json(struct analysis *analysis, const struct call *call,
                            struct value_reader *values)
{
    json_auto_t *line = call_to_json(analysis, call->id);
    json_t *lists[] = {json_array(), json_array()};

    for (uint32_t i = 0; i < count_transfers(call); i++) {
        struct transfer transfer = get_transfer_at(analysis, call, i);
        json_t *object = transfer_to_json(analysis, &transfer);

        if (i < call->transfers && transfer.direction == DIRECTION_RECEIVE &&
            !json_object_get(line, "match"))
            json_object_set(line, "match", json_object_get(object, "match"));
        json_array_append_new(lists[i >= call->transfers], object);
    }
    json_object_update_new(line,
                           json_pack("{si sf sf sb so so so}", "thread", call->thread, "start",
                                     call->start, "end", call->end, "returned", call->returned,
                                     "communicator", json_from_bytes(call->communicator),
                                     "transfers", lists[0], "completed", lists[1]));
    if (call->root >= 0)
        json_object_set_new(line, "root", json_integer(call->root));
    if (call->empty)
        json_object_set_new(line, "empty_polls", json_integer((json_int_t)call->repeats + 1));
    if (call->error)
        json_object_set_new(line, "error", json_integer(call->error));
    if (!values) {
        print_json_line(line);
        return;
    }
    /* print_json_line would round the values. */
    json_object_set_new(line, "messages", call_values_to_json(values));
    json_dumpf(line, stdout, 0);
    putchar('\n');
}

static void output_call(struct log_output *output, struct analysis *analysis,
                        const struct call *call)
{
    if (!output->call_count++ && !output->json && !output->summary)
        puts("rank    call    seconds");
    if (output->summary)
        call_summary_add(output->summary, call);
    else if (output->json)
        print_call_json(analysis, call, output->values);
    else
        print_text_line(output->buffer, analysis, call, output->values);
}

static void output_queued_calls(struct log_output *output, struct analysis *analysis, bool drains)
{
    for (struct call_id id; (id = value_reader_take_call(output->values, drains)).number;) {
        struct call call = analysis_get_call(analysis, id);

        output_call(output, analysis, &call);
    }
}

static void output_rank(struct log_output *output, struct analysis *analysis,
                        const struct filter *filter, int rank)
{
    long last = MIN(filter->last_call, (long)analysis_get_call_count(analysis, rank));
    long first = filter->tail_count ? last + 1 : filter->first_call;

    for (long remaining = filter->tail_count; remaining && first > filter->first_call;) {
        struct call call = analysis_get_call(analysis, (struct call_id){rank, --first});

        remaining -= is_call_selected(analysis, filter, &call);
    }
    for (long number = MAX(first, filter->first_call); number <= last; number++) {
        struct call call = analysis_get_call(analysis, (struct call_id){rank, number});

        if (!is_call_selected(analysis, filter, &call))
            continue;
        if (output->values) {
            value_reader_add_call(output->values, &call);
            output_queued_calls(output, analysis, false);
        } else {
            output_call(output, analysis, &call);
        }
    }
    if (output->values)
        output_queued_calls(output, analysis, true);
}

/* Returns `text`, trimmed, as a new fnmatch pattern: "recv" becomes "MPI_recv". */
static char *make_function_pattern(const char *text)
{
    g_autofree char *name = g_strstrip(g_strdup(text));

    return g_strconcat(strncasecmp(name, "MPI_", strlen("MPI_")) == 0 ? "" : "MPI_", name, NULL);
}

/* The same for a communicator: "world" and "self" become the names of the predefined ones. */
static char *make_communicator_pattern(const char *text)
{
    g_autofree char *name = g_strstrip(g_strdup(text));
    bool is_predefined = !g_ascii_strcasecmp(name, "world") || !g_ascii_strcasecmp(name, "self");

    return g_strconcat(is_predefined ? "MPI_COMM_" : "", name, NULL);
}

/* Accepts "A-B", "A-", "-B" and "A". */
static void parse_call_range(const char *text, struct filter *filter)
{
    g_auto(GStrv) bounds = g_strsplit(text, "-", 2);

    if (!bounds[0] || !bounds[1]) {
        filter->first_call = filter->last_call = parse_count("--calls", text, 1);
        return;
    }
    if (*g_strstrip(bounds[0]))
        filter->first_call = parse_count("--calls", bounds[0], 1);
    if (*g_strstrip(bounds[1]))
        filter->last_call = parse_count("--calls", bounds[1], 1);
    if (filter->last_call < filter->first_call)
        die_usage("--calls '%s' ends before it starts.", text);
}

int run_log_command(int argc, char **argv)
{
    const char *ranks = NULL, *peer = NULL, *tag = NULL, *function = NULL;
    const char *communicator = NULL, *calls = NULL, *last = NULL;
    bool json = false, summary = false, values = false;
    struct command_line line = parse_command_line(
        argc, argv, TAKES_DIRECTORY,
        (struct option_spec[]){
            {"rank", 'r', "LIST", "only the calls of these ranks, as in 0,5-7", .text = &ranks},
            {"peer", 'p', "R", "only calls that exchange a message with rank R", .text = &peer},
            {"tag", 't', "N", "only calls with a message that has this tag", .text = &tag},
            {"function", 'f', "NAME", "only this function, as in recv or 'MPI_*send'",
             .text = &function},
            {"communicator", 0, "NAME", "only calls on this communicator, as in world",
             .text = &communicator},
            {"calls", 0, "A-B", "only each rank's calls A to B", .text = &calls},
            {"last", 'l', "N", "only each rank's last N matching calls", .text = &last},
            {"summary", 0, NULL, "print totals for each call site", .flag = &summary},
            {"values", 0, NULL, "replay, and print the contents of each message", .flag = &values},
            OPTION_JSON(json),
            {0},
        });
    struct filter filter = {
        .peer = peer ? parse_count("--peer", peer, 0) : -1,
        .tag = tag ? parse_count("--tag", tag, 0) : -1,
        .function = function ? make_function_pattern(function) : NULL,
        .communicator = communicator ? make_communicator_pattern(communicator) : NULL,
        .first_call = 1,
        .last_call = LONG_MAX,
        .tail_count = last ? parse_count("--last", last, 1) : 0,
    };

    if (values && summary)
        die_usage("--summary prints no calls, so it cannot be combined with --values.");
    if (calls)
        parse_call_range(calls, &filter);
    struct rank_list_query list = parse_rank_list(ranks, 0);
    struct recording *recording = open_recording_or_die(line.directory, NULL);
    g_autoptr(GString) buffer = g_string_new(NULL);
    uint64_t call_count = 0;

    if (ranks) {
        find_rank_or_die(recording, list.lowest);
        find_rank_or_die(recording, list.highest);
    }
    struct analysis *analysis = open_analysis_or_die(recording);
    if (ranks && list.lowest == list.highest && analysis_get_journal_error(analysis, list.lowest))
        return EXIT_FAILURE;
    struct log_output output = {json, summary ? call_summary_new(analysis) : NULL, buffer, 0,
                                values ? value_reader_new(recording, analysis, ranks) : NULL};

    for (size_t i = 0; i < recording->rank_count; i++) {
        int rank = recording->ranks[i].number;

        call_count += analysis_get_call_count(analysis, rank);
        if (rank_list_query(ranks, rank).contains)
            output_rank(&output, analysis, &filter, rank);
    }
    if (summary)
        call_summary_print(output.summary, json);
    if (!call_count)
        die("%s has no journal of MPI calls. Only 'rrmpi record' keeps one, from MPI_Init on.",
            recording->directory);
    if (values && !value_reader_free(output.values))
        die("some values are unknown, because a replay could not read them.");
    if (!output.call_count)
        print_message("no call matches.");
    return EXIT_SUCCESS;
}
