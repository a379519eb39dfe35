/*
 * MPI errors for `rrmpi check`, on 3 ranks. A comment "SEVERITY: KIND" announces a finding on the
 * next line. With no argument, the program makes every error that it can survive. An argument
 * selects an error that ends the job, whose comment continues with "in ARGUMENT".
 */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, values[64], results[64], short_table[4];
static MPI_Comm communicators[16];
static int communicator_count;

/* A mismatched collective can leave messages behind, so each has its own communicator. */
static MPI_Comm duplicate_world(void)
{
    MPI_Comm_dup(WORLD, &communicators[communicator_count]);
    return communicators[communicator_count++];
}

static void send_ints(int count, int destination)
{
    MPI_Send(values, count, MPI_INT, destination, 0, WORLD);
}

static void receive_ints(int count, int source)
{
    MPI_Recv(results, count, MPI_INT, source, 0, WORLD, IGNORE);
}

static MPI_Datatype create_vector(int count, int stride)
{
    MPI_Datatype type;

    MPI_Type_vector(count, 1, stride, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

static MPI_Datatype create_pair(MPI_Datatype first, MPI_Datatype second)
{
    MPI_Datatype type;

    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){first, second},
                           &type);
    MPI_Type_commit(&type);
    return type;
}

static void pass_invalid_arguments(void)
{
    MPI_Datatype type;

    if (rank != 0)
        return;
    /* error: invalid_argument */
    MPI_Send(values, 1, MPI_INT, 3, 0, WORLD);
    /* error: invalid_argument */
    MPI_Recv(results, 1, MPI_INT, -77, 0, WORLD, IGNORE);
    /* error: invalid_argument */
    MPI_Send(values, 1, MPI_INT, 1, -5, WORLD);
    /* error: invalid_argument */
    MPI_Send(values, 1, MPI_INT, 1, MPI_ANY_TAG, WORLD);
    /* error: invalid_argument */
    MPI_Send(values, -1, MPI_INT, 1, 0, WORLD);
    /* error: invalid_argument */
    MPI_Send(NULL, 1, MPI_INT, 1, 0, WORLD);
    /* error: invalid_argument */
    MPI_Send(values, 1, MPI_DATATYPE_NULL, 1, 0, WORLD);
    /* error: invalid_argument */
    MPI_Barrier(MPI_COMM_NULL);
    /* error: invalid_argument */
    MPI_Bcast(values, 1, MPI_INT, 1, MPI_COMM_SELF);
    /* error: invalid_argument */
    MPI_Allreduce(values, results, 1, MPI_INT, MPI_OP_NULL, MPI_COMM_SELF);
    /* error: invalid_argument */
    MPI_Allreduce(values, results, 1, MPI_FLOAT, MPI_BXOR, MPI_COMM_SELF);
    /* error: invalid_argument */
    MPI_Type_contiguous(-2, MPI_INT, &type);
    MPI_Type_contiguous(2, MPI_INT, &type);
    /* error: invalid_argument */
    MPI_Send(values, 1, type, 1, 0, WORLD);
    MPI_Type_free(&type);
}

static void mismatch_messages(void)
{
    MPI_Datatype pair = rank ? create_pair(MPI_DOUBLE, MPI_INT) : create_pair(MPI_INT, MPI_DOUBLE);
    MPI_Datatype column = create_vector(4, 2);
    MPI_Request request;

    if (rank == 0) {
        for (int i = 0; i < 104; i++)
            send_ints(4, 1);
        MPI_Send(values, 2, pair, 1, 0, WORLD);
    } else if (rank == 1) {
        for (int i = 0; i < 100; i++)
            /* error: type_mismatch */
            MPI_Recv(results, 4, MPI_FLOAT, 0, 0, WORLD, IGNORE);
        /* warning: type_mismatch */
        MPI_Recv(results, 16, MPI_BYTE, 0, 0, WORLD, IGNORE);
        /* error: truncation */
        MPI_Recv(results, 3, MPI_INT, 0, 0, WORLD, IGNORE);
        /* error: truncation */
        MPI_Irecv(results, 2, MPI_INT, 0, 0, WORLD, &request);
        MPI_Wait(&request, IGNORE);
        MPI_Recv(results, 2, column, 0, 0, WORLD, IGNORE);
        /* error: type_mismatch */
        MPI_Recv(results, 2, pair, 0, 0, WORLD, IGNORE);
    }
    MPI_Type_free(&pair);
    MPI_Type_free(&column);
}

