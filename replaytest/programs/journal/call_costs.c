/*
 * call_costs LIBRRMPI: prints how many instructions of that shim each kind of call executes. It
 * runs as one rank, and single-steps itself, which rr would not allow. So it makes the shim act as
 * it does in a recording: a seccomp filter answers the system call that detects rr.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <mpi.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <ucontext.h>
#include <unistd.h>
#include <x86intrin.h>

enum { RRCALL_CHECK_PRESENCE = 1008, TRAP_FLAG = 0x100, ROUND_COUNT = 3 };

static struct dl_find_object shim;
static volatile long instruction_count;

static void count_instruction(int signal_number, siginfo_t *info, void *context)
{
    void *address = (void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];

    instruction_count += address >= shim.dlfo_map_start && address < shim.dlfo_map_end;
}

/* The first rounds define the call site and the datatypes. */
#define MEASURE(name, calls)                                                                       \
    for (int round = 1; round <= ROUND_COUNT; round++) {                                           \
        instruction_count = 0;                                                                     \
        __writeeflags(__readeflags() | (round == ROUND_COUNT ? TRAP_FLAG : 0));                    \
        calls;                                                                                     \
        __writeeflags(__readeflags() & ~TRAP_FLAG);                                                \
        if (round == ROUND_COUNT)                                                                  \
            printf("%s: %ld\n", name, instruction_count);                                          \
    }

static void measure_calls(MPI_Comm comm, MPI_Win window)
{
    int sent = 0, received, counts[] = {1}, displacements[] = {0};
    MPI_Request request;

    MEASURE("MPI_Send", MPI_Send(&sent, 1, MPI_INT, MPI_PROC_NULL, 0, comm));
    MEASURE("MPI_Recv", MPI_Recv(&received, 1, MPI_INT, MPI_PROC_NULL, 0, comm, MPI_STATUS_IGNORE));
    MEASURE("MPI_Irecv and MPI_Wait",
            MPI_Irecv(&received, 1, MPI_INT, MPI_PROC_NULL, 0, comm, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE));
    MEASURE("MPI_Barrier", MPI_Barrier(comm));
    MEASURE("MPI_Bcast", MPI_Bcast(&sent, 1, MPI_INT, 0, comm));
    MEASURE("MPI_Allreduce", MPI_Allreduce(&sent, &received, 1, MPI_INT, MPI_SUM, comm));
    MEASURE("MPI_Allgatherv",
            MPI_Allgatherv(&sent, 1, MPI_INT, &received, counts, displacements, MPI_INT, comm));
    MEASURE("MPI_Alltoallv", MPI_Alltoallv(&sent, counts, displacements, MPI_INT, &received, counts,
                                           displacements, MPI_INT, comm));
    MEASURE("MPI_Put", MPI_Put(&sent, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, window));
}

static int execute_with_shim(char **argv)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, RRCALL_CHECK_PRESENCE, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    setenv("LD_PRELOAD", argv[1], 1);
    setenv("RUNNING_UNDER_RR", "1", 1);
    setenv("_RRMPI_TRACE", ".", 1);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter}) == 0)
        execv(argv[0], (char *[]){argv[0], NULL});
    return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    MPI_Win window;
    int *memory;

    if (argc > 1)
        return execute_with_shim(argv);
    _dl_find_object(dlsym(RTLD_DEFAULT, "rrmpi_call"), &shim);
    sigaction(SIGTRAP,
              &(struct sigaction){.sa_sigaction = count_instruction, .sa_flags = SA_SIGINFO}, NULL);
    MPI_Init(&argc, &argv);
    MPI_Win_allocate(sizeof *memory, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    MPI_Win_lock_all(0, window);
    measure_calls(MPI_COMM_WORLD, window);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    MPI_Finalize();
}
