/*
 * If a rank skips one collective, its later ones pair with the other ranks' earlier ones, and the
 * job may run on for hours. Correct programs also pair calls from different lines, as when the root
 * has its own branch. So a difference counts only if a shift of one sequence makes the two agree,
 * or if the two calls came through different functions of a library.
 */
#include <math.h>

#include "analysis/index.h"
#include "analysis/journal_causes.h"
#include "analysis/symbols.h"
#include "analysis/user_frames.h"

enum { MAX_SHIFT = 64, WINDOW_SIZE = 8, MAX_ATTEMPTS = 16, MAX_COMPARED_FRAMES = 6 };

/* One member's collectives in a context. */
struct sequence {
    struct analysis *analysis;
    struct journal *journal;
    const pairs *calls;
};

static struct sequence get_sequence(struct analysis *analysis, const struct pair *view)
{
    struct journal *journal = find_journal(analysis, (int)view->key);

    return (struct sequence){analysis, journal, &journal->contexts.items[view->value].collectives};
}

static struct stack get_stack_at(const struct sequence *sequence, uint32_t index)
{
    return get_site_stack(sequence->analysis, sequence->journal,
                          get_call_site(sequence->journal, sequence->calls->items[index].key) -
                              sequence->journal->sites.items);
}

static uint64_t get_hash_at(const struct sequence *sequence, uint32_t index)
{
    struct site *site =
        (struct site *)get_call_site(sequence->journal, sequence->calls->items[index].key);

    if (!site->user_stack_hash)
        site->user_stack_hash =
            hash_user_frames(get_stack_at(sequence, index), MAX_COMPARED_FRAMES);
    return site->user_stack_hash;
}

/* Whether `behind` continues from `index` as `ahead` does from `index + shift`. */
static bool matches_with_shift(const struct sequence *behind, const struct sequence *ahead,
                               uint32_t index, uint32_t shift)
{
    uint32_t i = index;

    for (; i < index + WINDOW_SIZE && i < behind->calls->count && i + shift < ahead->calls->count;
         i++)
        if (get_hash_at(behind, i) != get_hash_at(ahead, i + shift) ||
            behind->calls->items[i].value != ahead->calls->items[i + shift].value)
            return false;
    return i > index;
}

static bool has_different_library_calls(const struct sequence *a, const struct sequence *b,
                                        uint32_t index)
{
    const char *first = find_user_location(get_stack_at(a, index)).library_call,
               *second = find_user_location(get_stack_at(b, index)).library_call;

    return first && second && strcmp(first, second) != 0;
}

/* Returns `limit` if the sequences are in step before it. */
static uint32_t find_first_shift(const struct sequence *a, const struct sequence *b, uint32_t limit)
{
    g_autoptr(GHashTable) attempts =
        NULL; /* by pair of stacks, which may recur millions of times */

    for (uint32_t i = 0; i < limit && i < a->calls->count && i < b->calls->count; i++) {
        uint64_t first = get_hash_at(a, i), second = get_hash_at(b, i);

        if (first == second || int_map_increment(&attempts, journal_hash(journal_hash(0, first),
                                                                         second)) > MAX_ATTEMPTS)
            continue;
        /* A mismatch of function, root or size has its own report. */
        if (a->calls->items[i].value == b->calls->items[i].value &&
            has_different_library_calls(a, b, i))
            return i;
        for (uint32_t shift = 1; shift <= MAX_SHIFT; shift++)
            if (matches_with_shift(a, b, i, shift) || matches_with_shift(b, a, i, shift))
                return i;
    }
    return limit;
}

/* Describes the innermost user frame of `stack` that `other` lacks. */
static char *describe_difference(struct stack stack, struct stack other)
{
    const struct frame *frame = find_user_location(stack).frame,
                       *peer = find_user_location(other).frame;
    const struct frame *end = stack.frames + stack.count;

    if (strcmp(frame->location, peer->location) != 0)
        return describe_user_location(stack);
    while (frame + 1 < end && peer < other.frames + other.count &&
           (!frame->is_user || strcmp(frame->location, peer->location) == 0))
        frame++, peer++;
    return describe_user_location((struct stack){frame, 1});
}

/* Compares a member that has the least common stack with the members that have one other. */
static void report_difference(struct analysis *analysis, struct diagnosis *diagnosis,
                              const pairs *views, uint32_t index)
{
    g_autoptr(GHashTable) votes = NULL;
    struct sequence minority = {0}, other = {0};
    rank_set ranks = {0};

    ARRAY_FOREACH (view, *views) {
        struct sequence sequence = get_sequence(analysis, view);

        if (index < sequence.calls->count)
            int_map_increment(&votes, get_hash_at(&sequence, index));
    }
    ARRAY_FOREACH (view, *views) {
        struct sequence sequence = get_sequence(analysis, view);

        if (index < sequence.calls->count &&
            (!minority.calls || int_map_get(votes, get_hash_at(&sequence, index)) <
                                    int_map_get(votes, get_hash_at(&minority, index))))
            minority = sequence;
    }
    g_assert(minority.calls);
    ARRAY_FOREACH (view, *views) {
        struct sequence sequence = get_sequence(analysis, view);

        if (index >= sequence.calls->count ||
            get_hash_at(&sequence, index) == get_hash_at(&minority, index))
            continue;
        if (!other.calls)
            other = sequence;
        if (get_hash_at(&sequence, index) == get_hash_at(&other, index))
            *array_append(ranks) = (int)view->key;
    }
    g_assert(other.calls);
    struct failure_cause cause = {CAUSE_DIFFERENT_STACKS, minority.journal->rank->number,
                                  .stack = get_stack_at(&minority, index),
                                  .call = minority.calls->items[index].key};
    struct stack other_stack = get_stack_at(&other, index);
    g_autofree char *own_location = describe_difference(cause.stack, other_stack),
                    *other_location = describe_difference(other_stack, cause.stack),
                    *phrase = format_rank_phrase(ranks.items, ranks.count);

    add_cause(diagnosis, cause,
              "is out of step from its call %u, the first collective whose stacks differ: it "
              "called %s %s, and %s %s",
              cause.call, get_call_site(minority.journal, cause.call)->record->function,
              own_location, phrase, other_location);
    array_free(ranks);
}

void find_different_stacks(struct analysis *analysis, struct diagnosis *diagnosis)
{
    const pairs *found = NULL;
    double earliest = INFINITY;
    uint32_t found_index = 0;

    ARRAY_FOREACH (views, analysis->contexts) {
        if (views->count < 2)
            continue;
        struct sequence first = get_sequence(analysis, views->items);
        uint32_t index = first.calls->count;

        ARRAY_FOREACH (view, *views) {
            struct sequence sequence = get_sequence(analysis, view);

            index = find_first_shift(&first, &sequence, index);
        }
        if (index == first.calls->count)
            continue;
        double time = clock_get_time(
            first.journal, first.journal->calls.items[first.calls->items[index].key].begin);
        if (time < earliest) {
            earliest = time;
            found = views;
            found_index = index;
        }
    }
    if (found)
        report_difference(analysis, diagnosis, found, found_index);
}
