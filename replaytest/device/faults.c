/* Injects the fault that its argument selects:
 *   die R          rank R is killed while it waits in MPI_Init for the last rank, which starts
 *                  once the file "died" exists; that file must not exist initially
 *   shared-window  allocates a window that a node's ranks can load from and store to
 *   leak           leaves memory allocated at MPI_Finalize */
#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

static long parse_number(const char *text)
{
    return text ? strtol(text, NULL, 10) : -1;
}

static void kill_self(int alarm_signal)
{
    (void)alarm_signal;
    creat("died", 0600);
    raise(SIGKILL);
}

static void schedule_kill(long target_rank)
{
    long rank = parse_number(getenv("PMI_RANK"));

    if (rank == target_rank) {
        signal(SIGALRM, kill_self);
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 500000}, NULL);
    }
    while (rank == parse_number(getenv("PMI_SIZE")) - 1 && access("died", F_OK) != 0)
        usleep(10000);
}

static int allocate_shared_window(void)
{
    void *memory;
    MPI_Win win;
    MPI_Comm node;

    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_set_errhandler(node, MPI_ERRORS_RETURN);
    int error = MPI_Win_allocate_shared(8, 1, MPI_INFO_NULL, node, &memory, &win);
    MPI_Comm_free(&node);
    if (error == MPI_SUCCESS)
        return MPI_Win_free(&win);

    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(error, text, &length);
    puts(text);
    return 1;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    if (strcmp(argv[1], "die") == 0)
        schedule_kill(parse_number(argv[2]));

    MPI_Init(&argc, &argv);
    int status = strcmp(argv[1], "shared-window") == 0 ? allocate_shared_window() : 0;
    void *memory;
    if (strcmp(argv[1], "leak") == 0)
        MPI_Alloc_mem(8, MPI_INFO_NULL, &memory);
    MPI_Finalize();
    return status;
}
