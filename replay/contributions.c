/* A contribution is read from its rank's send buffer, in a replay that stops as the call begins. */
#include "replay/contributions.h"

#include <math.h>

#include "replay/machine_code.h"

struct value_run describe_contribution(const struct reduction_inputs *inputs,
                                       const struct value *value)
{
    const struct basic_type *type = inputs->type;
    int64_t size = (int64_t)value->size;
    bool is_complex = type->value_class == BASIC_COMPLEX;
    enum basic_class value_class = is_complex ? BASIC_FLOAT : type->value_class;

    return (struct value_run){
        type,
        size * (1 + is_complex) == type->size && size < MAX_WATCH_SIZE ? value_class : BASIC_BYTES,
        0,
        1,
        size,
        size};
}

static bool decode_contribution(const struct reduction_inputs *inputs, const struct value *value,
                                long double *number)
{
    struct value_run run = describe_contribution(inputs, value);

    return decode_number(&run, value->bytes, number);
}

static int compare_numbers(const void *left, const void *right)
{
    return (*(const long double *)left > *(const long double *)right) -
           (*(const long double *)left < *(const long double *)right);
}

/* The index of the number that is furthest from the median, or `count` if several are. */
static uint32_t find_outlier(const long double *numbers, uint32_t count)
{
    g_autofree long double *sorted = g_memdup2(numbers, count * sizeof *numbers);
    uint32_t outlier = count;
    long double largest = -1;

    qsort(sorted, count, sizeof *sorted, compare_numbers);
    /* Two numbers are equally far from their median, so their magnitudes decide. */
    long double median = count > 2 ? (sorted[(count - 1) / 2] + sorted[count / 2]) / 2 : 0;

    for (uint32_t i = 0; i < count; i++) {
        long double distance = fabsl(numbers[i] - median);

        if (distance >= largest)
            outlier = distance > largest ? i : count;
        largest = MAX(largest, distance);
    }
    return outlier;
}

static void select_index(struct reduction_inputs *inputs, enum selection selection, uint32_t index)
{
    if (inputs->selection == SELECTED_NONE && index < inputs->list.count &&
        inputs->list.items[index].value.size) {
        inputs->selection = selection;
        inputs->selected = index;
    }
}

static void select_contribution(struct reduction_inputs *inputs, uint32_t reduction,
                                const struct value *result, int chosen_rank)
{
    uint32_t count = inputs->list.count, decoded_count = 0;
    g_autofree long double *numbers = g_new0(long double, count);
    bool picks_input = reduction == REDUCTION_MAX || reduction == REDUCTION_MIN ||
                       reduction == REDUCTION_MAXLOC || reduction == REDUCTION_MINLOC;

    for (uint32_t i = 0; i < count; i++) {
        decoded_count += decode_contribution(inputs, &inputs->list.items[i].value, &numbers[i]);
        if (inputs->list.items[i].rank == chosen_rank)
            select_index(inputs, SELECTED_CHOSEN, i);
    }
    if (chosen_rank != PEER_NONE)
        return;
    for (uint32_t i = 0; i < count; i++)
        if ((picks_input || count == 1) && value_equals(&inputs->list.items[i].value, result))
            select_index(inputs, SELECTED_RESULT, i);
    for (uint32_t i = 0; i < 2 * count; i++)
        if (i < count ? isnan(numbers[i]) : isinf(numbers[i - count]))
            select_index(inputs, SELECTED_NON_FINITE, i % count);
    if (count && decoded_count == count && inputs->selection == SELECTED_NONE)
        select_index(inputs, SELECTED_EXTREME, find_outlier(numbers, count));
}

bool read_contributions(struct replay_engine *engine, const struct flow *flow,
                        const struct value *result, int chosen_rank, bool stops_at_nan,
                        struct reduction_inputs *inputs, GError **error)
{
    bool is_finished = false;

    *inputs = (struct reduction_inputs){.type = flow->type};
    ARRAY_FOREACH (source, flow->sources) {
        struct contribution *contribution = array_append(inputs->list);
        struct value_location location = {NO_REGISTER, source->address, result->size};
        long double number;

        *contribution = (struct contribution){.rank = source->call.rank};
        if (is_finished || !source->call.number || !source->address)
            continue;
        struct replay_process *process =
            start_at_call(engine, source->call.rank, source->ready_call, error);
        if (!process)
            return false;
        if (!read_value(process, location, &contribution->value))
            contribution->value.size = 0;
        replay_release(process);
        is_finished = stops_at_nan && decode_contribution(inputs, &contribution->value, &number) &&
                      isnan(number);
    }
    select_contribution(inputs, flow->reduction, result, chosen_rank);
    return true;
}
