/* Each argument names something that a program can observe about its host. Build with -fopenmp. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <mpi.h>
#include <omp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

static int rank;

static void print_cpu_counts(void)
{
    cpu_set_t allowed;

    sched_getaffinity(0, sizeof allowed, &allowed);
    printf("threads %d, allowed %d, online %ld %d\n", omp_get_max_threads(), CPU_COUNT(&allowed),
           sysconf(_SC_NPROCESSORS_ONLN), get_nprocs());
}

static void run_threads_on_last_rank(void)
{
    int size, count = 0;

    MPI_Comm_size(MPI_COMM_WORLD, &size);
#pragma omp parallel num_threads(2) reduction(+ : count) if (rank == size - 1)
    count++;
    printf("%d threads ran\n", count);
}

static void split_by_node(void)
{
    MPI_Comm node;

    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_free(&node);
}

static void open_gpus(void)
{
    printf("GPUs %d %d\n", open("/dev/nvidiactl", O_RDWR), open("/dev/kfd", O_RDWR));
}

static void list_rdma_devices(void)
{
    void *(*get_device_list)(int *) = dlsym(RTLD_DEFAULT, "ibv_get_device_list");
    int count;

    free(get_device_list(&count));
    printf("%d RDMA devices\n", count);
}

static int communicate_on_delete(MPI_Comm comm, int key, void *value, void *state)
{
    int total;

    MPI_Allreduce(&rank, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("total %d\n", total);
    fflush(stdout);
    return MPI_SUCCESS;
}

static void set_delete_callback(void)
{
    int key;

    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, communicate_on_delete, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } actions[] = {{"cpus", print_cpu_counts},  {"threads", run_threads_on_last_rank},
                   {"node", split_by_node},     {"gpu", open_gpus},
                   {"rdma", list_rdma_devices}, {"callback", set_delete_callback}};

    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 1; i < argc; i++)
        for (size_t j = 0; j < sizeof actions / sizeof *actions; j++)
            if (strcmp(argv[i], actions[j].name) == 0)
                actions[j].run();
    MPI_Finalize();
}
