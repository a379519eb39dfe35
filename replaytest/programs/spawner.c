/* spawner N: spawns one child N times, and prints the number of leaked descriptors. */
#include <dirent.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

static int count_descriptors(void)
{
    DIR *entries = opendir("/proc/self/fd");
    int count = 0;

    while (readdir(entries))
        count++;
    closedir(entries);
    return count;
}

/* MPI closes a connection only when a later call detects that the peer closed it, so poll until at
 * most `expected` descriptors are open or `timeout` seconds elapse. */
static int wait_for_descriptor_count(int expected, double timeout)
{
    double deadline = MPI_Wtime() + timeout;
    int found;

    while (count_descriptors() > expected && MPI_Wtime() < deadline) {
        for (int i = 0; i < 100; i++)
            MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        usleep(10000);
    }
    return count_descriptors();
}

int main(int argc, char **argv)
{
    int number, baseline = 0;
    MPI_Comm intercomm;

    setvbuf(stdout, NULL, _IOLBF, 0);
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&intercomm);
    if (intercomm != MPI_COMM_NULL) {
        MPI_Recv(&number, 1, MPI_INT, 0, 0, intercomm, MPI_STATUS_IGNORE);
        printf("child %d started\n", number);
        MPI_Send(&number, 1, MPI_INT, 0, 0, intercomm);
        MPI_Comm_disconnect(&intercomm);
        return MPI_Finalize();
    }
    for (int i = 0; i < atoi(argv[1]); i++) {
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &intercomm,
                       MPI_ERRCODES_IGNORE);
        MPI_Sendrecv(&i, 1, MPI_INT, 0, 0, &number, 1, MPI_INT, 0, 0, intercomm, MPI_STATUS_IGNORE);
        MPI_Comm_disconnect(&intercomm);
        if (i == 0)
            baseline = wait_for_descriptor_count(0, 0.5);
    }
    printf("descriptors gained: %d\n", MAX(wait_for_descriptor_count(baseline, 20) - baseline, 0));
    return MPI_Finalize();
}
