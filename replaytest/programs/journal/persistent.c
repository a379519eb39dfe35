/*
 * Partitioned transfers, persistent collectives and post/start/complete/wait, on 3 ranks. With no
 * argument the program is correct. An argument selects a hang, or "errors" for `rrmpi check`, whose
 * findings are announced as in check/corpus.c.
 */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

enum { ROUND_COUNT = 2, PARTITION_COUNT = 2, PARTITION_SIZE = 4 };

static int rank;
static int sent[PARTITION_COUNT * PARTITION_SIZE], received[PARTITION_COUNT * PARTITION_SIZE];
static int broadcast, contribution, maximum, gathered[3], cells[4], origin;

static MPI_Request prepare_partitions(void)
{
    MPI_Request request;

    if (rank == 1)
        MPI_Psend_init(sent, PARTITION_COUNT, PARTITION_SIZE, MPI_INT, 0, 5, WORLD, MPI_INFO_NULL,
                       &request);
    else
        MPI_Precv_init(received, PARTITION_COUNT, PARTITION_SIZE, MPI_INT, 1, 5, WORLD,
                       MPI_INFO_NULL, &request);
    return request;
}

static void transfer_partitions(void)
{
    MPI_Request request = prepare_partitions();

    for (int round = 0; round < ROUND_COUNT; round++) {
        MPI_Start(&request);
        if (rank == 1) {
            sent[1] = 10 + round; /* the first partition */
            MPI_Pready(0, request);
            sent[6] = 20 + round; /* the second partition */
            MPI_Pready_range(1, 1, request);
        }
        for (int has_arrived = rank; !has_arrived;)
            MPI_Parrived(request, 0, &has_arrived);
        MPI_Wait(&request, IGNORE);
    }
    MPI_Request_free(&request);
}

static void repeat_collectives(void)
{
    MPI_Request requests[3];

    MPI_Bcast_init(&broadcast, 1, MPI_INT, 2, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Allreduce_init(&contribution, &maximum, 1, MPI_INT, MPI_MAX, WORLD, MPI_INFO_NULL,
                       &requests[1]);
    MPI_Gatherv_init(&contribution, 1, MPI_INT, gathered, (const int[]){1, 1, 1},
                     (const int[]){2, 0, 1}, MPI_INT, 0, WORLD, MPI_INFO_NULL, &requests[2]);
    for (int round = 0; round < ROUND_COUNT; round++) {
        if (rank == 2)
            broadcast = 30 + round;              /* the broadcast value */
        contribution = (rank == 1) * 40 + round; /* the contribution */
        MPI_Startall(3, requests);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    }
    for (int i = 0; i < 3; i++)
        MPI_Request_free(&requests[i]);
}

static MPI_Group create_group(int count, const int *ranks)
{
    MPI_Group world, group;

    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, count, ranks, &group);
    MPI_Group_free(&world);
    return group;
}

/* Ranks 1 and 2 put into the same cell, each in its own exposure epoch of rank 0. */
static void put_in_epochs(MPI_Win window)
{
    for (int writer = 1; writer <= 2; writer++) {
        MPI_Group group = create_group(1, (const int[]){rank ? 0 : writer});

        if (rank == 0) {
            MPI_Win_post(group, 0, window);
            for (int is_complete = 0; writer == 1 && !is_complete;)
                MPI_Win_test(window, &is_complete);
            if (writer == 2)
                MPI_Win_wait(window);
        } else if (rank == writer) {
            origin = 50 + rank; /* the put value */
            MPI_Win_start(group, 0, window);
            MPI_Put(&origin, 1, MPI_INT, 0, 3, 1, MPI_INT, window);
            MPI_Win_complete(window);
        }
        MPI_Group_free(&group);
    }
}

