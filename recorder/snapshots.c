/* Reads a rank's stack, memory usage and blocking system call, through /proc. */
#include "recorder/snapshots.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "recorder/proc_files.h"
#include "recording/journal_progress.h"
#include "rr/unwind.h"

#define DELETED_SUFFIX " (deleted)"

enum { SAMPLE_INTERVAL_SECONDS = 1, MIN_SAVED_GROWTH = 32 << 20, START_STACK_FIELD = 28 };

/* 0 if there is no limit. */
static uint64_t get_limit(pid_t pid, int resource)
{
    struct rlimit limit;

    return prlimit(pid, resource, NULL, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY
               ? limit.rlim_cur
               : 0;
}

static void sample_memory(struct snapshot_collector *collector)
{
    pid_t pid = collector->rank->metadata.pid;
    struct memory_usage *memory = &collector->snapshots.memory;
    g_autofree char *status = read_proc_file(pid, "status");
    uint64_t peak = parse_status_field(status, "\nVmHWM:") << 10;

    if (!peak)
        return;
    /* The payload log and the journal are mapped files, which must not count. */
    memory->resident =
        (parse_status_field(status, "\nRssAnon:") + parse_status_field(status, "\nVmSwap:")) << 10;
    memory->peak_resident = MAX(memory->peak_resident, memory->resident);
    memory->virtual_size = parse_status_field(status, "\nVmSize:") << 10;
    memory->virtual_limit = get_limit(pid, RLIMIT_AS);
}

/* A failure is ignored: the snapshots are not needed for replay. */
static void save_snapshots(struct snapshot_collector *collector)
{
    collector->saved_resident = collector->snapshots.memory.peak_resident;
    snapshots_save(&collector->snapshots, collector->rank->trace, NULL);
}

void collector_init(struct snapshot_collector *collector, const struct rank *rank)
{
    *collector = (struct snapshot_collector){.rank = rank};
    snapshots_init(&collector->snapshots);
}

void collector_start_sampling(struct snapshot_collector *collector)
{
    if (collector->next_sample_time)
        return;
    sample_memory(collector);
    collector->snapshots.memory.initial_resident = collector->snapshots.memory.resident;
    collector->next_sample_time = get_monotonic_seconds();
    save_snapshots(collector);
}

/* Growth is saved as it occurs, because an out-of-memory kill may include the supervisor. */
void collector_poll(struct snapshot_collector *collector)
{
    if (!collector->next_sample_time || get_monotonic_seconds() < collector->next_sample_time)
        return;
    collector->next_sample_time = get_monotonic_seconds() + SAMPLE_INTERVAL_SECONDS;
    sample_memory(collector);
    if (collector->snapshots.memory.peak_resident >
        collector->saved_resident + MAX(collector->saved_resident / 8, MIN_SAVED_GROWTH))
        save_snapshots(collector);
}

static bool read_word(void *tid, uint64_t address, uint64_t *word)
{
    return process_vm_readv(GPOINTER_TO_INT(tid), &(struct iovec){word, sizeof *word}, 1,
                            &(struct iovec){(void *)address, sizeof *word}, 1, 0) == sizeof *word;
}

static void identify_module(struct snapshot_frame *frame)
{
    if (frame->module && g_str_has_suffix(frame->module, DELETED_SUFFIX))
        frame->module[strlen(frame->module) - strlen(DELETED_SUFFIX)] = 0;
    else if (frame->module)
        snapshot_frame_set_file(frame, frame->module);
}

static GArray *unwind_stopped_thread(const struct thread_stop *stop)
{
    static const Dwfl_Callbacks callbacks = {.find_elf = dwfl_linux_proc_find_elf,
                                             .find_debuginfo = find_no_debug_file};
    const struct user_regs_struct *r = &stop->registers;
    struct stopped_thread thread = {
        dwfl_begin(&callbacks),
        stop->tid,
        {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp, r->r8, r->r9, r->r10,
         r->r11, r->r12, r->r13, r->r14, r->r15, r->rip},
        stop->interrupted_stacks,
        read_word,
        GINT_TO_POINTER(stop->tid),
    };
    GArray *frames = snapshot_frames_new();

    dwfl_linux_proc_report(thread.modules, stop->tid);
    dwfl_report_end(thread.modules, NULL, NULL);
    unwind_thread(&thread, frames);
    dwfl_end(thread.modules);
    for (guint i = 0; i < frames->len; i++)
        identify_module(&g_array_index(frames, struct snapshot_frame, i));
    if (frames->len)
        g_array_index(frames, struct snapshot_frame, 0).signal = stop->signal;
    return frames;
}

/* The bytes of the main thread's stack above `stack_pointer`, or 0. */
static uint64_t get_stack_size(pid_t pid, uint64_t stack_pointer)
{
    uint64_t top = read_stat_field(pid, START_STACK_FIELD);

    return top > stack_pointer ? top - stack_pointer : 0;
}

/* Returns whether thread `tid` has any snapshots, which are removed if `should_remove`. */
static bool find_thread_snapshots(GArray *list, int tid, bool should_remove)
{
    bool is_found = false;

    for (guint i = list->len; i-- > 0;) {
        if (g_array_index(list, struct snapshot, i).tid != tid)
            continue;
        is_found = true;
        if (should_remove)
            g_array_remove_index(list, i);
    }
    return is_found;
}

static bool needs_snapshot(struct snapshot_collector *collector, const struct thread_stop *stop,
                           pid_t pid)
{
    pid_t mpi_pid = collector->rank->metadata.pid;

    /* Before MPI_Init, the process may be a wrapper script or one of its commands. */
    if (!mpi_pid)
        return stop->reason == STOPPED_AT_SIGNAL;
    if (pid != mpi_pid || collector->has_exited)
        return false;
    collector->has_exited = stop->reason == STOPPED_AT_EXIT_GROUP;
    if (stop->reason != STOPPED_AT_THREAD_END)
        return true;
    /* A thread that ends normally has survived its signals. */
    if (find_thread_snapshots(collector->snapshots.list, stop->tid, !stop->exit_status) &&
        !stop->exit_status)
        save_snapshots(collector);
    return stop->exit_status &&
           (stop->tid == pid || find_thread_snapshots(collector->snapshots.list, stop->tid, false));
}

void collector_handle_stop(struct snapshot_collector *collector, const struct thread_stop *stop)
{
    g_autofree char *status = read_proc_file(stop->tid, "status");
    struct snapshot snapshot = {stop->reason,
                                (int)parse_status_field(status, "\nTgid:"),
                                stop->tid,
                                get_wall_seconds(),
                                .has_fault_address = stop->has_fault_address,
                                .fault_address = stop->has_fault_address ? stop->fault_address : 0};
    struct journal_progress progress;

    if (!needs_snapshot(collector, stop, snapshot.pid))
        return;
    if (journal_progress_read(collector->rank->trace, &progress))
        snapshot.journal_length = progress.word_count;
    if (stop->tid == snapshot.pid) {
        snapshot.stack_limit = get_limit(snapshot.pid, RLIMIT_STACK);
        snapshot.stack_size = get_stack_size(snapshot.pid, stop->registers.rsp);
    }
    snapshot.frames = unwind_stopped_thread(stop);
    if (snapshot.frames->len)
        g_array_append_val(collector->snapshots.list, snapshot);
    else
        g_array_unref(snapshot.frames);
    sample_memory(collector);
    save_snapshots(collector);
}

/* How a system call's arguments identify a file. */
enum file_argument { NO_FILE, DESCRIPTOR_FIRST, PATH_FIRST, PATH_SECOND };

/* clang-format off */
#define CALL(name, argument) [SYS_##name] = {#name, argument}
static const struct {
    const char *name;
    enum file_argument argument;
} blocking_calls[] = {
    CALL(read, DESCRIPTOR_FIRST), CALL(readv, DESCRIPTOR_FIRST), CALL(pread64, DESCRIPTOR_FIRST),
    CALL(write, DESCRIPTOR_FIRST), CALL(writev, DESCRIPTOR_FIRST), CALL(pwrite64, DESCRIPTOR_FIRST),
    CALL(recvfrom, DESCRIPTOR_FIRST), CALL(recvmsg, DESCRIPTOR_FIRST), CALL(sendto, DESCRIPTOR_FIRST),
    CALL(sendmsg, DESCRIPTOR_FIRST), CALL(accept, DESCRIPTOR_FIRST), CALL(accept4, DESCRIPTOR_FIRST),
    CALL(connect, DESCRIPTOR_FIRST), CALL(flock, DESCRIPTOR_FIRST), CALL(fcntl, DESCRIPTOR_FIRST),
    CALL(fsync, DESCRIPTOR_FIRST), CALL(fdatasync, DESCRIPTOR_FIRST), CALL(ioctl, DESCRIPTOR_FIRST),
    CALL(close, DESCRIPTOR_FIRST), CALL(getdents64, DESCRIPTOR_FIRST),
    CALL(open, PATH_FIRST), CALL(creat, PATH_FIRST), CALL(stat, PATH_FIRST),
    CALL(openat, PATH_SECOND), CALL(newfstatat, PATH_SECOND),
    CALL(poll, NO_FILE), CALL(ppoll, NO_FILE), CALL(select, NO_FILE), CALL(pselect6, NO_FILE),
    CALL(epoll_wait, NO_FILE), CALL(epoll_pwait, NO_FILE), CALL(futex, NO_FILE),
    CALL(nanosleep, NO_FILE), CALL(clock_nanosleep, NO_FILE), CALL(pause, NO_FILE),
    CALL(wait4, NO_FILE), CALL(waitid, NO_FILE), CALL(rt_sigsuspend, NO_FILE),
    CALL(rt_sigtimedwait, NO_FILE), CALL(semtimedop, NO_FILE), CALL(msgrcv, NO_FILE),
};
/* clang-format on */

static char *read_file_name(pid_t pid, enum file_argument argument, const uint64_t *arguments)
{
    g_autofree char *link = g_strdup_printf("/proc/%d/fd/%d", pid, (int)arguments[0]);
    uint64_t address = arguments[argument == PATH_SECOND];
    uint64_t words[PATH_MAX / sizeof address + 1] = {0};

    if (argument == NO_FILE)
        return NULL;
    if (argument == DESCRIPTOR_FIRST)
        return (int)arguments[0] == STDIN_FILENO ? g_strdup("stdin") : g_file_read_link(link, NULL);
    for (size_t i = 0; i + 1 < G_N_ELEMENTS(words); i++)
        if (!read_word(GINT_TO_POINTER(pid), address + i * sizeof *words, &words[i]) ||
            memchr(&words[i], 0, sizeof *words))
            break;
    return *words ? g_strdup((char *)words) : NULL;
}

void collector_read_system_call(struct snapshot_collector *collector)
{
    pid_t pid = collector->rank->metadata.pid;
    g_autofree char *status = read_proc_file(pid, "status"), *text = read_proc_file(pid, "syscall");
    char *rest;
    uint64_t number = strtoull(text, &rest, 10), arguments[2];

    if ((!strstr(status, "\nState:\tS") && !strstr(status, "\nState:\tD")) || rest == text ||
        number >= G_N_ELEMENTS(blocking_calls) || !blocking_calls[number].name)
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(arguments); i++)
        arguments[i] = strtoull(rest, &rest, 16);
    collector->snapshots.system_call = g_strdup(blocking_calls[number].name);
    collector->snapshots.system_call_file =
        read_file_name(pid, blocking_calls[number].argument, arguments);
    save_snapshots(collector);
}
