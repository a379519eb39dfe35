/*
 * A checkpoint is a fork, so it costs the pages that the replay writes afterwards. Checkpoints are
 * spaced to keep that a small part of the replay time, and are denser just before an expected stop.
 * Eviction leaves them exponentially sparser with the distance from the present.
 */
#include "replay/checkpoints.h"

#include <math.h>
#include <sys/user.h>

#include "common/settings.h"
#include "replay/address_space.h"
#include "replay/call_markers.h"
#include "support/memory.h"

enum { MAX_CHECKPOINTS = 32, SECONDS_PER_COST = 12, BUDGET_DIVISOR = 4, KIB = 1024 };
#define MIN_INTERVAL_SECONDS 0.1
#define MIN_DENSE_INTERVAL_SECONDS 0.005
#define COPY_ON_WRITE_SECONDS 5e-6 /* for one page */

#define get_checkpoint(process, index)                                                             \
    (&g_array_index((process)->checkpoints, struct checkpoint, index))

static uint64_t read_process_bytes(int pid, const char *file, const char *key)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, file);

    return read_labeled_number(path, key) * KIB;
}

bool get_checkpoint_budget(uint64_t *budget, GError **error)
{
    static const char units[] = "KMGT";
    char text[PATH_MAX], *suffix;

    if (!setting_get_text(SETTING_CHECKPOINT_MEMORY, text)) {
        *budget = get_available_memory() / BUDGET_DIVISOR;
        return true;
    }
    double number = g_ascii_strtod(text, &suffix);
    if (!g_regex_match_simple("^[0-9]{1,12}(\\.[0-9]+)? *([KMGT]i?)?B?$", text, G_REGEX_CASELESS,
                              0))
        return set_error(error, "%s is '%s'. It takes a size, such as 500M or 8G.",
                         settings[SETTING_CHECKPOINT_MEMORY].name, text);
    const char *unit =
        strpbrk(units, g_strchug(suffix)[0] ? (char[]){g_ascii_toupper(*suffix), 0} : "");
    *budget = (uint64_t)MIN(number * (double)(unit ? 1ULL << 10 * (unit - units + 1) : 1),
                            (double)INT64_MAX);
    return true;
}

static uint64_t read_fault_count(int pid)
{
    enum { MINOR_FAULTS_FIELD = 7 }; /* counted from the field after the name */
    g_autofree char *path = g_strdup_printf("/proc/%d/stat", pid), *text = NULL;
    const char *name_end = g_file_get_contents(path, &text, NULL, NULL) ? strrchr(text, ')') : NULL;
    g_auto(GStrv) fields = g_strsplit(name_end ? name_end + strlen(") ") : "", " ", -1);

    return g_strv_length(fields) > MINOR_FAULTS_FIELD
               ? strtoull(fields[MINOR_FAULTS_FIELD], NULL, 10)
               : 0;
}

static void restart_schedule(struct replay_process *process)
{
    process->schedule.previous_seconds = process->seconds;
    process->schedule.previous_fault_count = read_fault_count(process->control->pid);
    process->schedule.previous_call = read_last_call(process);
}

double estimate_seconds_to_goal(struct replay_process *process)
{
    const struct checkpoint_schedule *schedule = &process->schedule;
    uint32_t call = process->goal_call && process->markers.call ? read_last_call(process) : 0;

    if (call <= schedule->previous_call || call >= process->goal_call)
        return INFINITY;
    return (process->seconds - schedule->previous_seconds) * (process->goal_call - call) /
           (call - schedule->previous_call);
}

double get_checkpoint_delay(const struct replay_process *process, double remaining_seconds)
{
    const struct checkpoint_schedule *schedule = &process->schedule;
    double elapsed = process->seconds - schedule->previous_seconds;
    double interval = MAX(MIN_INTERVAL_SECONDS,
                          SECONDS_PER_COST * (schedule->fork_seconds + schedule->fault_seconds));
    double dense_interval = MAX(MIN_DENSE_INTERVAL_SECONDS, schedule->fork_seconds);

    if (!process->engine->checkpoint_budget)
        return INFINITY;
    /* Halfway to the expected stop, unless that is too close to it to be of use. */
    if (remaining_seconds >= 0 && elapsed + remaining_seconds > 2 * dense_interval)
        interval = MIN(interval, (elapsed + remaining_seconds) / 2);
    return MAX(interval - elapsed, 0);
}

