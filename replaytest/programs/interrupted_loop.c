/*
 * interrupted_loop LOOP TRIGGER [COUNT]
 *
 * Runs a loop with no system call until TRIGGER has fired COUNT times, and prints the iteration of
 * each. TRIGGER is "timer", "thread", "stopped-child" (a slow timer), or "never", which prints the
 * pid so that a test can kill it. The loop "array" starts a timer itself, and ignores other
 * triggers.
 */
#define _GNU_SOURCE
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_EVENTS = 1000, BUFFER_SIZE = 1 << 20 };

static volatile int remaining_events;
static int event_count;
static pid_t stopped_child;
static long iterations[MAX_EVENTS];
static volatile long static_counter, *counter = &static_counter;
static char buffer[BUFFER_SIZE], *volatile token_copy, *volatile counter_array;
static volatile size_t counter_offset;

static void record_event(int signal_number)
{
    (void)signal_number;
    if (remaining_events > 0)
        iterations[event_count - remaining_events--] =
            counter_array ? *(long *)(counter_array + counter_offset) : *counter;
}

static void start_timer(long microseconds)
{
    signal(SIGPROF, record_event);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

static void *record_events_from_thread(void *unused)
{
    while (remaining_events > 0) {
        usleep(1000);
        record_event(0);
    }
    return unused;
}

/* The registers are the same in every iteration, and no instruction is as long as a jump. */
__attribute__((noinline)) static void count_in_memory(void)
{
    __asm__ volatile("1: incq (%0); cmpl $0, (%1); jg 1b"
                     :
                     : "a"(counter), "d"(&remaining_events)
                     : "memory");
}

/* The counter changes less often than events arrive, and the stack does not point to it. */
static void count_in_outer_loop(void)
{
    while (remaining_events > 0) {
        __asm__ volatile("mov $3000000, %%ecx; 1: imul %%eax, %%eax; dec %%ecx; jnz 1b;"
                         "mov %0, %%rcx; incq (%%rcx)"
                         :
                         : "m"(counter), "a"(1)
                         : "rcx", "memory");
    }
}

/* No register or variable points to the counter, which is in the middle of a large array. */
static void count_in_large_array(void)
{
    enum { SIZE = 128 << 20, OFFSET = 0x4321000 };
    char *array = memset(malloc(SIZE), 1, SIZE);

    counter_array = array;
    *(long *)(array + OFFSET) = 0;
    counter_offset = OFFSET;
    start_timer(50000);
    __asm__ volatile("1: mov $1000, %%ecx; 2: dec %%ecx; jnz 2b; incq %c2(%0); cmpl $0, (%1); jg 1b"
                     :
                     : "a"(array), "d"(&remaining_events), "i"(OFFSET)
                     : "rcx", "memory");
    static_counter = *(long *)(array + OFFSET);
}

static void count_string_instructions(void)
{
    while (remaining_events > 0) {
        char *destination = buffer;
        size_t size = sizeof buffer;

        __asm__ volatile("rep stosb" : "+D"(destination), "+c"(size) : "a"(0) : "memory");
        __asm__ volatile("incq (%0)" : : "r"(counter) : "memory");
    }
}

__attribute__((noinline)) static void increment_counter(void)
{
    __asm__ volatile("incq (%0)" : : "r"(counter) : "memory");
}

static void count_in_calls(void)
{
    void (*volatile function)(void) = increment_counter;

    while (remaining_events > 0) {
        function();
        increment_counter();
    }
}

/* rr handles this system call without stopping the thread. */
static void count_clock_readings(void)
{
    for (struct timespec now; remaining_events > 0; ++*counter)
        clock_gettime(CLOCK_MONOTONIC, &now);
}

static void run_loop(const char *name)
{
    if (strcmp(name, "memory") == 0)
        count_in_memory();
    else if (strcmp(name, "outer") == 0)
        count_in_outer_loop();
    else if (strcmp(name, "array") == 0)
        count_in_large_array();
    else if (strcmp(name, "string") == 0)
        count_string_instructions();
    else if (strcmp(name, "calls") == 0)
        count_in_calls();
    else
        count_clock_readings();
}

/* While a process is stopped, rr ends time slices, but has no other thread to switch to. */
static void start_stopped_child(void)
{
    stopped_child = fork();
    if (stopped_child == 0)
        _exit(raise(SIGSTOP));
    waitpid(stopped_child, NULL, WUNTRACED);
}

int main(int argc, char **argv)
{
    pthread_t thread;
    int provided;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    remaining_events = event_count = argc > 3 ? atoi(argv[3]) : 1;
    if (getenv("TEST_API_TOKEN"))
        token_copy = strdup(getenv("TEST_API_TOKEN"));
    if (strcmp(argv[1], "outer") == 0)
        counter = (long *)calloc(1, 100000) + 10000;
    if (strcmp(argv[2], "thread") == 0) {
        pthread_create(&thread, NULL, record_events_from_thread, NULL);
    } else if (strcmp(argv[2], "timer") == 0) {
        start_timer(10000);
    } else if (strcmp(argv[2], "stopped-child") == 0) {
        start_stopped_child();
        start_timer(300000);
    } else if (strcmp(argv[2], "never") == 0) {
        printf("%d %p\n", getpid(), (void *)counter);
        fflush(stdout);
    }
    run_loop(argv[1]);
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
    if (stopped_child)
        kill(stopped_child, SIGKILL);
    for (int i = 0; i < event_count; i++)
        printf("event %d in iteration %ld\n", i, iterations[i]);
    printf("%ld iterations\n", *counter);
    MPI_Finalize();
}
