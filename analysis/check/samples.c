/*
 * A site's samples are its first buffers, and those most likely to overrun: the largest, and the
 * ones that reach the lowest and the highest address.
 */
#include "analysis/check/samples.h"

enum { MAX_RUNS = 1 << 16, DISTINCT_SAMPLE_COUNT = 3 };

enum criterion { LARGEST, LOWEST, HIGHEST, LAST_PENDING, CRITERION_COUNT };

struct site_samples {
    uint32_t count;
    uint64_t previous_low, previous_high;
    uint64_t best_scores[CRITERION_COUNT];
    uint32_t best_numbers[CRITERION_COUNT]; /* an index in `uses`, + 1 */
};

run_list list_buffer_runs(const struct buffer *buffer)
{
    run_list runs = {0};
    struct element element;
    int64_t offset = 0;

    for (int i = 0; i < MAX_RUNS && buffer_find_offset(buffer, offset, &element); i++) {
        if (runs.count && runs.items[runs.count - 1].high == element.address)
            runs.items[runs.count - 1].high += element.run_size;
        else
            *array_append(runs) =
                (struct byte_run){element.address, element.address + element.run_size};
        offset += element.run_size;
    }
    return runs;
}

static struct site_samples *get_site_samples(struct rank_samples *samples, uint64_t key)
{
    uint32_t number = int_map_get(samples->site_numbers, key);

    if (!number) {
        *array_append(samples->sites) = (struct site_samples){0};
        number = int_map_set(&samples->site_numbers, key, samples->sites.count);
    }
    return &samples->sites.items[number - 1];
}

void offer_sample(struct rank_samples *samples, uint32_t site, const struct buffer_use *use)
{
    struct site_samples *state = get_site_samples(samples, 2 * (uint64_t)site + use->is_written);
    bool is_pending = use->end_call > use->call, is_selected;
    uint64_t low, high;

    if (!buffer_get_bounds(&use->buffer, &low, &high))
        return;
    is_selected = is_pending ? state->count < MAX_SAMPLE_ORDINAL
                             : state->count < DISTINCT_SAMPLE_COUNT &&
                                   (low != state->previous_low || high != state->previous_high);
    state->previous_low = low;
    state->previous_high = high;
    if (is_selected) {
        *array_append(samples->uses) = *use;
        samples->uses.items[samples->uses.count - 1].ordinal = ++state->count;
    }
    const uint64_t scores[] = {high - low, ~low, high, is_pending ? use->call : 0};
    for (int i = 0; i < CRITERION_COUNT; i++) {
        if (scores[i] <= state->best_scores[i])
            continue;
        state->best_scores[i] = scores[i];
        if (!state->best_numbers[i]) {
            (void)array_append(samples->uses);
            state->best_numbers[i] = samples->uses.count;
        }
        samples->uses.items[state->best_numbers[i] - 1] = *use;
    }
}
