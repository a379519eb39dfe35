/* Starts rr, handles the shim's messages and the wrapper's signals, and finalizes the trace. */
#include "recorder/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/ioctl_proxy.h"
#include "common/log_format.h"
#include "common/settings.h"
#include "recorder/background.h"
#include "recorder/cpu_binding.h"
#include "recorder/differences.h"
#include "recorder/exited_peer.h"
#include "recorder/mapping_monitor.h"
#include "recorder/omission.h"
#include "recorder/signal_relay.h"
#include "recorder/snapshots.h"
#include "recorder/trace_growth.h"
#include "recorder/writeback.h"
#include "recording/journal_progress.h"
#include "recording/rank_lock.h"
#include "rr/disk_space.h"
#include "rr/finalize.h"
#include "rr/header.h"
#include "rr/limits.h"
#include "rr/mapped_files.h"

enum { POLL_INTERVAL_MS = 50, WRAPPER_KILL_TIMEOUT_MS = 200 };

/* The seconds that a signal is deferred until the program starts, and that rr may take to exit. */
static const double START_TIMEOUT = 10, EXIT_TIMEOUT = 60;

struct supervisor {
    struct rank_reservation *reservation;
    struct rank *rank; /* within `reservation` */
    struct monitor monitor;
    struct writeback *writeback;
    struct sampler *sampler;
    struct snapshot_collector collector;
    struct trace_growth growth;
    struct peer_check peer_check;
    pid_t rr;
    int listener, core;
    bool is_omission_vetoed;
    bool has_probed_gpu;
    bool has_started; /* rr drops signals, and may fail, until the program runs its own code */
    struct signal_relay relay;
    struct background background;
    double signal_times[NSIG]; /* when the wrapper last received each signal */
    double start_time, kill_time;
};

static bool open_listener(struct supervisor *self, GError **error)
{
    struct sockaddr_un address;
    uint64_t secret = 0;

    self->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (getrandom(&secret, sizeof secret, 0) < 0)
        return set_error(error, "cannot name the supervisor's socket: %m.");
    g_autofree char *name = g_strdup_printf("rrmpi/supervisor/%016lx", secret);
    socklen_t length = make_abstract_address(&address, name);
    if (bind(self->listener, (struct sockaddr *)&address, length) != 0 ||
        listen(self->listener, SOMAXCONN) != 0)
        return set_error(error, "cannot open the supervisor's socket: %m.");
    setenv(ENV_SUPERVISOR, name, 1);
    return true;
}

/* Does not use g_spawn, as the program must inherit descriptors and signal dispositions. */
static bool start_rr(struct supervisor *self, const struct supervision *job,
                     const sigset_t *program_mask, GError **error)
{
    g_autoptr(GStrvBuilder) builder = rr_build_argv(&job->rr, "record");
    g_autofree char *binding = g_strdup_printf("--bind-to-cpu=%d", self->core);
    pid_t supervisor = getpid();

    strv_add(builder, "-o", self->rank->trace, binding);
    if (job->rr.is_durable)
        strv_add(builder, "--wait"); /* see background.h */
    g_strv_builder_addv(builder, (const char **)job->rr_options);
    strv_add(builder, "--");
    g_strv_builder_addv(builder, (const char **)job->command);
    g_auto(GStrv) argv = g_strv_builder_end(builder);
    g_auto(GStrv) environment =
        rr_add_observer(rr_build_durable_environment(&job->rr, error), error);
    if (!environment)
        return false;
    g_autofree char *pid_text = g_strdup_printf("%d", supervisor);
    environment = g_environ_setenv(environment, ENV_SUPERVISOR_PID, pid_text, true);
    self->rr = fork();
    if (self->rr != 0)
        return self->rr > 0 || set_error(error, "cannot start rr: %m.");

    /* If the supervisor is killed, rr terminates the program and closes the trace. */
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != supervisor)
        _exit(EXIT_FAILURE);
    sigprocmask(SIG_SETMASK, program_mask, NULL);
    execvpe(argv[0], argv, environment);
    print_message("cannot run %s: %m.", argv[0]);
    _exit(errno == ENOENT ? 127 : 126);
}

/* Only the first failure is stored, as it is the cause of any others. */
static void record_failure(struct supervisor *self, const char *text)
{
    if (!self->rank->metadata.failure)
        self->rank->metadata.failure = g_strdup(text);
}