static void mismatch_collectives(void)
{
    int counts[] = {1, 1, 2}, displacements[] = {0, 1, 2}, repeated[] = {0, 1, 1};
    MPI_Datatype type = rank == 2 ? MPI_FLOAT : MPI_INT;
    MPI_Comm comm = duplicate_world();

    /* error: collective_mismatch */
    MPI_Allreduce(values, results, 1, MPI_INT, rank == 1 ? MPI_MAX : MPI_SUM, comm);
    /* error: type_mismatch */
    MPI_Bcast(values, 2, type, 0, comm);
    /* error: type_mismatch */
    MPI_Reduce(values, results, 2, type, MPI_SUM, 0, comm);
    /* error: collective_mismatch */
    MPI_Gatherv(values, 1, MPI_INT, results, counts, displacements, MPI_INT, 0, comm);
    counts[2] = 1;
    /* error: buffer_overlap */
    MPI_Gatherv(values, 1, MPI_INT, results, counts, repeated, MPI_INT, 0, comm);
    comm = duplicate_world();
    /* error: collective_mismatch */
    MPI_Bcast(values, 1, MPI_INT, rank == 2 ? 2 : 0, comm);
    comm = duplicate_world();
    if (rank == 0)
        /* error: missing_call */
        MPI_Bcast(values, 1, MPI_INT, 0, comm);
}