/* The checkpoint whose removal leaves the smallest gap for its distance, or 0 if all are needed. */
static guint select_victim(const struct replay_process *process)
{
    double lowest_score = INFINITY;
    guint victim = 0;

    for (guint i = 1; i < process->checkpoints->len; i++) {
        const struct position *position = get_checkpoint(process, i)->position;
        double previous = 0, next = position->seconds <= process->seconds
                                        ? process->seconds
                                        : 2 * position->seconds - process->seconds;

        for (guint j = 1; j < process->checkpoints->len; j++) {
            double seconds = get_checkpoint(process, j)->position->seconds;

            if (j != i && seconds <= position->seconds)
                previous = MAX(previous, seconds);
            else if (j != i)
                next = MIN(next, seconds);
        }
        double score = (next - previous) / (fabs(process->seconds - position->seconds) + 1e-6);
        if (score < lowest_score && !(position->kind == POSITION_STATE && position->pin_count)) {
            lowest_score = score;
            victim = i;
        }
    }
    return victim;
}

static void delete_checkpoint(struct replay_process *process, guint index)
{
    replay_execute_command(process, CONTROL_DELETE_CHECKPOINT,
                           get_checkpoint(process, index)->handle, process->stop.thread.tid);
    g_array_remove_index(process->checkpoints, index);
}

/* A process's share of the memory that cannot be dropped and read again from a file. */
static uint64_t measure_process(int pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/smaps_rollup", pid);
    uint64_t anonymous = read_labeled_number(path, "Pss_Anon:");

    return (anonymous ? anonymous : read_labeled_number(path, "Pss:")) * KIB +
           read_process_bytes(pid, "status", "RssShmem:");
}

static uint64_t get_resident_size(int pid)
{
    return read_process_bytes(pid, "status", "RssAnon:") +
           read_process_bytes(pid, "status", "RssShmem:");
}

/* A running replay counts too: each page that it writes is left behind in its last checkpoint. */
static uint64_t sum_memory(const struct replay_engine *engine, uint64_t (*measure)(int pid))
{
    uint64_t total = 0;

    for (const GList *node = engine->processes; node; node = node->next) {
        const struct replay_process *process = node->data;

        if (process->control && replay_is_alive(process))
            total += measure(process->control->pid);
        for (guint i = 1; i < process->checkpoints->len; i++)
            total += measure(get_checkpoint(process, i)->pid);
    }
    return total;
}

static bool has_irreplaceable_checkpoint(const struct replay_process *process)
{
    for (guint i = 0; i < process->checkpoints->len; i++)
        if (get_checkpoint(process, i)->position->kind == POSITION_STATE)
            return true;
    return false;
}

/* Evicts from the replay with the most checkpoints, and with none left frees an idle replay. */
static bool evict_one(struct replay_engine *engine)
{
    struct replay_process *fullest = NULL, *idle = NULL;

    for (const GList *node = engine->processes; node; node = node->next) {
        struct replay_process *process = node->data;

        if (process->is_idle && !has_irreplaceable_checkpoint(process))
            idle = process;
        if (select_victim(process) && !process->has_rr_exited &&
            (!fullest || process->checkpoints->len >= fullest->checkpoints->len))
            fullest = process;
    }
    if (fullest && (!idle || fullest->checkpoints->len > 2))
        delete_checkpoint(fullest, select_victim(fullest));
    else
        replay_free(idle);
    return fullest || idle;
}

