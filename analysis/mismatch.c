/* Finds the first collective whose members disagree on its function, root or size. */
#include <math.h>

#include "analysis/findings.h"
#include "analysis/index.h"

static const pairs *get_collectives(const struct analysis *analysis, const struct pair *view)
{
    return &find_journal(analysis, (int)view->key)->contexts.items[view->value].collectives;
}

/* Returns the index of the first mismatch, or UINT32_MAX. Sets `time` to one member's start. */
static uint32_t find_first_mismatch(const struct analysis *analysis, const pairs *views,
                                    double *time)
{
    const pairs *longest = &(pairs){0};
    uint32_t first = UINT32_MAX;

    ARRAY_FOREACH (view, *views)
        if (get_collectives(analysis, view)->count > longest->count)
            longest = get_collectives(analysis, view);
    ARRAY_FOREACH (view, *views) {
        const struct journal *journal = find_journal(analysis, (int)view->key);
        const pairs *own = get_collectives(analysis, view);

        for (uint32_t i = 0; i < own->count && i < longest->count && i < first; i++) {
            if (own->items[i].value != longest->items[i].value) {
                first = i;
                *time = clock_get_time(journal, journal->calls.items[own->items[i].key].begin);
            }
        }
    }
    return first;
}

static const char *find_mismatched_property(struct analysis *analysis,
                                            const struct findings *findings)
{
    struct call_id first = *findings->mismatch.items;
    uint64_t function = get_call_site(find_journal(analysis, first.rank), first.number)->name_hash;
    const char *property = "size";

    ARRAY_FOREACH (id, findings->mismatch) {
        if (get_call_site(find_journal(analysis, id->rank), id->number)->name_hash != function)
            return "function";
        if (analysis_get_call(analysis, *id).root != analysis_get_call(analysis, first).root)
            property = "root";
    }
    return property;
}

void find_mismatch(struct analysis *analysis, struct findings *findings)
{
    const pairs *found = NULL;
    g_autoptr(GHashTable) votes = NULL;
    double earliest = INFINITY;
    uint32_t index = 0;

    ARRAY_FOREACH (context, analysis->contexts) {
        double time = INFINITY;
        uint32_t first = find_first_mismatch(analysis, context, &time);

        if (time < earliest) {
            earliest = time;
            found = context;
            index = first;
        }
    }
    if (!found)
        return;
    ARRAY_FOREACH (view, *found) {
        const pairs *own = get_collectives(analysis, view);

        if (index < own->count) {
            *array_append(findings->mismatch) =
                (struct call_id){(int)view->key, own->items[index].key};
            int_map_increment(&votes, own->items[index].value);
        }
    }
    /* With no majority, every rank is mismatched. */
    ARRAY_FOREACH (view, *found) {
        const pairs *own = get_collectives(analysis, view);

        if (index < own->count &&
            2 * int_map_get(votes, own->items[index].value) <= findings->mismatch.count)
            *array_append(findings->mismatched_ranks) = (int)view->key;
    }
    findings->mismatched_property = find_mismatched_property(analysis, findings);
}

void report_mismatch(struct analysis *analysis, struct diagnosis *diagnosis)
{
    struct findings *findings = diagnosis->findings;

    for (size_t i = 0; i < findings->count; i++)
        findings->rank_states[i].is_culprit = false;
    ARRAY_FOREACH (rank, findings->mismatched_ranks)
        findings->rank_states[find_journal(analysis, *rank) - analysis->journals].is_culprit = true;
    ARRAY_FOREACH (id, findings->mismatch)
        if (id->rank == *findings->mismatched_ranks.items)
            diagnosis->focus = *id;
    g_autofree char *ranks = collect_culprits(diagnosis);
    diagnosis->summary =
        g_strdup_printf(findings->mismatched_ranks.count < findings->mismatch.count
                            ? "%s made a collective call with a different %s from the rest"
                            : "%s disagree on the %s of a collective call",
                        ranks, findings->mismatched_property);
}

/* Returns a call of the context `views` that a member with fewer calls never made, or number 0. */
static struct call_id find_unanswered_call(const struct analysis *analysis, const pairs *views,
                                           uint32_t *shortest)
{
    *shortest = UINT32_MAX;
    ARRAY_FOREACH (view, *views)
        *shortest = MIN(*shortest, get_collectives(analysis, view)->count);
    ARRAY_FOREACH (view, *views)
        if (get_collectives(analysis, view)->count > *shortest)
            return (struct call_id){(int)view->key,
                                    get_collectives(analysis, view)->items[*shortest].key};
    return (struct call_id){0};
}

char *describe_missing_collective(struct analysis *analysis)
{
    ARRAY_FOREACH (views, analysis->contexts) {
        uint32_t shortest;
        struct call_id id = find_unanswered_call(analysis, views, &shortest);

        if (!id.number || analysis_get_call(analysis, id).error)
            continue;
        struct call call = analysis_get_call(analysis, id);
        const struct frame *frame = analysis_get_stack(analysis, id.rank, call.site).frames;
        g_autofree char *file = frame->file ? g_path_get_basename(frame->file) : NULL;
        g_autofree char *location =
            file ? g_strdup_printf(" at %s:%d", file, frame->line) : g_strdup("");
        rank_set absent = {0};

        ARRAY_FOREACH (view, *views)
            if (get_collectives(analysis, view)->count == shortest)
                *array_append(absent) = (int)view->key;
        g_autofree char *ranks = format_rank_phrase(absent.items, absent.count);
        array_free(absent);
        return g_strdup_printf("%s never made rank %d's %s (call %u%s)", ranks, id.rank,
                               call.function, id.number, location);
    }
    return NULL;
}