static void overlap_buffers(void)
{
    MPI_Datatype column = create_vector(4, 2), repeated = create_vector(2, 0);
    MPI_Request requests[2];

    if (rank == 0) {
        for (int i = 0; i < 7; i++)
            send_ints(2, 1);
    } else if (rank == 1) {
        MPI_Irecv(results, 4, MPI_INT, 0, 0, WORLD, &requests[0]);
        /* error: buffer_overlap */
        MPI_Irecv(results + 3, 4, MPI_INT, 0, 0, WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < 2; i++)
            /* warning: buffer_overlap */
            MPI_Irecv(results, 2, MPI_INT, 0, 0, WORLD, &requests[i]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        /* Interleaved columns are disjoint. */
        for (int i = 0; i < 2; i++)
            MPI_Irecv(results + i, 1, column, 0, 0, WORLD, &requests[i]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        /* error: buffer_overlap */
        MPI_Recv(results, 1, repeated, 0, 0, WORLD, IGNORE);
    } else {
        /* error: buffer_overlap */
        MPI_Sendrecv(values, 2, MPI_INT, 2, 0, values + 1, 2, MPI_INT, 2, 0, WORLD, IGNORE);
    }
    MPI_Type_free(&column);
    MPI_Type_free(&repeated);
}

static void receive_into(int *buffer, int count)
{
    /* error: buffer_overrun */
    MPI_Recv(buffer, count, MPI_INT, 0, 0, WORLD, IGNORE);
}

/* Each message is short, so that no memory is damaged. */
static void overrun_buffers(int length)
{
    int local[4], variable_length[length];
    int *small = malloc(10 * sizeof(int)), *large = malloc(100000 * sizeof(int));
    MPI_Datatype column = create_vector(6, 2);

    for (int i = 0; rank == 0 && i < 26; i++)
        send_ints(1, 1);
    if (rank == 1) {
        for (int i = 0; i < 20; i++)
            receive_into(small + 4, i == 11 ? 7 : 6);
        /* error: buffer_overrun */
        MPI_Recv(local, 5, MPI_INT, 0, 0, WORLD, IGNORE);
        /* error: buffer_overrun */
        MPI_Recv(variable_length, 200, MPI_INT, 0, 0, WORLD, IGNORE);
        /* error: buffer_overrun */
        MPI_Recv(short_table + 1, 4, MPI_INT, 0, 0, WORLD, IGNORE);
        /* error: buffer_overrun */
        MPI_Recv(large, 110000, MPI_INT, 0, 0, WORLD, IGNORE);
        /* error: buffer_overrun */
        MPI_Recv(small, 1, column, 0, 0, WORLD, IGNORE);
        MPI_Recv(small, 10, MPI_INT, 0, 0, WORLD, IGNORE);
    }
    MPI_Type_free(&column);
    free(small);
    free(large);
}

static void increment_value(int *value)
{
    ++*value;
}

static __attribute__((noinline)) void start_local_send(MPI_Request *request)
{
    int local[4] = {0};

    /* error: buffer_freed */
    MPI_Isend(local, 4, MPI_INT, 1, 0, WORLD, request);
}

static void change_pending_buffers(void)
{
    int *allocated = calloc(4, sizeof(int)), *large = calloc(2000, sizeof(int));
    MPI_Datatype column = create_vector(2, 2);
    MPI_Request request;

    if (rank == 0) {
        for (int i = 0; i < 4; i++) {
            /* error: buffer_modified */
            MPI_Isend(values, 4, MPI_INT, 1, 0, WORLD, &request);
            if (i == 2)
                increment_value(&values[3]);
            MPI_Wait(&request, IGNORE);
        }
        /* A gap of the datatype is not part of the buffer. */
        MPI_Isend(values, 1, column, 1, 0, WORLD, &request);
        increment_value(&values[1]);
        MPI_Wait(&request, IGNORE);
        /* error: buffer_freed */
        MPI_Isend(allocated, 4, MPI_INT, 1, 0, WORLD, &request);
        free(allocated);
        MPI_Wait(&request, IGNORE);
        /* error: buffer_freed */
        MPI_Isend(large + 100, 4, MPI_INT, 1, 0, WORLD, &request);
        free(large);
        MPI_Wait(&request, IGNORE);
        start_local_send(&request);
        MPI_Wait(&request, IGNORE);
    } else if (rank == 1) {
        for (int i = 0; i < 7; i++)
            receive_ints(4, 0);
        /* error: buffer_modified */
        MPI_Irecv(results, 4, MPI_INT, 0, 0, WORLD, &request);
        increment_value(&results[2]);
        MPI_Wait(&request, IGNORE);
    }
    MPI_Type_free(&column);
}

static void depend_on_buffering(void)
{
    MPI_Request request;

    /* error: potential_deadlock */
    MPI_Send(values, 1, MPI_INT, (rank + 1) % 3, 0, WORLD);
    receive_ints(1, (rank + 2) % 3);
    if (rank == 0) {
        /* error: potential_deadlock */
        MPI_Isend(values, 1, MPI_INT, 1, 0, WORLD, &request);
        MPI_Wait(&request, IGNORE);
    }
    MPI_Barrier(WORLD);
    if (rank == 1)
        receive_ints(1, 0);
    if (rank == 2)
        receive_ints(1, 0);
    /* error: potential_deadlock */
    MPI_Bcast(values, 1, MPI_INT, 0, WORLD);
    if (rank == 0)
        send_ints(1, 2);
}

static void race_messages(void)
{
    MPI_Request request;

    for (int i = 0; rank == 0 && i < 2; i++)
        /* warning: wildcard_race */
        MPI_Recv(results, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, IGNORE);
    if (rank != 0)
        send_ints(1, 0);
    /* The barriers leave each of these receives one possible sender. */
    for (int sender = 1; sender < 3; sender++) {
        MPI_Barrier(WORLD);
        if (rank == 0)
            MPI_Recv(results, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, IGNORE);
        else if (rank == sender)
            send_ints(1, 0);
    }
    if (rank == 1)
        MPI_Irecv(results, 1, MPI_INT, 0, 0, WORLD, &request);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Rsend(values, 1, MPI_INT, 1, 0, WORLD);
        /* error: early_ready_send */
        MPI_Rsend(values, 1, MPI_INT, 1, 0, WORLD);
    } else if (rank == 1) {
        MPI_Wait(&request, IGNORE);
        receive_ints(1, 0);
    }
}

static void add_nothing(void *input, void *output, int *count, MPI_Datatype *type)
{
}

static void omit_calls(void)
{
    MPI_Request request;
    MPI_Datatype type;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Op operation;

    if (rank == 0) {
        /* error: unmatched_send */
        MPI_Send(values, 1, MPI_INT, 1, 99, WORLD);
        /* error: missing_wait */
        MPI_Isend(values, 1, MPI_INT, 2, 0, WORLD, &request);
    } else if (rank == 2) {
        /* warning: missing_wait */
        MPI_Irecv(results, 1, MPI_INT, 0, 0, WORLD, &request);
        MPI_Request_free(&request);
    }
    /* warning: leak */
    MPI_Send_init(values, 1, MPI_INT, 0, 0, WORLD, &request);
    /* warning: leak */
    MPI_Type_contiguous(2, MPI_INT, &type);
    /* warning: leak */
    MPI_Comm_split(WORLD, rank, 0, &comm);
    /* warning: leak */
    MPI_Comm_group(WORLD, &group);
    /* warning: leak */
    MPI_Op_create(add_nothing, 1, &operation);
}

static void put_value(int displacement, MPI_Win window)
{
    MPI_Put(values, 1, MPI_INT, 0, displacement, 1, MPI_INT, window);
}

static void misuse_window(void)
{
    static int memory[64], origin;
    MPI_Win window;

    MPI_Win_create(memory, 8 * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    if (rank == 1) {
        /* error: epoch */
        MPI_Put(values, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
        /* error: epoch */
        MPI_Win_complete(window);
    }
    MPI_Win_fence(0, window);
    put_value(rank, window);
    MPI_Accumulate(values, 1, MPI_INT, 0, 3, 1, MPI_INT, MPI_SUM, window);
    /* error: window_conflict */
    MPI_Put(values, 1, MPI_INT, 0, 4, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    if (rank == 1) {
        put_value(2, window);
        /* error: window_conflict */
        MPI_Get(results, 1, MPI_INT, 0, 2, 1, MPI_INT, window);
        /* error: buffer_overlap */
        MPI_Get(results, 1, MPI_INT, 0, 3, 1, MPI_INT, window);
        /* error: type_mismatch */
        MPI_Put(values, 1, MPI_INT, 0, 4, 1, MPI_FLOAT, window);
        /* error: buffer_overrun */
        MPI_Put(values, 2, MPI_INT, 0, 7, 2, MPI_INT, window);
        /* error: buffer_modified */
        MPI_Put(&origin, 1, MPI_INT, 0, 5, 1, MPI_INT, window);
        increment_value(&origin);
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    put_value(0, window);
    for (int i = 0; i < 2; i++)
        /* warning: window_conflict */
        MPI_Put(values, 1, MPI_INT, 0, 1, 1, MPI_INT, window);
    MPI_Win_unlock(0, window);
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
    /* error: window_conflict */
    MPI_Put(values, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
    MPI_Win_unlock(0, window);
    MPI_Win_free(&window);
}

static __attribute__((noinline)) void expose_local_array(MPI_Win *window)
{
    int local[4] = {0};

    /* error: buffer_freed */
    MPI_Win_create(local, sizeof local, 1, MPI_INFO_NULL, WORLD, window);
}

static void misuse_window_memory(void)
{
    int *allocated = calloc(4, sizeof(int));
    MPI_Win window;

    /* error: buffer_overrun */
    MPI_Win_create(short_table, 5 * sizeof(int), 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_free(&window);
    expose_local_array(&window);
    MPI_Win_free(&window);
    /* error: buffer_freed */
    MPI_Win_create(allocated, 4 * sizeof(int), 1, MPI_INFO_NULL, WORLD, &window);
    free(allocated);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    allocated = calloc(4, sizeof(int));
    /* warning: buffer_freed */
    MPI_Win_create(allocated, 4 * sizeof(int), 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    free(allocated);
    MPI_Win_free(&window);
}

static void end_job(const char *error)
{
    MPI_Request request;
    MPI_Datatype type;
    MPI_Win window;

    if (strcmp(error, "deadlock") == 0) {
        /* error: deadlock in deadlock */
        MPI_Irecv(results, 1, MPI_INT, (rank + 1) % 3, 0, WORLD, &request);
        MPI_Wait(&request, IGNORE);
    } else if (strcmp(error, "truncation") == 0 && rank == 0) {
        send_ints(2, 1);
    } else if (strcmp(error, "truncation") == 0 && rank == 1) {
        /* error: truncation in truncation */
        MPI_Recv(results, 1, MPI_INT, 0, 0, WORLD, IGNORE);
    } else if (strcmp(error, "null_request") == 0 && rank == 0) {
        /* error: failed_call in null_request */
        MPI_Irecv(results, 1, MPI_INT, 1, 0, WORLD, NULL);
    } else if (strcmp(error, "null_flag") == 0 && rank == 0) {
        MPI_Irecv(results, 1, MPI_INT, 1, 0, WORLD, &request);
        /* error: failed_call in null_flag */
        MPI_Test(&request, NULL, IGNORE);
    } else if (strcmp(error, "null_type") == 0 && rank == 0) {
        /* error: failed_call in null_type */
        MPI_Type_contiguous(2, MPI_DATATYPE_NULL, &type);
    } else if (strcmp(error, "negative_count") == 0 && rank == 0) {
        /* error: invalid_argument in negative_count */
        MPI_Type_contiguous(-2, MPI_INT, &type);
    } else if (strcmp(error, "null_communicator") == 0 && rank == 0) {
        /* error: failed_call in null_communicator */
        MPI_Comm_size(MPI_COMM_NULL, results);
    } else if (strcmp(error, "open_epoch") == 0) {
        MPI_Win_create(results, sizeof results, 1, MPI_INFO_NULL, WORLD, &window);
        if (rank == 1)
            /* error: epoch in open_epoch */
            MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
        MPI_Win_free(&window);
        exit(EXIT_FAILURE); /* Open MPI reports no error, and the job must still fail */
    }
    MPI_Barrier(WORLD);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "before_init") == 0)
        /* error: failed_call in before_init */
        MPI_Barrier(WORLD);
    /* error: missing_call in no_finalize */
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    if (argc > 1) {
        end_job(argv[1]);
        return 0;
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    misuse_window();
    misuse_window_memory();
    pass_invalid_arguments();
    mismatch_messages();
    overlap_buffers();
    overrun_buffers(4);
    change_pending_buffers();
    race_messages();
    depend_on_buffering();
    mismatch_collectives();
    omit_calls();
    MPI_Barrier(WORLD);
    while (communicator_count)
        MPI_Comm_free(&communicators[--communicator_count]);
    MPI_Finalize();
}
