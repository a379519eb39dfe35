/*
 * A hot loop, a computation with no system call and its counter in memory, and then a crash.
 * With a second argument, another thread runs the computation.
 */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysinfo.h>

enum { ITERATIONS = 1000000 };

static volatile long sum, spin_count;
static int setting;
static char text[64];
static struct sysinfo system_info;

static void add_numbers(void)
{
    for (long i = 0; i < ITERATIONS; i++)
        sum += i;
}

/* The registers are equal in every iteration. */
static void *spin(void *argument)
{
    long count = atol(argument);

    puts("spinning");
    fflush(stdout);
    __asm__ volatile("1: incq %0; cmpq %1, %0; jl 1b" : "+m"(spin_count) : "r"(count) : "cc");
    return NULL;
}

static void copy_text(void)
{
    char copy[sizeof text], *destination = copy, *source = text;
    size_t size = sizeof text;

    __asm__ volatile("rep movsb" : "+D"(destination), "+S"(source), "+c"(size) : : "memory");
}

double compute_global_sum(void)
{
    double value = setting;

    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return value;
}

void print_setting(const char *name)
{
    fprintf(stderr, "%s is %d\n", name, setting);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    copy_text();
    sysinfo(&system_info);
    system_info.totalram = 1; /* overwrites the system call's store */
    setting = 7;
    MPI_Barrier(MPI_COMM_WORLD);
    add_numbers();
    pthread_t thread;

    if (argc > 2 && pthread_create(&thread, NULL, spin, argv[1]) == 0)
        pthread_join(thread, NULL);
    else
        spin(argv[1]);
    return *(volatile int *)(long)setting;
}
