/*
 * A rank's journal shows whether it is waiting in MPI, and /proc whether it is otherwise active: it
 * may compute or transfer data inside a long call, or on another thread. The shim makes a waiting
 * rank sleep, so CPU time indicates work.
 */
#include "analysis/hang_monitor.h"

#include <sys/syscall.h>

#include "analysis/activity.h"
#include "common/mappings.h"
#include "recording/journal_progress.h"

/* For how many seconds a rank's condition must persist for the job to count as hung. */
enum hang_timeout {
    TIMEOUT_ENDED = 0,
    TIMEOUT_BLOCKED = 3,    /* in an MPI call, which only another rank can complete */
    TIMEOUT_UNCERTAIN = 30, /* polling, or on a lock outside MPI: it may have its own timeout */
    TIMEOUT_NEVER = INT_MAX,
};

enum { BUSY_NS = 400000000, BUSY_BYTES = 32 << 10 }; /* per second */

struct rank_sample {
    struct journal_progress journal;
    uint64_t runnable_ns, bytes;
    uint64_t main_thread_ns; /* running, which excludes rr's share of a loop of short sleeps */
};

/* The start of /proc/ID/NAME, where ID may be a thread's. Empty if it cannot be read. */
struct proc_text {
    char text[256];
};

static struct proc_text read_proc_file(pid_t id, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", id, name);
    struct proc_text file = {""};
    g_autoptr(FILE) stream = fopen(path, "re");

    if (stream)
        file.text[fread(file.text, 1, sizeof file.text - 1, stream)] = 0;
    return file;
}

/* Parses the whitespace-separated field with this `index` as a number. */
static uint64_t parse_field(const struct proc_text *file, int index)
{
    const char *cursor = file->text;

    while (index-- && *cursor) {
        cursor += strcspn(cursor, " \n");
        cursor += strspn(cursor, " \n");
    }
    return strtoull(cursor, NULL, 0);
}

/* The time that `thread` has spent running or on a run queue. Under load the latter dominates. */
static uint64_t read_runnable_ns(pid_t thread)
{
    struct proc_text times = read_proc_file(thread, "schedstat");

    return parse_field(&times, 0) + parse_field(&times, 1);
}

enum thread_state {
    THREAD_RUNNING,     /* or stopped by rr: its CPU time shows whether it works */
    THREAD_POLLING,     /* on descriptors, like MPI's progress threads */
    THREAD_PARKED,      /* until another thread or a signal wakes it */
    THREAD_AWAITS_EVENT /* on a timer, a disk, a child or input */
};

static enum thread_state get_thread_state(pid_t thread)
{
    struct proc_text status = read_proc_file(thread, "stat");
    struct proc_text call = read_proc_file(thread, "syscall");
    const char *state = strrchr(status.text, ')');

    if (!state || state[2] == 'D' || !*call.text)
        return THREAD_AWAITS_EVENT;
    if (state[2] != 'S' || *call.text == 'r')
        return THREAD_RUNNING;
    switch (parse_field(&call, 0)) {
    case SYS_poll:
    case SYS_ppoll:
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
        /* With no descriptors, poll is a sleep. */
        return parse_field(&call, 2) ? THREAD_POLLING : THREAD_AWAITS_EVENT;
    case SYS_futex:
        return parse_field(&call, 4) ? THREAD_AWAITS_EVENT : THREAD_PARKED;
    case SYS_pause:
        return THREAD_PARKED;
    default:
        return THREAD_AWAITS_EVENT;
    }
}

/* Sums the CPU time and I/O bytes of `pid`. Returns whether a thread awaits an external event. */
static bool sample_process(pid_t pid, struct rank_sample *sample)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    struct proc_text io = read_proc_file(pid, "io"); /* "rchar: N\nwchar: N\n" */
    g_autoptr(GDir) threads = g_dir_open(path, 0, NULL);
    bool awaits_event = false;

    if (!threads)
        return true;
    struct proc_text times = read_proc_file(pid, "schedstat");

    sample->main_thread_ns = parse_field(&times, 0);
    sample->bytes = parse_field(&io, 1) + parse_field(&io, 3);
    sample->runnable_ns = read_runnable_ns(get_tracer_pid(pid));
    for (const char *name; (name = g_dir_read_name(threads));) {
        pid_t thread = (pid_t)strtol(name, NULL, 10);

        sample->runnable_ns += read_runnable_ns(thread);
        awaits_event |= get_thread_state(thread) == THREAD_AWAITS_EVENT;
    }
    /* Without scheduler statistics in the kernel, assume that the process is active. */
    return awaits_event || !sample->runnable_ns;
}

static bool has_progressed(const struct rank_sample *previous, const struct rank_sample *current)
{
    return current->journal.word_count != previous->journal.word_count ||
           current->runnable_ns - previous->runnable_ns > BUSY_NS ||
           current->bytes - previous->bytes > BUSY_BYTES;
}