static void make_errors(MPI_Win window)
{
    MPI_Group group = create_group(rank ? 1 : 2, rank ? (const int[]){0} : (const int[]){1, 2});
    MPI_Request request;

    if (rank == 0) {
        MPI_Win_post(group, 0, window);
        MPI_Win_wait(window);
    } else {
        MPI_Win_start(group, 0, window);
        /* error: window_conflict */
        MPI_Put(&origin, 1, MPI_INT, 0, 3, 1, MPI_INT, window);
        MPI_Win_complete(window);
    }
    MPI_Group_free(&group);

    if (rank == 0)
        MPI_Precv_init(received, 1, 4, MPI_FLOAT, 1, 5, WORLD, MPI_INFO_NULL, &request);
    else if (rank == 1)
        MPI_Psend_init(&sent[6], 1, 4, MPI_INT, 0, 5, WORLD, MPI_INFO_NULL, &request);
    if (rank == 0)
        /* error: type_mismatch */
        MPI_Start(&request);
    if (rank == 1) {
        /* error: buffer_overrun */
        MPI_Start(&request);
        MPI_Pready(0, request);
    }
    if (rank < 2) {
        MPI_Wait(&request, IGNORE);
        MPI_Request_free(&request);
    }

    /* error: collective_mismatch */
    MPI_Allreduce_init(sent, received, 1, MPI_INT, rank ? MPI_SUM : MPI_MAX, WORLD, MPI_INFO_NULL,
                       &request);
    /* error: buffer_modified */
    MPI_Start(&request);
    sent[0]++;
    MPI_Wait(&request, IGNORE);
    MPI_Request_free(&request);

    /* error: missing_call */
    MPI_Bcast_init(&broadcast, 1, MPI_INT, 0, WORLD, MPI_INFO_NULL, &request);
    if (rank == 0) {
        MPI_Start(&request);
        MPI_Wait(&request, IGNORE);
    }
    MPI_Request_free(&request);
}

static void receive_nothing(int source)
{
    MPI_Recv(received, 1, MPI_INT, source, 99, WORLD, IGNORE);
}

static void block_ranks(const char *hang, MPI_Win window)
{
    MPI_Request request;

    puts("started");
    fflush(stdout);
    if (strcmp(hang, "unready_partition") == 0 && rank < 2) {
        request = prepare_partitions();
        MPI_Start(&request);
        if (rank == 1) {
            MPI_Pready(0, request);
            receive_nothing(0);
        }
        MPI_Wait(&request, IGNORE);
    } else if (strcmp(hang, "skipped_start") == 0) {
        MPI_Barrier_init(WORLD, MPI_INFO_NULL, &request);
        for (int round = 0; round < ROUND_COUNT; round++) {
            if (round && rank == 2)
                receive_nothing(MPI_ANY_SOURCE);
            MPI_Start(&request);
            MPI_Wait(&request, IGNORE);
        }
    } else if (strcmp(hang, "missing_post") == 0 && rank == 1) {
        MPI_Win_start(create_group(1, (const int[]){2}), 0, window);
        MPI_Put(&origin, 1, MPI_INT, 2, 0, 1, MPI_INT, window);
        MPI_Win_complete(window);
    } else if (strcmp(hang, "missing_post") == 0) {
        receive_nothing(1);
    } else if (strcmp(hang, "idle_origin") == 0 && rank == 0) {
        MPI_Win_post(create_group(2, (const int[]){1, 2}), 0, window);
        MPI_Win_wait(window);
    } else if (strcmp(hang, "idle_origin") == 0) {
        MPI_Win_start(create_group(1, (const int[]){0}), 0, window);
        if (rank == 2)
            pause();
        MPI_Win_complete(window);
    }
}

int main(int argc, char **argv)
{
    MPI_Win window;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Win_create(cells, sizeof cells, sizeof *cells, MPI_INFO_NULL, WORLD, &window);
    if (rank < 2)
        transfer_partitions();
    repeat_collectives();
    put_in_epochs(window);
    if (argc > 1 && strcmp(argv[1], "errors") == 0)
        make_errors(window);
    else if (argc > 1)
        block_ranks(argv[1], window);
    MPI_Win_free(&window);
    MPI_Finalize();
}