static void handle_messages(struct supervisor *self)
{
    struct rank_metadata *metadata = &self->rank->metadata;

    for (int fd; (fd = accept4(self->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0; close(fd)) {
        struct supervisor_message message;
        pid_t pid;

        /* rr may briefly deschedule the sender between its connect and its send. */
        if (!is_peer_same_user(fd, &pid) || poll(&(struct pollfd){fd, POLLIN, 0}, 1, 2000) != 1 ||
            recv(fd, &message, sizeof message, 0) != sizeof message)
            continue;
        message.text[sizeof message.text - 1] = message.detail[sizeof message.detail - 1] = 0;
        if (message.kind == SUPERVISOR_STOPPED) {
            collector_handle_stop(&self->collector, &message.stop);
            continue; /* closing `fd` is the reply */
        }
        self->has_started = true;
        if (message.kind == SUPERVISOR_READY)
            collector_start_sampling(&self->collector);
        if (message.kind == SUPERVISOR_MPI)
            sampler_open_journal(self->sampler);
        monitor_handle_message(&self->monitor, pid, &message);
        /* MPI_Init loads more libraries. The rank waits for the reply, so it cannot fail first. */
        if (message.kind == SUPERVISOR_MPI || message.kind == SUPERVISOR_READY)
            mapped_files_capture(self->rank->trace, pid);
        if (message.kind == SUPERVISOR_READY)
            send(fd, &(bool){core_is_exclusive(self->core)}, sizeof(bool), MSG_NOSIGNAL);
        if (message.kind == SUPERVISOR_DIFFERS)
            record_difference(self->reservation, message.difference);
        if (message.kind == SUPERVISOR_SEND_LOG)
            send(fd, &(bool){omission_is_safe(self->rank, pid)}, sizeof(bool), MSG_NOSIGNAL);
        self->has_probed_gpu |= message.kind == SUPERVISOR_GPU_PROBED;
        if (message.kind == SUPERVISOR_IOCTL)
            ioctl_proxy_serve(fd, pid);
        if (message.kind == SUPERVISOR_FAILED)
            record_failure(self, message.text);
        if (message.kind != SUPERVISOR_MPI)
            continue;
        if (!metadata->mpi) {
            metadata->pid = pid;
            metadata->mpi = g_strdup(message.text);
            metadata->fabric = g_strdup(message.detail);
        }
        rank_metadata_save(metadata, self->rank->metadata_path, NULL);
    }
}

static void deliver_pending_signals(struct supervisor *self)
{
    if (!self->has_started && get_monotonic_seconds() < self->start_time + START_TIMEOUT)
        return;
    relay_forward_signals(&self->relay, self->kill_time);
    /* SIGKILL is repeated at each poll, for any child that was forked since the last one. */
    if (self->kill_time) {
        signal_tracees(self->rr, SIGKILL);
        if (get_monotonic_seconds() > self->kill_time + EXIT_TIMEOUT)
            kill(self->rr, SIGKILL);
    }
}

static void request_stop(struct supervisor *self, int signal)
{
    struct rank_metadata *metadata = &self->rank->metadata;

    self->signal_times[signal] = get_wall_seconds();
    if (signal != SIGKILL)
        relay_add_signal(&self->relay, signal);
    else if (!self->kill_time)
        self->kill_time = get_monotonic_seconds();
    if (!metadata->stopped_by && !is_notification_signal(signal)) {
        collector_read_system_call(&self->collector);
        metadata->stopped_by = signal;
        metadata->stopped_at = self->signal_times[signal];
        rank_metadata_save(metadata, self->rank->metadata_path, NULL);
    }
}

static void reserve_disk_space(struct supervisor *self)
{
    if (self->kill_time)
        return;
    g_autofree char *text =
        trace_reserve_space(self->rank->trace)
            ? limits_describe_file_size(self->rank->number, self->rank->trace)
            : g_strdup_printf(CANNOT_RECORD_FORMAT, self->rank->number, self->rank->trace);
    if (!text)
        return;
    print_message("%s", text);
    record_failure(self, text);
    self->kill_time = get_monotonic_seconds();
}

static void stop_if_peer_exited(struct supervisor *self)
{
    g_autofree char *reason =
        self->kill_time ? NULL
                        : check_exited_peer(self->reservation, self->sampler, &self->peer_check);

    if (reason) {
        print_message("%s", reason);
        request_stop(self, SIGKILL);
    }
}

static void receive_wrapper_signal(struct supervisor *self, struct pollfd *wrapper)
{
    int signal;

    if (recv(wrapper->fd, &signal, sizeof signal, 0) != sizeof signal) {
        signal = SIGKILL;
        wrapper->fd = -1;
    }
    request_stop(self, signal);
}

static int run_event_loop(struct supervisor *self, int wrapper_fd, int signal_fd)
{
    struct pollfd sources[] = {
        {wrapper_fd, POLLIN, 0}, {self->listener, POLLIN, 0}, {signal_fd, POLLIN, 0}};
    int status = 0;

    while (waitpid(self->rr, &status, WNOHANG) != self->rr &&
           !background_poll(&self->background, self->rank)) {
        struct signalfd_siginfo caught;

        poll(sources, G_N_ELEMENTS(sources), POLL_INTERVAL_MS);
        if (sources[0].revents)
            receive_wrapper_signal(self, &sources[0]);
        while (read(signal_fd, &caught, sizeof caught) == sizeof caught)
            if (caught.ssi_code == SI_QUEUE && caught.ssi_pid == (uint32_t)self->rr)
                relay_add_report(&self->relay, caught.ssi_int);
        handle_messages(self);
        if (!self->has_started ||
            trace_may_have_grown(&self->growth, self->rr, self->rank->metadata.pid)) {
            reserve_disk_space(self);
            writeback_request_pass(self->writeback);
        }
        stop_if_peer_exited(self);
        deliver_pending_signals(self);
        monitor_poll(&self->monitor);
        omission_poll(self->rank, &self->is_omission_vetoed);
        collector_poll(&self->collector);
    }
    handle_messages(self);
    status = background_get_status(&self->background, self->rank, status);
    /* A signal to the whole job may end the program before the wrapper has reported it. */
    if (WIFSIGNALED(status) && !self->signal_times[WTERMSIG(status)] &&
        (WTERMSIG(status) == SIGKILL || self->relay.report_times[WTERMSIG(status)]) &&
        poll(sources, 1, WRAPPER_KILL_TIMEOUT_MS) > 0)
        receive_wrapper_signal(self, &sources[0]);
    return status;
}

/* Saves how the rank ended before the slow steps, during which the supervisor may be killed. */
static void save_exit_status(struct supervisor *self, int status)
{
    struct rank *rank = self->rank;
    struct rank_metadata *metadata = &rank->metadata;
    bool had_failure = metadata->failure;

    trace_release_space(rank->trace);
    metadata->ended = get_wall_seconds();
    rank_metadata_set_status(metadata, status);
    double signal_time = self->signal_times[metadata->signal];
    if (signal_time && is_notification_signal(metadata->signal) &&
        (!metadata->stopped_by || signal_time < metadata->stopped_at)) {
        metadata->stopped_by = metadata->signal;
        metadata->stopped_at = signal_time;
    }
    if (status && !had_failure)
        metadata->failure = limits_describe_file_size(rank->number, rank->trace);
    recover_metadata(rank);
    if (metadata->failure && !had_failure)
        print_message("%s", metadata->failure);
    rank_metadata_save(metadata, rank->metadata_path, NULL);
}

static void finish_recording(struct supervisor *self)
{
    struct rank *rank = self->rank;
    g_autoptr(GError) finalize_error = NULL, save_error = NULL;

    durable_file_close(&self->background.file);
    omission_finish(self->reservation);
    g_autoptr(GHashTable) digests = writeback_stop(self->writeback);
    if (!finalize_trace(rank, digests, &finalize_error))
        print_message("rank %d: %s.", rank->number, finalize_error->message);
    if (!save_finalized_rank(rank, &save_error))
        print_message("%s", save_error->message);
}

bool supervisor_run(struct supervision *job, int wrapper_fd, const sigset_t *program_mask,
                    GError **error)
{
    struct rank *rank = &job->reservation.rank;
    struct supervisor self = {&job->reservation, rank, .start_time = get_monotonic_seconds()};
    sigset_t signals;

    /* The wrapper forwards the signals that are meant for the program. */
    sigfillset(&signals);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGCHLD, SIG_DFL);
    rank->metadata.mode = job->rr.mode;
    rank->metadata.is_durable = job->rr.is_durable;
    rank->metadata.started = get_wall_seconds();
    struct rank_lock *lock = rank_lock_start_heartbeat(job->reservation.lock_fd);

    if (!open_listener(&self, error) ||
        !rank_metadata_save(&rank->metadata, rank->metadata_path, error) ||
        !core_reserve(&self.core, error) || !start_rr(&self, job, program_mask, error))
        return false;
    close(STDIN_FILENO);
    self.relay.rr = self.background.rr = self.rr;
    self.monitor = (struct monitor){&rank->metadata, .rank = rank->number, .rr = self.rr};
    monitor_start(&self.monitor);
    collector_init(&self.collector, rank);
    self.writeback = writeback_start(rank->trace);
    self.sampler = sampler_start(rank->trace);
    int status = run_event_loop(&self, wrapper_fd, signalfd(-1, &signals, SFD_NONBLOCK));
    publish_early_exit(self.reservation);
    /* A GPU runtime keeps the error that MPI got, and returns it without opening the device again.
     */
    if (status && self.has_probed_gpu)
        record_difference(self.reservation, DIFFERENCE_HIDDEN_GPU);
    /* A kill can make rr itself fail. Its exit code would not terminate a job that is starting. */
    bool rr_failed = trace_has_rr_failure(rank->trace);
    save_exit_status(&self, rr_failed && self.kill_time ? SIGKILL : status);
    sampler_stop(self.sampler);
    finish_recording(&self);
    rank_lock_release(lock);
    status = rr_failed ? SIGKILL : status;
    send(wrapper_fd, &status, sizeof status, MSG_NOSIGNAL);
    return true;
}