static bool is_in_finalize(const struct rank_sample *sample)
{
    return sample->journal.open_call_count && sample->journal.kind == KIND_FINALIZE;
}

/* Whether a rank has yet to call MPI_Finalize. A nested call may be a callback's in it. */
static bool has_unfinalized_rank(const GArray *samples)
{
    for (guint i = 0; i < samples->len; i++) {
        const struct journal_progress *journal =
            &g_array_index(samples, struct rank_sample, i).journal;

        if (journal->word_count && journal->kind != KIND_FINALIZE && journal->open_call_count <= 1)
            return true;
    }
    return false;
}

/* Updates `sample`, and classifies the rank by the change since the previous one. */
static enum hang_timeout sample_rank(struct rank *rank, struct rank_sample *sample,
                                     bool is_finalize_blocked)
{
    const struct rank_metadata *metadata = &rank->metadata;
    struct rank_sample previous = *sample;

    rank_load(rank, NULL);
    struct activity activity = {.has_finished = metadata->ended > 0};
    activity.is_observed = !activity.has_finished &&
                           journal_progress_read(rank->trace, &sample->journal) && metadata->pid &&
                           g_strcmp0(metadata->host, g_get_host_name()) == 0;
    bool awaits_event = activity.is_observed && sample_process(metadata->pid, sample);

    /* In MPI_Finalize, libraries wait for the other ranks on a timer or on the launcher's socket.
     */
    if (activity.is_observed && is_finalize_blocked && is_in_finalize(sample) &&
        sample->journal.word_count == previous.journal.word_count)
        return sample->main_thread_ns - previous.main_thread_ns > BUSY_NS ? TIMEOUT_UNCERTAIN
                                                                          : TIMEOUT_BLOCKED;
    activity.has_progressed =
        activity.is_observed && (awaits_event || has_progressed(&previous, sample));
    activity.is_in_call = sample->journal.open_call_count;
    activity.is_polling = sample->journal.poll_count != previous.journal.poll_count;
    switch (classify_activity(activity)) {
    case STATE_FINISHED:
        return TIMEOUT_ENDED;
    case STATE_WAITING:
        /* An MPI-IO call may be waiting for a file server. */
        return activity.is_polling || sample->journal.is_file_call ? TIMEOUT_UNCERTAIN
                                                                   : TIMEOUT_BLOCKED;
    case STATE_BUSY:
        return get_thread_state(metadata->pid) == THREAD_PARKED ? TIMEOUT_UNCERTAIN : TIMEOUT_NEVER;
    default:
        return TIMEOUT_NEVER;
    }
}

/* Returns the longest timeout of any rank. */
static enum hang_timeout sample_job(struct hang_monitor *monitor, struct recording *recording)
{
    enum hang_timeout longest = TIMEOUT_ENDED;

    if (!monitor->samples)
        monitor->samples = g_array_new(false, true, sizeof(struct rank_sample));
    g_array_set_size(monitor->samples, recording->rank_count);
    bool is_finalize_blocked = has_unfinalized_rank(monitor->samples);

    monitor->idle_seconds++;
    monitor->active_rank = -1;
    for (size_t i = 0; i < recording->rank_count; i++) {
        struct rank_sample *sample = &g_array_index(monitor->samples, struct rank_sample, i);
        uint64_t word_count = sample->journal.word_count;
        enum hang_timeout timeout = sample_rank(&recording->ranks[i], sample, is_finalize_blocked);

        if (sample->journal.word_count != word_count)
            monitor->idle_seconds = 0;
        if (timeout == TIMEOUT_NEVER && longest != TIMEOUT_NEVER)
            monitor->active_rank = recording->ranks[i].number;
        longest = MAX(longest, timeout);
    }
    /* The state of a rank that is not recorded is unknown. */
    return (long)recording->rank_count < recording->job.size ? TIMEOUT_NEVER : longest;
}

bool hang_monitor_poll(struct hang_monitor *monitor)
{
    if (get_monotonic_seconds() < monitor->next_sample_time ||
        !recording_exists(monitor->directory))
        return false;
    struct recording *recording = recording_open(monitor->directory, NULL, NULL);
    if (!recording)
        return false;
    enum hang_timeout timeout = sample_job(monitor, recording);

    recording_close(recording);
    monitor->next_sample_time = get_monotonic_seconds() + 1;
    /* Counts samples, since elapsed time would include a suspension. */
    monitor->stalled_seconds =
        timeout == TIMEOUT_NEVER || timeout == TIMEOUT_ENDED ? 0 : monitor->stalled_seconds + 1;
    return monitor->stalled_seconds && monitor->stalled_seconds >= (int)timeout;
}

void hang_monitor_clear(struct hang_monitor *monitor)
{
    g_clear_pointer(&monitor->samples, g_array_unref);
}
