/* Creates threads and processes, and maps memory: system calls that rr executes again in replay. */
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREAD_COUNT = 100, THREADS_PER_FORK = 10, MAPPING_SIZE = 1 << 16 };

static void *map_memory(void *argument)
{
    munmap(mmap(NULL, MAPPING_SIZE, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0), MAPPING_SIZE);
    return argument;
}

int main(void)
{
    puts("started");
    fflush(stdout);
    for (int i = 0; i < THREAD_COUNT; i++) {
        pthread_t thread;

        pthread_create(&thread, NULL, map_memory, NULL);
        pthread_join(thread, NULL);
        if (i % THREADS_PER_FORK == 0 && fork() == 0)
            _exit(0);
        wait(NULL);
    }
    puts("finished");
    return 0;
}