static void enforce_budget(struct replay_process *process)
{
    struct replay_engine *engine = process->engine;

    while (process->checkpoints->len > MAX_CHECKPOINTS && select_victim(process))
        delete_checkpoint(process, select_victim(process));
    /* The first sum is an upper bound, and much cheaper than the second. */
    while (sum_memory(engine, get_resident_size) > engine->checkpoint_budget &&
           sum_memory(engine, measure_process) > engine->checkpoint_budget && evict_one(engine))
        continue;
}

bool checkpoint_create(struct replay_process *process)
{
    struct checkpoint_schedule *schedule = &process->schedule;
    struct replay_control *control = process->control;
    double start_time = get_monotonic_seconds();

    if (checkpoint_find_at(process, process->position)) {
        restart_schedule(process);
        return true;
    }
    g_autoptr(GArray) regions = read_regions(control->pid);
    uint64_t fault_count = read_fault_count(control->pid) - schedule->previous_fault_count;

    discard_write_only_data(process, regions);
    uint64_t handle =
        replay_execute_command(process, CONTROL_CREATE_CHECKPOINT, 0, process->stop.thread.tid);
    if (!handle)
        return false;
    copy_syscall_buffers(regions, control->pid, control->checkpoint_pid);
    g_array_append_vals(process->checkpoints,
                        &(struct checkpoint){process->position, handle, control->checkpoint_pid,
                                             read_last_call(process)},
                        1);
    process->position->reference_count++;
    schedule->fault_seconds = COPY_ON_WRITE_SECONDS *
                              (double)MIN(fault_count, get_resident_size(control->pid) / PAGE_SIZE);
    enforce_budget(process);
    restart_schedule(process);
    schedule->fork_seconds = get_monotonic_seconds() - start_time;
    print_debug_message("checkpoint %u of kind %d at %.3f s took %.3f s",
                        process->checkpoints->len - 1, process->position->kind, process->seconds,
                        schedule->fork_seconds);
    return true;
}

const struct checkpoint *checkpoint_find_at(const struct replay_process *process,
                                            const struct position *position)
{
    for (guint i = 0; i < process->checkpoints->len; i++)
        if (position_is_same(get_checkpoint(process, i)->position, position))
            return get_checkpoint(process, i);
    return NULL;
}

const struct checkpoint *checkpoint_find_before(const struct replay_process *process,
                                                const struct position *position)
{
    const struct checkpoint *latest = NULL;

    for (const struct position *ancestor = position->parent; ancestor; ancestor = ancestor->parent)
        if ((latest = checkpoint_find_at(process, ancestor)))
            return latest;
    for (guint i = 0; i < process->checkpoints->len; i++) {
        const struct position *other = get_checkpoint(process, i)->position;
        bool is_earlier = other->event < position->event ||
                          (other->event == position->event && other->kind == POSITION_EVENT &&
                           position->kind != POSITION_EVENT);

        if (is_earlier && (!latest || other->event > latest->position->event ||
                           (other->event == latest->position->event &&
                            other->seconds > latest->position->seconds)))
            latest = get_checkpoint(process, i);
    }
    return latest;
}

bool checkpoint_restore(struct replay_process *process, const struct checkpoint *checkpoint,
                        GError **error)
{
    struct position *position = checkpoint->position;

    print_debug_message("restoring the checkpoint at %.3f s", position->seconds);
    if (!checkpoint->handle || process->has_rr_exited)
        replay_restart(process, "");
    bool was_at_end = replay_is_at_end(process);
    replay_execute_command(process, checkpoint->handle ? CONTROL_RESTORE_CHECKPOINT : CONTROL_NONE,
                           checkpoint->handle, position->stop.thread.tid);
    if (was_at_end)
        replay_leave_end_state(process);
    g_array_set_size(process->breakpoints, 0);
    process->has_faulted_in_probe = false;
    process->stop = position->stop;
    process->seconds = position->seconds;
    position_assign(&process->position, position);
    replay_select_stopped_thread(process);
    if (checkpoint->handle) {
        g_autoptr(GArray) regions = read_regions(checkpoint->pid);

        copy_syscall_buffers(regions, checkpoint->pid, process->control->pid);
    }
    restart_schedule(process);
    return !process->is_broken || replay_check_status(process, error);
}
