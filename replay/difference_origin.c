/*
 * Each run follows its own copies back to an operation, so the runs may be of two builds. While
 * those operations are alike, both go on with the operand that differs most.
 */
#include "replay/difference_origin.h"

#include <math.h>

#include "analysis/user_frames.h"
#include "replay/hit_history.h"
#include "replay/origin_search.h"

enum { MAX_OPERATIONS = 5000, DISTANCE_GROWTH = 8 };

struct run_trace {
    const struct comparison *comparison;
    int run;
    struct origin_search search;
    GError *error;
    /* For skip_accumulation: */
    struct hit_history history;
    struct value_location accumulator;
    uint64_t distance; /* in hits, before the one at which the skip began */
    uint64_t stack_pointer;
    struct value value; /* of `accumulator` at `distance`; of size 0 if it is unknown */
};

typedef bool run_action(struct run_trace *trace);

struct difference_trace {
    struct run_trace runs[RUN_COUNT];
    bool is_paired;
    /* The first run has a thread. rr is killed when the thread that started it exits. */
    GThreadPool *pool;
    run_action *action;
    GAsyncQueue *finished_actions;
    GHashTable *loads; /* for each operation's address, a hash of where its result was loaded */
};

static void perform_first_action(void *run, void *context)
{
    struct difference_trace *trace = context;

    trace->action(run);
    g_async_queue_push(trace->finished_actions, run);
}

static bool perform_on_runs(struct difference_trace *trace, run_action *action)
{
    trace->action = action;
    if (trace->is_paired)
        g_thread_pool_push(trace->pool, &trace->runs[0], NULL);
    action(&trace->runs[1]);
    if (trace->is_paired)
        g_async_queue_pop(trace->finished_actions);
    return !trace->runs[0].error && !trace->runs[1].error;
}

static bool start_search(struct run_trace *trace)
{
    const struct comparison *comparison = trace->comparison;
    const struct rank_difference *difference = comparison->first;
    const struct message *message = &difference->messages[trace->run];
    struct call_moment moment = message->moment;
    struct element element;

    buffer_find_offset(&message->buffer, difference->values.offset, &element);
    struct origin_query query = {{NO_REGISTER, element.address,
                                  MIN(difference->values.run.significant_size, element.run_size)},
                                 .stops_at_operation =
                                     comparison->world_sizes[0] == comparison->world_sizes[1]};
    struct replay_process *process =
        start_search_at_call(comparison->engines[trace->run],
                             (struct call_id){difference->rank, moment.call}, &trace->error);

    return process &&
           (!moment.is_return ||
            run_to_marker(process, get_return_marker(process, moment.call), &trace->error)) &&
           origin_search_init(&trace->search, comparison->analyses[trace->run], process, &query,
                              trace->search.origin, &trace->error);
}

static bool run_search(struct run_trace *trace)
{
    return origin_search_run(&trace->search, &trace->error);
}

static bool end_search(struct run_trace *trace)
{
    if (trace->search.start && !trace->error)
        finish_search(&trace->search, &trace->error);
    trace->search.origin->store = NULL;
    origin_search_clear(&trace->search);
    replay_free_all(trace->comparison->engines[trace->run]);
    return !trace->error;
}

/* The relative difference; 0 if they are equal, or within the tolerance. */
static double measure_difference(const struct difference_trace *trace, const struct value *first,
                                 const struct value *second)
{
    double left = value_to_double(first), right = value_to_double(second);

    if (value_equals(first, second) ||
        are_within_tolerance(&trace->runs[0].comparison->values, left, right))
        return 0;
    double difference = fabs(left - right) / MAX(fabs(left), fabs(right));

    return difference > 0 ? difference : isnan(left) != isnan(right) ? 1 : DBL_MIN;
}

static bool read_accumulator(struct run_trace *trace)
{
    struct replay_process *process = trace->search.current;
    bool is_reached;

    trace->value.size = 0;
    if (!hit_history_go_back(&trace->history, trace->distance, &is_reached, &trace->error))
        return false;
    /* In another stack frame, that memory may be another variable. */
    if (is_reached &&
        (!is_in_memory(trace->accumulator) ||
         replay_read_register(process, REGISTER_RSP) == trace->stack_pointer) &&
        !read_value(process, trace->accumulator, &trace->value))
        trace->value.size = 0;
    return true;
}

static bool compare_accumulators(struct difference_trace *trace, uint64_t distance, bool *differs)
{
    const struct value *first = &trace->runs[0].value, *second = &trace->runs[1].value;

    trace->runs[0].distance = trace->runs[1].distance = distance;
    bool succeeded = perform_on_runs(trace, read_accumulator);

    *differs = succeeded && first->size && second->size && measure_difference(trace, first, second);
    return succeeded;
}

