/* Accumulates and prints the totals of each call site. */
#include "cli/log/summary.h"

#include "cli/cli.h"
#include "cli/format/calls.h"

enum { MAX_RANK_RANGES = 4 };

struct site_total {
    char *description; /* the same on every rank, unlike the site's number */
    struct call_id first_call;
    uint64_t call_count, byte_count;
    double seconds;
    GArray *ranks; /* ascending */
};

struct call_summary {
    struct analysis *analysis;
    GPtrArray *totals;
    GHashTable *by_description;
    int rank;
    GHashTable *by_site; /* for that rank */
};

struct call_summary *call_summary_new(struct analysis *analysis)
{
    struct call_summary summary = {analysis, g_ptr_array_new(),
                                   g_hash_table_new(g_str_hash, g_str_equal), -1,
                                   g_hash_table_new(NULL, NULL)};

    return g_memdup2(&summary, sizeof summary);
}

static struct site_total *find_or_add_total(struct call_summary *summary, struct call_id id)
{
    g_autoptr(GString) description = g_string_new(NULL);

    append_call(description, summary->analysis, id);
    struct site_total *total = g_hash_table_lookup(summary->by_description, description->str);

    if (!total) {
        total = g_new(struct site_total, 1);
        *total = (struct site_total){g_strdup(description->str), id,
                                     .ranks = g_array_new(false, false, sizeof id.rank)};
        g_hash_table_insert(summary->by_description, total->description, total);
        g_ptr_array_add(summary->totals, total);
    }
    if (!total->ranks->len || g_array_index(total->ranks, int, total->ranks->len - 1) != id.rank)
        g_array_append_val(total->ranks, id.rank);
    return total;
}

void call_summary_add(struct call_summary *summary, const struct call *call)
{
    if (call->id.rank != summary->rank)
        g_hash_table_remove_all(summary->by_site);
    summary->rank = call->id.rank;
    struct site_total *total = g_hash_table_lookup(summary->by_site, GUINT_TO_POINTER(call->site));

    if (!total) {
        total = find_or_add_total(summary, call->id);
        g_hash_table_insert(summary->by_site, GUINT_TO_POINTER(call->site), total);
    }
    total->call_count += 1 + call->repeats;
    total->seconds += call->end - call->start;
    for (uint32_t i = 0; i < call->transfers; i++) {
        struct transfer transfer = analysis_get_transfer(summary->analysis, call->id, i);
        bool is_received = transfer.direction == DIRECTION_RECEIVE && transfer.completed_by;

        if ((transfer.direction == DIRECTION_SEND || is_received) && !transfer.cancelled &&
            transfer.peer != PEER_NULL)
            total->byte_count += MAX(transfer.bytes, 0);
    }
}

static int compare_seconds_descending(const void *left, const void *right)
{
    double difference = (*(struct site_total *const *)right)->seconds -
                        (*(struct site_total *const *)left)->seconds;

    return (difference > 0) - (difference < 0);
}

static void print_json_total(struct analysis *analysis, const struct site_total *total,
                             const char *ranks)
{
    json_auto_t *line = call_to_json(analysis, total->first_call);

    json_object_update_new(line, json_pack("{sI sI sf ss}", "calls", (json_int_t)total->call_count,
                                           "bytes", (json_int_t)total->byte_count, "seconds",
                                           total->seconds, "ranks", ranks));
    print_json_line(line);
}

void call_summary_print(struct call_summary *summary, bool json)
{
    g_ptr_array_sort(summary->totals, compare_seconds_descending);
    if (!json && summary->totals->len)
        printf("%10s %12s %14s  %-10s %s\n", "seconds", "calls", "bytes", "ranks", "site");
    for (size_t i = 0; i < summary->totals->len; i++) {
        const struct site_total *total = summary->totals->pdata[i];
        g_autofree char *ranks = rank_list_format((int *)total->ranks->data, total->ranks->len,
                                                  json ? SIZE_MAX : MAX_RANK_RANGES);

        if (json)
            print_json_total(summary->analysis, total, ranks);
        else
            printf("%10.3f %12lu %14lu  %-10s %s\n", total->seconds, total->call_count,
                   total->byte_count, ranks, total->description);
    }
}
