/* A library whose constructor, which runs before the shim's, makes wrapped calls from threads. */
#include <fcntl.h>
#include <mpi.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum { THREAD_COUNT = 4 };

static void *call_wrapped_functions(void *succeeded)
{
    int fds[2], is_initialized = 1, fd = open("/proc/self/exe", O_RDONLY);
    char byte = 0;

    MPI_Initialized(&is_initialized);
    *(int *)succeeded = !is_initialized && !getenv("UCX_NO_SUCH_SETTING") &&
                        mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0) != MAP_FAILED &&
                        close(fd) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, fds) == 0 &&
                        write(fds[0], "x", 1) == 1 &&
                        poll(&(struct pollfd){fds[1], POLLIN, 0}, 1, -1) == 1 &&
                        read(fds[1], &byte, 1) == 1 && byte == 'x';
    return NULL;
}

__attribute__((constructor)) static void run_early_threads(void)
{
    pthread_t threads[THREAD_COUNT];
    int succeeded[THREAD_COUNT], count = 0;

    for (int i = 0; i < THREAD_COUNT; i++)
        pthread_create(&threads[i], NULL, call_wrapped_functions, &succeeded[i]);
    for (int i = 0; i < THREAD_COUNT; i++) {
        pthread_join(threads[i], NULL);
        count += succeeded[i];
    }
    printf("%d early threads succeeded\n", count);
}