/*
 * Both runs are at an instruction whose result feeds its own next execution. This bisects for an
 * earlier execution at which the accumulator already differs, but did not at the one before.
 */
static bool skip_accumulation(struct difference_trace *trace,
                              const struct value_location accumulators[RUN_COUNT], bool *is_moved)
{
    uint64_t differing = 0, equal = 0; /* distances; `equal` is 0 until one is found */
    bool succeeded = true, differs;

    for (struct run_trace *run = trace->runs; run < trace->runs + RUN_COUNT; run++) {
        hit_history_init(&run->history, run->search.current);
        run->accumulator = accumulators[run->run];
        run->stack_pointer = replay_read_register(run->search.current, REGISTER_RSP);
    }
    while (succeeded && (!equal || differing + 1 < equal)) {
        uint64_t distance =
            equal ? differing + (equal - differing) / 2 : MAX(differing * DISTANCE_GROWTH, 1);

        succeeded = compare_accumulators(trace, distance, &differs);
        *(differs ? &differing : &equal) = distance;
    }
    succeeded = succeeded && compare_accumulators(trace, differing, &differs);
    *is_moved = differing;
    for (struct run_trace *run = trace->runs; run < trace->runs + RUN_COUNT; run++) {
        hit_history_clear(&run->history);
        if (succeeded && *is_moved)
            follow_input(&run->search, run->accumulator, &run->value);
    }
    return succeeded;
}

#define get_operation(trace, run) (&(trace)->runs[run].search.origin->operation)

/* Whether the operation of `run` starts from the value that the other run ends with. */
static bool is_additional(const struct difference_trace *trace, int run)
{
    const struct operation *operation = get_operation(trace, run);

    for (int i = 0; operation->name && i < operation->operand_count; i++)
        if (value_equals(&operation->operands[i], &trace->runs[!run].search.value))
            return true;
    return false;
}

/* Without the encoding, the operand order and the vector width: "fmadd" for "vfmadd231pd". */
static char *get_operation_kind(const struct operation *operation)
{
    const char *name = operation->name + (*operation->name == 'v');

    return operation->is_function ? g_strdup(operation->name)
                                  : g_strndup(name, MIN(strcspn(name, "123"), strlen(name) - 2));
}

static bool are_operations_alike(const struct difference_trace *trace)
{
    const struct operation *first = get_operation(trace, 0), *second = get_operation(trace, 1);

    if (!first->name || !second->name || first->operand_count != second->operand_count ||
        !first->stack.count || !second->stack.count)
        return false;
    g_autofree char *first_kind = get_operation_kind(first), *kind = get_operation_kind(second);
    const struct frame *left = first->stack.frames, *right = second->stack.frames;

    /* An edit of the source moves the lines after it. */
    return g_str_equal(first_kind, kind) && g_strcmp0(left->function, right->function) == 0 &&
           (g_str_equal(left->location, right->location) ||
            (!is_additional(trace, 0) && !is_additional(trace, 1)));
}

/* Sets the index of the operand to follow in each run. Returns how many operands differ. */
static int select_operands(const struct difference_trace *trace, int indices[RUN_COUNT])
{
    const struct operation *first = get_operation(trace, 0), *second = get_operation(trace, 1);
    int count = first->operand_count, differing_count = 0, best_shift = 0;
    double smallest_sum = INFINITY, largest = 0;
    bool is_commutative = strstr(first->name, "add") || strstr(first->name, "mul");

    /* Another build may have commuted the operands, or chosen another form of an FMA. */
    for (int shift = 0; shift < (is_commutative ? count : 1); shift++) {
        double sum = 0;

        for (int i = 0; i < count; i++)
            sum += measure_difference(trace, &first->operands[i],
                                      &second->operands[(i + shift) % count]);
        if (sum < smallest_sum) {
            smallest_sum = sum;
            best_shift = shift;
        }
    }
    for (int i = 0; i < count; i++) {
        int other = (i + best_shift) % count;
        double difference =
            measure_difference(trace, &first->operands[i], &second->operands[other]);

        differing_count += difference > 0;
        if (difference > 0 && difference >= largest) {
            largest = difference;
            indices[0] = i;
            indices[1] = other;
        }
    }
    return differing_count;
}

