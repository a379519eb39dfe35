/* faults NAME: small programs for four ranks, each with one common fault, or with none. */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

enum { LARGE_COUNT = 1 << 18 };

static int rank, size, data[LARGE_COUNT], result[LARGE_COUNT];
static MPI_Request requests[2];

static void send_int(int destination, int tag)
{
    MPI_Send(data, 1, MPI_INT, destination, tag, WORLD); /* send */
}

static void receive_int(int source, int tag)
{
    MPI_Recv(data, 1, MPI_INT, source, tag, WORLD, MPI_STATUS_IGNORE); /* receive */
}

static MPI_Win create_window(void)
{
    MPI_Win window;

    MPI_Win_create(data, sizeof data, sizeof *data, MPI_INFO_NULL, WORLD, &window);
    return window;
}

static void run_receive_cycle(void)
{
    receive_int((rank + 1) % size, 0);
    send_int((rank + size - 1) % size, 0);
}

static void run_cycle_with_dependents(void)
{
    receive_int(rank == 1 ? 2 : 1, 0);
}

static void run_mutual_send(void)
{
    if (rank < 2) {
        MPI_Send(data, LARGE_COUNT, MPI_INT, 1 - rank, 0, WORLD);
        MPI_Recv(data, LARGE_COUNT, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

static void run_send_to_self(void)
{
    if (rank == 3)
        MPI_Ssend(data, 1, MPI_INT, 3, 0, WORLD);
}

static void run_wrong_tag(void)
{
    if (rank == 1)
        send_int(2, 7);
    if (rank == 2)
        receive_int(1, 8);
}

static void run_wrong_communicator(void)
{
    MPI_Comm other;

    MPI_Comm_dup(WORLD, &other);
    MPI_Comm_set_name(other, "halo");
    if (rank == 1)
        MPI_Send(data, 1, MPI_INT, 2, 7, other);
    if (rank == 2)
        receive_int(1, 7);
}

static void run_wrong_destination(void)
{
    if (rank == 1)
        send_int(3, 7);
    if (rank == 2)
        receive_int(1, 7);
}

static void run_one_receive_too_many(void)
{
    if (rank)
        send_int(0, 0);
    for (int i = 0; !rank && i < size; i++)
        receive_int(MPI_ANY_SOURCE, 0);
}

static void run_wait_cycle(void)
{
    if (rank < 2)
        return;
    MPI_Irecv(data, 1, MPI_INT, 0, 0, WORLD, &requests[0]);
    MPI_Cancel(&requests[0]);
    MPI_Irecv(result, 1, MPI_INT, 5 - rank, 0, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void run_polling_cycle(void)
{
    int flag = 0;

    if (rank == 0)
        MPI_Irecv(data, 1, MPI_INT, 1, 0, WORLD, requests);
    while (rank == 0 && !flag)
        MPI_Test(requests, &flag, MPI_STATUS_IGNORE);
    while (rank == 1 && !flag)
        MPI_Iprobe(0, 0, WORLD, &flag, MPI_STATUS_IGNORE);
}

static void run_never_started(void)
{
    if (rank == 0) {
        MPI_Send_init(data, 1, MPI_INT, 3, 0, WORLD, requests);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
    }
    if (rank == 3)
        receive_int(0, 0);
}

static void run_skipped_barrier(void)
{
    if (rank != 2)
        MPI_Barrier(WORLD);
}

static void run_unmatched_collective(void)
{
    if (rank == 1) {
        MPI_Iallreduce(data, result, 1, MPI_INT, MPI_SUM, WORLD, requests);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
    }
}

static void run_different_collectives(void)
{
    if (rank == 1)
        MPI_Barrier(WORLD);
    else
        MPI_Allreduce(data, result, 1, MPI_INT, MPI_SUM, WORLD);
}

static void run_different_roots(void)
{
    MPI_Bcast(data, LARGE_COUNT, MPI_INT, rank == 3 ? 1 : 0, WORLD);
    receive_int(MPI_ANY_SOURCE, 0);
}

static void run_different_sizes(void)
{
    MPI_Gather(data, rank == 2 ? 8 : 4, MPI_INT, result, 4, MPI_INT, 0, WORLD);
    MPI_Barrier(WORLD);
}

static void run_crossed_collectives(void)
{
    MPI_Comm other;

    MPI_Comm_dup(WORLD, &other);
    MPI_Barrier(rank ? WORLD : other);
    MPI_Barrier(rank ? other : WORLD);
}

static void run_skipped_fence(void)
{
    MPI_Win window = create_window();

    if (rank != 3)
        MPI_Win_fence(0, window);
    MPI_Barrier(WORLD);
}

static void run_held_lock(void)
{
    MPI_Win window = create_window();

    if (rank == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Get(result, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
        MPI_Win_flush(0, window);
        send_int(2, 0);
        receive_int(2, 0);
    } else if (rank == 2) {
        receive_int(1, 0);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Get(result, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
        MPI_Win_unlock(0, window);
    }
    MPI_Barrier(WORLD);
}

static void run_epoch_never_started(void)
{
    MPI_Win window = create_window();
    MPI_Group all, origin;

    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 1, (int[]){3}, &origin);
    if (rank == 0) {
        MPI_Win_post(origin, 0, window);
        MPI_Win_wait(window);
    }
    MPI_Barrier(WORLD);
}

static void run_busy(void)
{
    for (volatile int spin = rank == 2; spin;)
        continue;
    MPI_Barrier(WORLD);
}

static void *send_late(void *unused)
{
    pause();
    send_int(0, 0);
    return unused;
}

static void run_busy_thread(void)
{
    pthread_t thread;

    if (rank == 1)
        pthread_create(&thread, NULL, send_late, NULL);
    if (rank < 2)
        receive_int(1 - rank, 0);
}

static void run_infinite_exchange(void)
{
    while (rank < 2) {
        MPI_Sendrecv_replace(data, 1, MPI_INT, 1 - rank, 0, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
        usleep(1000);
    }
}

static void increment_element(int index)
{
    result[index]++; /* crash */
}

static void run_bad_index(void)
{
    data[0] = 1 << 30;
    if (rank == 3)
        send_int(1, 5);
    if (rank == 1) {
        receive_int(3, 5);
        increment_element(data[0]);
    }
    MPI_Barrier(WORLD);
}

static void run_bad_buffer(void)
{
    if (rank == 2)
        MPI_Allreduce((void *)4096, result, 1, MPI_INT, MPI_SUM, WORLD);
    else
        MPI_Allreduce(data, result, 1, MPI_INT, MPI_SUM, WORLD);
}

static void run_assertion(void)
{
    MPI_Barrier(WORLD);
    if (rank == 2)
        abort();
    MPI_Barrier(WORLD);
}

static void run_killed(void)
{
    if (rank == 3)
        raise(SIGKILL);
    MPI_Barrier(WORLD);
}

static void run_mpi_abort(void)
{
    if (rank == 1)
        MPI_Abort(WORLD, 42);
    MPI_Barrier(WORLD);
}

static void run_early_exit(void)
{
    MPI_Barrier(WORLD);
    if (rank == 2)
        exit(3); /* exit */
    MPI_Barrier(WORLD);
}

static void run_no_finalize(void)
{
    if (rank == 0)
        exit(0);
}

static void run_truncation(void)
{
    if (rank == 0)
        MPI_Send(data, 2, MPI_INT, 3, 0, WORLD);
    if (rank == 3)
        receive_int(0, 0);
    MPI_Barrier(WORLD);
}

static void run_invalid_rank(void)
{
    send_int(rank + 1, 0);
    MPI_Barrier(WORLD);
}

static void run_invalid_operation(void)
{
    MPI_Allreduce(data, result, 1, MPI_INT, rank == 1 ? MPI_OP_NULL : MPI_SUM, WORLD);
}

/* After the launcher closes its end of the stdout pipe, rank 3's write raises SIGPIPE. */
static void run_printing_peer(void)
{
    while (rank == 3 && write(STDOUT_FILENO, "\n", 1) == 1)
        continue;
    usleep(100000);
    run_invalid_operation();
}

static void run_handled_error(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    send_int(size, 0);
    send_int(MPI_PROC_NULL, 0);
    receive_int(MPI_PROC_NULL, 0);
    if (rank == 0) {
        MPI_Send(data, 2, MPI_INT, 3, 0, WORLD);
        send_int(3, 0);
    }
    for (int i = 0; rank == 3 && i < 2; i++)
        receive_int(0, 0);
}

static void run_slow_but_correct(void)
{
    if (rank == 0)
        usleep(300000);
    MPI_Bcast(data, 1, MPI_INT, 0, WORLD);
    MPI_Reduce(rank ? data : MPI_IN_PLACE, data, 2, MPI_INT, MPI_SUM, 0, WORLD);
    MPI_Scatter(data, 2, MPI_INT, rank ? result : MPI_IN_PLACE, rank ? 8 : 0, MPI_BYTE, 0, WORLD);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, data, 1, MPI_INT, WORLD);
}

#define CASE(name)                                                                                 \
    {                                                                                              \
#name, run_##name                                                                          \
    }

static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    CASE(receive_cycle),
    CASE(cycle_with_dependents),
    CASE(mutual_send),
    CASE(send_to_self),
    CASE(wrong_tag),
    CASE(wrong_communicator),
    CASE(wrong_destination),
    CASE(one_receive_too_many),
    CASE(wait_cycle),
    CASE(polling_cycle),
    CASE(never_started),
    CASE(skipped_barrier),
    CASE(unmatched_collective),
    CASE(different_collectives),
    CASE(different_roots),
    CASE(different_sizes),
    CASE(crossed_collectives),
    CASE(skipped_fence),
    CASE(held_lock),
    CASE(epoch_never_started),
    CASE(busy),
    CASE(busy_thread),
    CASE(infinite_exchange),
    CASE(bad_index),
    CASE(bad_buffer),
    CASE(assertion),
    CASE(killed),
    CASE(mpi_abort),
    CASE(early_exit),
    CASE(no_finalize),
    CASE(truncation),
    CASE(invalid_rank),
    CASE(invalid_operation),
    CASE(printing_peer),
    CASE(handled_error),
    CASE(slow_but_correct),
};

int main(int argc, char **argv)
{
    int level;

    MPI_Init_thread(&argc, &argv,
                    strstr(argv[1], "thread") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    /* Connect all ranks first: under load, connection setup is slow enough to resemble a hang. */
    MPI_Alltoall(data, 1, MPI_INT, result, 1, MPI_INT, WORLD);
    puts("started");
    fflush(stdout);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (strcmp(argv[1], cases[i].name) == 0)
            cases[i].run();
    MPI_Finalize();
    return 0;
}
