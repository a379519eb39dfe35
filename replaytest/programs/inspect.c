/* Prints properties of a rank's process after MPI_Init, as lines of "RANK NAME VALUE". */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { MAX_DESCRIPTORS = 1024 };

static int rank;
static char inherited[MAX_DESCRIPTORS]; /* launchers leak their own listeners */

static void print_listeners(void)
{
    for (int fd = 0; fd < MAX_DESCRIPTORS; fd++) {
        union {
            struct sockaddr any;
            struct sockaddr_in v4;
            struct sockaddr_in6 v6;
        } address = {0};
        char text[INET6_ADDRSTRLEN];
        int listening = 0;

        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof listening});
        getsockname(fd, &address.any, &(socklen_t){sizeof address});
        void *host = address.any.sa_family == AF_INET ? (void *)&address.v4.sin_addr
                                                      : (void *)&address.v6.sin6_addr;
        if (listening && !inherited[fd] &&
            inet_ntop(address.any.sa_family, host, text, sizeof text))
            printf("%d listens %s\n", rank, text);
    }
}

static void print_matching_lines(const char *path, const char *substring, const char *name)
{
    FILE *file = fopen(path, "r");
    char line[4400];

    while (fgets(line, sizeof line, file))
        if (strstr(line, substring))
            printf("%d %s %s", rank, name, line);
    fclose(file);
}

int main(int argc, char **argv)
{
    int size;

    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int fd = 0; fd < MAX_DESCRIPTORS; fd++)
        inherited[fd] = fcntl(fd, F_GETFD) >= 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int *sent = calloc(size, sizeof *sent), *received = calloc(size, sizeof *received);
    MPI_Alltoall(sent, 1, MPI_INT, received, 1, MPI_INT, MPI_COMM_WORLD);
    print_listeners();
    print_matching_lines("/proc/self/maps", "memfd:rrmpi-wire", "ring");
    print_matching_lines("/proc/self/status", "Cpus_allowed_list", "cpus");
    printf("%d traced %d\n", rank, getenv("RUNNING_UNDER_RR") != NULL);
    for (int i = 1; i < argc; i++)
        printf("%d %s %s\n", rank, argv[i], getenv(argv[i]) ? getenv(argv[i]) : "unset");
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