static bool follow_operands(struct difference_trace *trace, const int indices[RUN_COUNT],
                            bool is_only_difference)
{
    const struct origin_search *second = &trace->runs[1].search;
    struct operation operations[RUN_COUNT] = {*get_operation(trace, 0), *get_operation(trace, 1)};
    struct value_location accumulators[RUN_COUNT];
    uint64_t pc = replay_read_pc(second->current);
    uint32_t load_hash = (uint32_t)second->last_load.address | 1U << 31;
    bool is_accumulation = int_map_get(trace->loads, pc) == load_hash &&
                           (is_only_difference || second->last_load.size) &&
                           g_str_equal(operations[0].name, operations[1].name);
    bool is_moved = false;

    int_map_set(&trace->loads, pc, load_hash);
    for (struct run_trace *run = trace->runs; run < trace->runs + RUN_COUNT; run++) {
        struct origin_search *search = &run->search;
        struct origin_step step = {
            {replay_get_rank(search->current), 0}, STEP_COMPUTED, .stack = search->origin->stack};

        accumulators[run->run] = search->last_load.size
                                     ? search->last_load
                                     : operations[run->run].locations[indices[run->run]];
        is_accumulation &=
            search->current->control && !search->last_load.size == !second->last_load.size;
        g_array_append_val(search->origin->steps, step);
    }
    if (is_accumulation) {
        g_hash_table_remove_all(trace->loads);
        if (!skip_accumulation(trace, accumulators, &is_moved))
            return false;
    }
    for (int run = 0; run < RUN_COUNT && !is_moved; run++)
        follow_input(&trace->runs[run].search, operations[run].locations[indices[run]],
                     &operations[run].operands[indices[run]]);
    return true;
}

static bool has_tolerated_operand(const struct difference_trace *trace)
{
    const struct operation *first = get_operation(trace, 0), *second = get_operation(trace, 1);

    for (int i = 0; i < first->operand_count; i++)
        if (!value_equals(&first->operands[i], &second->operands[i]) &&
            !measure_difference(trace, &first->operands[i], &second->operands[i]))
            return true;
    return false;
}

static bool run_searches(struct difference_trace *trace, struct difference_origin *result)
{
    for (int i = 0; perform_on_runs(trace, run_search); i++) {
        int indices[RUN_COUNT] = {0};

        if (!trace->is_paired || !are_operations_alike(trace))
            return true;
        int differing_count = select_operands(trace, indices);

        result->is_within_tolerance = !differing_count && has_tolerated_operand(trace);
        if (i == MAX_OPERATIONS)
            result->runs[1].stop_reason = ORIGIN_UNTRACEABLE;
        if (!differing_count || i == MAX_OPERATIONS)
            return true;
        if (!follow_operands(trace, indices, differing_count == 1))
            break;
    }
    return false;
}

/* Integer arithmetic on a floating-point value changes its bits, as nextafter does. */
static int rate_as_cause(const struct difference_trace *trace, int run)
{
    const struct origin *origin = trace->runs[run].search.origin;

    if (origin->stop_reason == ORIGIN_UNTRACEABLE)
        return INT_MAX; /* the runs may well agree there, so the answer is unknown */
    return 2 * is_additional(trace, run) +
           (origin->stop_reason == ORIGIN_COMPUTED && !origin->operation.name);
}

/* A value passes the same lines in each iteration of a loop. */
static void remove_repeated_steps(GArray *steps)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (guint i = 0; steps && i < steps->len;) {
        const struct origin_step *step = &g_array_index(steps, struct origin_step, i);
        const struct frame *frame =
            step->stack.count ? find_user_location(step->stack).frame : NULL;

        /* Addresses in code without symbols would fill the list. */
        if (frame && !g_hash_table_add(seen, frame->function ? describe_user_location(step->stack)
                                                             : g_strdup(frame->module)))
            g_array_remove_index(steps, i);
        else
            i++;
    }
}

bool trace_difference(const struct comparison *comparison, struct difference_origin *result,
                      GError **error)
{
    g_autoptr(GAsyncQueue) finished_actions = g_async_queue_new();
    struct difference_trace trace = {.is_paired =
                                         comparison->world_sizes[0] == comparison->world_sizes[1],
                                     .finished_actions = finished_actions};

    *result = (struct difference_origin){.cause_run = 1};
    for (int run = 0; run < RUN_COUNT; run++) {
        trace.runs[run] = (struct run_trace){comparison, run, .search.origin = &result->runs[run]};
        comparison->engines[run]->checkpoint_budget /= 1 + trace.is_paired;
    }
    if (!(trace.pool = g_thread_pool_new(perform_first_action, &trace, 1, true, error)))
        return false;
    if (perform_on_runs(&trace, start_search) && run_searches(&trace, result) && trace.is_paired)
        result->cause_run = rate_as_cause(&trace, 0) <= rate_as_cause(&trace, 1);
    perform_on_runs(&trace, end_search);
    g_thread_pool_free(trace.pool, false, true);
    g_clear_pointer(&trace.loads, g_hash_table_unref);
    g_autoptr(GError) first_error = trace.runs[0].error, second_error = trace.runs[1].error;

    for (int run = 0; run < RUN_COUNT; run++) {
        result->values[run] = trace.runs[run].search.value;
        remove_repeated_steps(result->runs[run].steps);
    }
    return (!first_error && !second_error) ||
           set_error(error, "%s", (second_error ? second_error : first_error)->message);
}
