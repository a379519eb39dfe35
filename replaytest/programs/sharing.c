/* Rank 1 maps memory that rank 0 writes, or, in the safe scenarios, memory that it does not. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 4096, WRITABLE = PROT_READ | PROT_WRITE };

static int rank;

static long broadcast_value(int root, long value)
{
    MPI_Bcast(&value, 1, MPI_LONG, root, MPI_COMM_WORLD);
    return value;
}

static int resize_file(int fd)
{
    if (ftruncate(fd, SIZE) != 0)
        MPI_Abort(MPI_COMM_WORLD, 1);
    return fd;
}

static int open_file(const char *name)
{
    return resize_file(open(name, O_RDWR | O_CREAT, 0600));
}

static char *map_file(void)
{
    return mmap(NULL, SIZE, WRITABLE, MAP_SHARED, open_file("common"), 0);
}

static char *map_by_syscall(void)
{
    return (char *)syscall(SYS_mmap, NULL, SIZE, WRITABLE, MAP_SHARED, open_file("common"), 0L);
}

static char *map_sysv(void)
{
    int id = (int)broadcast_value(0, rank ? 0 : shmget(IPC_PRIVATE, SIZE, 0600));
    char *memory = shmat(id, NULL, 0);

    MPI_Barrier(MPI_COMM_WORLD);
    shmctl(id, IPC_RMID, NULL);
    return memory;
}

static char *map_memfd(void)
{
    int fd = rank ? -1 : resize_file(memfd_create("scratch", 0));
    long owner = broadcast_value(0, getpid());
    char path[64];

    snprintf(path, sizeof path, "/proc/%ld/fd/%ld", owner, broadcast_value(0, fd));
    return mmap(NULL, SIZE, WRITABLE, MAP_SHARED, open(path, O_RDWR), 0);
}

static char *map_read_only(int is_modified)
{
    static char local_buffer[1];

    if (rank == 0)
        close(open_file("table"));
    MPI_Barrier(MPI_COMM_WORLD);
    char *memory =
        rank ? mmap(NULL, SIZE, PROT_READ, MAP_PRIVATE, open("table", O_RDONLY), 0) : local_buffer;
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0 && is_modified && write(open("table", O_WRONLY), "x", 1) != 1)
        MPI_Abort(MPI_COMM_WORLD, 1);
    return memory;
}

static char *map_modified_file(void)
{
    return map_read_only(1);
}

static char *map_unmodified_file(void)
{
    return map_read_only(0);
}

static char *write_remote_memory(void)
{
    static char memory[1];

    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pid_t pid = (pid_t)broadcast_value(1, getpid());
    struct iovec local = {"x", 1}, remote = {(void *)broadcast_value(1, (long)memory), 1};
    if (rank == 0 && process_vm_writev(pid, &local, 1, &remote, 1, 0) != 1)
        MPI_Abort(MPI_COMM_WORLD, 1);
    return memory;
}

static char *map_unshared(void)
{
    char name[64];

    snprintf(name, sizeof name, "/sharing-%d", getpid());
    int fd = resize_file(shm_open(name, O_RDWR | O_CREAT, 0600));
    shm_unlink(name);
    return mmap(NULL, SIZE, WRITABLE, MAP_SHARED, fd, 0);
}

static char *map_shared_with_child(void)
{
    char *memory = map_unshared();

    if (fork() == 0) {
        *memory = 'c';
        _exit(0);
    }
    wait(NULL);
    return memory;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        char *(*get)(void);
    } scenarios[] = {{"file", map_file},
                     {"direct", map_by_syscall},
                     {"sysv", map_sysv},
                     {"memfd", map_memfd},
                     {"changed", map_modified_file},
                     {"vm-write", write_remote_memory},
                     {"unchanged", map_unmodified_file},
                     {"unshared", map_unshared},
                     {"child", map_shared_with_child}};
    size_t i = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    while (strcmp(scenarios[i].name, argv[1]) != 0)
        i++;
    char *memory = scenarios[i].get();
    if (rank == 0)
        *memory = 'x';
    /* A direct system call bypasses the hooks, so wait for the periodic scan of the mappings. */
    usleep(scenarios[i].get == map_by_syscall ? 2500000 : 300000);
    MPI_Barrier(MPI_COMM_WORLD);
    printf("rank %d reads %d\n", rank, *memory);
    return MPI_Finalize();
}
