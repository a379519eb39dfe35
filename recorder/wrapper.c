/* The wrapper process, which is the program's proxy for the launcher. */
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "recorder/supervisor.h"

static sigset_t get_forwarded_signals(void)
{
    static const int numbers[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGABRT, SIGUSR1,
                                  SIGUSR2, SIGPIPE, SIGALRM, SIGTERM, SIGURG,
                                  SIGXCPU, SIGPROF, SIGSEGV, SIGXFSZ, SIGVTALRM};
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        sigaddset(&set, numbers[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(&set, number);
    return set;
}

bool supervise_rank(struct supervision *job, int *status, GError **error)
{
    sigset_t forwarded = get_forwarded_signals(), original;
    int sockets[2];
    pid_t supervisor;

    sigprocmask(SIG_BLOCK, &forwarded, &original);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0 ||
        (supervisor = fork()) < 0)
        return set_error(error, "cannot start the supervisor: %m.");
    if (supervisor == 0) {
        GError *failure = NULL;

        close(sockets[0]);
        setsid();
        if (!supervisor_run(job, sockets[1], &original, &failure))
            print_message("%s", failure->message);
        _exit(failure ? EXIT_FAILURE : EXIT_SUCCESS);
    }
    close(sockets[1]);
    close(job->reservation.lock_fd);

    /* Inherited descriptors stay open: Hydra treats a closed PMI socket as the rank's exit. */
    struct pollfd sources[] = {{signalfd(-1, &forwarded, SFD_CLOEXEC), POLLIN, 0},
                               {sockets[0], POLLIN, 0}};
    while (TEMP_FAILURE_RETRY(poll(sources, G_N_ELEMENTS(sources), -1)) > 0 &&
           !sources[1].revents) {
        struct signalfd_siginfo caught;

        if (read(sources[0].fd, &caught, sizeof caught) == sizeof caught)
            send(sockets[0], &(int){(int)caught.ssi_signo}, sizeof(int), MSG_NOSIGNAL);
    }
    ssize_t received_size = recv(sockets[0], status, sizeof *status, 0);
    /* If the supervisor left a signal unread, recv reports ECONNRESET before the reply. */
    if (received_size < 0)
        received_size = recv(sockets[0], status, sizeof *status, 0);
    waitpid(supervisor, NULL, 0);
    if (received_size != sizeof *status) {
        print_message("the supervisor of rank %d terminated unexpectedly.",
                      job->reservation.rank.number);
        /* Before MPI_Init, only a signal makes Hydra terminate the ranks that wait for this one. */
        *status = SIGKILL;
    }
    return true;
}
