/* Starts the launcher, forwards signals to it, and stops it at the timeout. */
#include "cli/launch.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"

static const double GRACE_SECONDS = 5;

static sigset_t handled_signals, original_mask;

static void block_signals(void)
{
    static const int signals[] = {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGUSR1};

    if (!sigisemptyset(&handled_signals))
        return;
    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
        sigaddset(&handled_signals, signals[i]);
    sigprocmask(SIG_BLOCK, &handled_signals, &original_mask);
    signal(SIGCHLD, SIG_DFL);
}

static pid_t start_launcher(const struct job_run *run)
{
    pid_t pid = fork();

    if (pid < 0)
        die("cannot start %s: %m.", *run->argv);
    if (pid > 0)
        return pid;
    sigprocmask(SIG_SETMASK, &original_mask, NULL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (run->output != STDOUT_FILENO) {
        dup2(run->output, STDOUT_FILENO);
        dup2(run->output, STDERR_FILENO);
    }
    /* The user asked for this many ranks, regardless of the number of cores. */
    setenv("OMPI_MCA_rmaps_base_oversubscribe", "1", 1);
    setenv("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe", 1);
    exec_program(run->argv, NULL);
}

/* Waits up to `nanoseconds`. Returns a signal to forward to the launcher, or 0. */
static int wait_for_signal(struct job_run *run, long nanoseconds)
{
    siginfo_t info;
    int signal = sigtimedwait(&handled_signals, &info, &(struct timespec){.tv_nsec = nanoseconds});

    if (signal <= 0 || signal == SIGCHLD)
        return 0;
    if (signal != SIGUSR1)
        run->interrupt = signal;
    /* The terminal sends its own Ctrl-C to the launcher. */
    return info.si_code == SI_KERNEL ? 0 : signal;
}

static void wait_for_launcher(struct job_run *run, pid_t pid)
{
    double deadline = get_monotonic_seconds() + run->timeout;

    while (waitpid(pid, &run->status, WNOHANG) != pid) {
        int signal = wait_for_signal(run, 50000000);
        bool is_overdue = get_monotonic_seconds() > deadline;

        if (signal)
            kill(pid, signal);
        if (is_overdue || (!run->stop && run->is_hung && run->is_hung(run->context))) {
            kill(pid, run->stop ? SIGKILL : SIGTERM);
            if (!run->stop)
                run->stop = is_overdue ? STOPPED_BY_TIMEOUT : STOPPED_AS_HUNG;
            deadline = get_monotonic_seconds() + GRACE_SECONDS;
        }
    }
}

/* A stopped launcher may return while ranks are still starting. They are reparented here. */
static void wait_for_orphans(const struct job_run *run)
{
    double deadline = get_monotonic_seconds() + (run->stop || run->interrupt ? GRACE_SECONDS : 0);

    for (pid_t ended; (ended = waitpid(-1, NULL, WNOHANG)) >= 0;) {
        if (!ended && get_monotonic_seconds() > deadline)
            return;
        if (!ended)
            usleep(10000);
    }
}

/* A launcher may return while supervisors are still closing their traces. */
static void wait_for_recording(struct job_run *run)
{
    g_autofree char *path = get_job_path(run->directory);

    run->recorded = recording_exists(run->directory);
    if (!run->recorded) {
        rmdir(run->directory);
        return;
    }
    struct recording *recording = open_recording_or_die(run->directory, NULL);

    for (size_t i = 0; i < recording->rank_count; i++)
        rank_wait_and_load(&recording->ranks[i], NULL);
    if (run->stop) {
        recording->job.timed_out = true;
        recording->job.hung = run->stop == STOPPED_AS_HUNG;
        job_metadata_save(&recording->job, path, NULL);
    }
    recording_close(recording);
}

void launch_job(struct job_run *run)
{
    block_signals();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    wait_for_launcher(run, start_launcher(run));
    wait_for_orphans(run);
    wait_for_recording(run);
    wait_for_signal(run, 0);
}

void exit_with_job_status(const struct job_run *run)
{
    if (run->stop)
        exit(EXIT_TIMEOUT);
    exit_with_status(run->status);
}
