/*
 * Keeps rr alive when a signal is sent to a whole process tree or group. The program then has its
 * own instance of the signal, so rr tells the supervisor not to forward another.
 */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/interpose.h"
#include "rr/preload/durable.h"

static pid_t rr_pid, supervisor_pid;
static void (*rr_sigterm_handler)(int);

/* rr needs SIGALRM, SIGCHLD and the faults itself. */
static bool is_handled(int number)
{
    static const int numbers[] = {SIGHUP,  SIGINT,    SIGQUIT, SIGABRT, SIGUSR1,
                                  SIGUSR2, SIGPIPE,   SIGTERM, SIGURG,  SIGXCPU,
                                  SIGXFSZ, SIGVTALRM, SIGPROF, SIGIO,   SIGPWR};

    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        if (number == numbers[i])
            return true;
    return number >= SIGRTMIN && number <= SIGRTMAX;
}

static void handle_signal(int number, siginfo_t *info, void *context __attribute__((unused)))
{
    int saved_errno = errno;
    bool is_supervised = getppid() == supervisor_pid;

    if (is_supervised && info->si_pid != rr_pid)
        sigqueue(supervisor_pid, SIGNAL_REPORT, (union sigval){.sival_int = number});
    /* rr's handler kills the program after 5 s. That is right only if the supervisor has died. */
    if (number == SIGTERM && !is_supervised && !durable_is_detached()) {
        if (!rr_sigterm_handler)
            _exit(EXIT_FAILURE);
        rr_sigterm_handler(number);
    }
    errno = saved_errno;
}

static void install_handler(int number)
{
    struct sigaction action = {.sa_sigaction = handle_signal,
                               .sa_flags = SA_SIGINFO | (number == SIGTERM ? 0 : SA_RESTART)};

    NEXT(sigaction)(number, &action, NULL);
}

/* The program inherits an ignored signal, but not a handler. */
__attribute__((constructor)) static void handle_default_signals(void)
{
    const char *pid = getenv(ENV_SUPERVISOR_PID);
    struct sigaction inherited;

    rr_pid = getpid();
    supervisor_pid = pid ? (pid_t)strtol(pid, NULL, 10) : -1;
    unsetenv(ENV_SUPERVISOR_PID);
    for (int number = 1; number < NSIG; number++)
        if (is_handled(number) && NEXT(sigaction)(number, NULL, &inherited) == 0 &&
            inherited.sa_handler == SIG_DFL)
            install_handler(number);
}

static void handle_all_signals(void)
{
    sigset_t handled;

    sigemptyset(&handled);
    for (int number = 1; number < NSIG; number++) {
        if (is_handled(number)) {
            install_handler(number);
            sigaddset(&handled, number);
        }
    }
    pthread_sigmask(SIG_UNBLOCK, &handled, NULL);
}

/* rr sets its dispositions, starting with SIGTERM's, once the program cannot inherit them. */
EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    /* For an unprivileged user, rr tests perf events with SIGIO, and then restores the handler. */
    if (!action || !is_handled(number) || number == SIGIO || getpid() != rr_pid)
        return NEXT(sigaction)(number, action, old);
    if (number == SIGTERM && !rr_sigterm_handler) {
        rr_sigterm_handler = action->sa_handler;
        handle_all_signals();
        durable_start();
    }
    return NEXT(sigaction)(number, NULL, old);
}
