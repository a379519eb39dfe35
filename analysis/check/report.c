/* Merges findings. Only the first occurrence at a call site is formatted and symbolised. */
#include "analysis/check/report.h"

#include "analysis/index.h"
#include "analysis/user_frames.h"

const char *get_finding_kind_name(enum finding_kind kind)
{
#define FINDING_NAME(name, text) text,
    static const char *const names[] = {FINDING_KINDS(FINDING_NAME)};

    return names[kind];
}

void mark_explained(struct check_report *report, struct call_id id)
{
    const struct journal *journal = find_journal(report->analysis, id.rank);

    if (!id.number)
        return;
    uint32_t end = journal->calls.items[id.number].end;
    if (!end || id.number == journal->fatal_call ||
        get_record(journal, get_next_offset(journal, end)).type == RECORD_VALUE)
        int_map_set(&report->explained_calls, (uint64_t)id.rank << 32 | id.number, true);
}

bool is_explained(const struct check_report *report, struct call_id id)
{
    return int_map_get(report->explained_calls, (uint64_t)id.rank << 32 | id.number);
}

static uint32_t find_or_create_finding(struct check_report *report, struct finding finding,
                                       uint64_t problem_hash)
{
    const struct frame *frame = find_user_location(finding.stack).frame;
    uint64_t key = journal_hash_text(problem_hash, finding.function);

    key = journal_hash_text(journal_hash_text(key, frame->file), frame->location);
    uint32_t number = int_map_get(report->numbers_by_line, key);
    if (number)
        return number;
    *array_append(report->findings) = finding;
    return int_map_set(&report->numbers_by_line, key, report->findings.count);
}

static void add_rank(rank_set *ranks, int rank)
{
    uint32_t index = BISECT(i, 0, ranks->count, ranks->items[i] < rank);

    if (index == ranks->count || ranks->items[index] != rank)
        array_insert(*ranks, index, rank);
}

void add_finding(struct check_report *report, struct finding finding, const char *format, ...)
{
    const struct journal *journal = find_journal(report->analysis, finding.call.rank);
    uint32_t site = finding.unlisted_site
                        ? finding.unlisted_site
                        : get_call_site(journal, finding.call.number) - journal->sites.items;
    uint64_t problem_hash = journal_hash(2 * finding.kind + finding.is_warning, (uintptr_t)format);
    uint64_t key = journal_hash(problem_hash, (uint64_t)finding.call.rank << 32 | site);
    uint32_t number = int_map_get(report->numbers_by_site, key);

    if (!finding.is_warning && !finding.unlisted_site) {
        mark_explained(report, finding.call);
        mark_explained(report, finding.related);
    }
    /* A call that has no number gets one if it is fatal. */
    if (finding.unlisted_site && journal->fatal_call == finding.call.number + 1 &&
        is_call_to(journal, journal->fatal_call, journal->sites.items[site].record->function))
        mark_explained(report, (struct call_id){finding.call.rank, journal->fatal_call});
    if (!number) {
        finding.function = journal->sites.items[site].record->function;
        finding.stack = analysis_get_stack(report->analysis, finding.call.rank, site);
        number = int_map_set(&report->numbers_by_site, key,
                             find_or_create_finding(report, finding, problem_hash));
        add_rank(&report->findings.items[number - 1].ranks, finding.call.rank);
    }
    struct finding *merged = &report->findings.items[number - 1];
    report->occurrence_count++;
    if (merged->count++)
        return;
    va_list arguments;
    va_start(arguments, format);
    merged->message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
}

static int compare_findings(const void *a, const void *b)
{
    const struct finding *left = a, *right = b;

    if (left->is_warning != right->is_warning)
        return left->is_warning - right->is_warning;
    if (left->call.number != right->call.number)
        return left->call.number < right->call.number ? -1 : 1;
    return left->call.rank - right->call.rank;
}

void sort_findings(struct check_report *report)
{
    if (report->findings.count)
        qsort(report->findings.items, report->findings.count, sizeof *report->findings.items,
              compare_findings);
}
