/* Tests the MPI features named in argv. Each test checks its results and returns a value to print.
 */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define CHECK(condition) ((condition) ? (void)0 : report_failure(#condition, __LINE__))

enum { MAX_RANKS = 16, LARGE_COUNT = 100000, THREAD_COUNT = 3, ROUNDS = 20 };

static int rank, size, left, right;

static void report_failure(const char *condition, int line)
{
    fprintf(stderr, "rank %d, line %d: check failed: %s\n", rank, line, condition);
    MPI_Abort(WORLD, 1);
}

static long test_nonblocking(void)
{
    static int out[LARGE_COUNT], in[LARGE_COUNT];
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Message message;
    long polls = 0;

    for (int i = 0; i < LARGE_COUNT; i++)
        out[i] = rank + i;
    MPI_Irecv(in, LARGE_COUNT, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &requests[0]);
    MPI_Isend(out, LARGE_COUNT, MPI_INT, right, 1, WORLD, &requests[1]);
    for (int done = 0; !done; polls++)
        MPI_Testall(2, requests, &done, statuses);
    CHECK(statuses[0].MPI_SOURCE == left && in[LARGE_COUNT - 1] == left + LARGE_COUNT - 1);
    MPI_Issend(out, 1, MPI_INT, left, 2, WORLD, &requests[0]);
    for (int found = 0; !found; polls++)
        MPI_Improbe(MPI_ANY_SOURCE, 2, WORLD, &found, &message, statuses);
    MPI_Mrecv(in, 1, MPI_INT, &message, statuses);
    MPI_Wait(requests, statuses);
    CHECK(*in == right);
    return polls;
}

/* Cancels a wildcard receive of a message that has already arrived, so the cancel can fail. */
static long test_wildcards(void)
{
    MPI_Request requests[2];
    MPI_Status status;
    int in = -1, cancelled;

    MPI_Isend(&rank, 1, MPI_INT, right, 3, WORLD, &requests[0]);
    MPI_Probe(MPI_ANY_SOURCE, 3, WORLD, &status);
    MPI_Irecv(&in, 1, MPI_INT, MPI_ANY_SOURCE, 3, WORLD, &requests[1]);
    MPI_Cancel(&requests[1]);
    MPI_Wait(&requests[1], &status);
    MPI_Test_cancelled(&status, &cancelled);
    if (cancelled)
        MPI_Recv(&in, 1, MPI_INT, MPI_ANY_SOURCE, 3, WORLD, &status);
    MPI_Wait(requests, &status);
    CHECK(in == left);
    return in;
}

static long test_persistent(void)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int out, in;

    MPI_Recv_init(&in, 1, MPI_INT, left, 4, WORLD, &requests[0]);
    MPI_Send_init(&out, 1, MPI_INT, right, 4, WORLD, &requests[1]);
    for (int round = 0; round < ROUNDS; round++) {
        out = rank * round;
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, statuses);
        CHECK(in == left * round);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    return in;
}

static long test_collectives(void)
{
    static double values[LARGE_COUNT];
    int all[MAX_RANKS], swapped[MAX_RANKS], sum;
    MPI_Request request;
    MPI_Comm half;

    values[LARGE_COUNT - 1] = rank;
    MPI_Allreduce(MPI_IN_PLACE, values, LARGE_COUNT, MPI_DOUBLE, MPI_MAX, WORLD);
    MPI_Bcast(values, LARGE_COUNT, MPI_DOUBLE, 1, WORLD);
    CHECK(values[LARGE_COUNT - 1] == size - 1);
    MPI_Allgather(&rank, 1, MPI_INT, all, 1, MPI_INT, WORLD);
    MPI_Ialltoall(all, 1, MPI_INT, swapped, 1, MPI_INT, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(swapped[left] == rank);
    MPI_Scan(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(sum == rank * (rank + 1) / 2);
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_MIN, half);
    MPI_Comm_free(&half);
    CHECK(sum == rank % 2);
    return sum;
}

static long test_types(void)
{
    static int out[2 * LARGE_COUNT], in[2 * LARGE_COUNT];
    MPI_Datatype strided;

    MPI_Type_vector(LARGE_COUNT / 10, 10, 20, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    out[20] = out[10] = rank + 1;
    MPI_Sendrecv(out, 1, strided, right, 5, in, 1, strided, left, 5, WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&strided);
    CHECK(in[20] == left + 1 && in[10] == 0);
    return in[20];
}

/* Runs fence, lock and post-start epochs on two ints, at `right_offset` in the right neighbor's
 * window and at `root_offset` in rank 0's. */
static long use_window(MPI_Win window, int *cells, MPI_Aint right_offset, MPI_Aint root_offset)
{
    MPI_Group world, origin, target;
    int one = 1, fetched, result;

    cells[0] = cells[1] = 0;
    MPI_Win_fence(0, window);
    MPI_Put(&rank, 1, MPI_INT, right, right_offset, 1, MPI_INT, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    CHECK(cells[0] == left);

    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Fetch_and_op(&one, &fetched, MPI_INT, 0, root_offset + (MPI_Aint)sizeof(int), MPI_SUM,
                     window);
    MPI_Win_unlock(0, window);
    MPI_Allreduce(&fetched, &result, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(result == size * (size - 1) / 2);

    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, &left, &origin);
    MPI_Group_incl(world, 1, &right, &target);
    MPI_Win_post(origin, 0, window);
    MPI_Win_start(target, 0, window);
    MPI_Get(&result, 1, MPI_INT, right, right_offset, 1, MPI_INT, window);
    MPI_Win_complete(window);
    MPI_Win_wait(window);
    CHECK(result == rank);
    MPI_Win_free(&window);
    return fetched;
}

static long test_windows(void)
{
    int cells[2], *allocated;
    MPI_Win window;

    MPI_Win_create(cells, sizeof cells, 1, MPI_INFO_NULL, WORLD, &window);
    long fetched = use_window(window, cells, 0, 0);
    MPI_Win_allocate(sizeof cells, 1, MPI_INFO_NULL, WORLD, &allocated, &window);
    return 100 * fetched + use_window(window, allocated, 0, 0);
}

static long test_dynamic_windows(void)
{
    static int cells[2];
    MPI_Aint local, all[MAX_RANKS];
    MPI_Win window;

    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
    MPI_Win_attach(window, cells, sizeof cells);
    MPI_Get_address(cells, &local);
    MPI_Allgather(&local, 1, MPI_AINT, all, 1, MPI_AINT, WORLD);
    return use_window(window, cells, all[right], all[0]);
}

static long test_shared_windows(void)
{
    int node_size, node_rank, unit, *local, *root_offset;
    MPI_Aint bytes;
    MPI_Comm node;
    MPI_Win window;

    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &node_size);
    MPI_Comm_rank(node, &node_rank);
    CHECK(node_size == 1 || !getenv("RUNNING_UNDER_RR"));
    MPI_Win_allocate_shared(sizeof *local, sizeof *local, MPI_INFO_NULL, node, &local, &window);
    MPI_Win_fence(0, window);
    *local = 40 + node_rank;
    MPI_Win_fence(0, window);
    MPI_Win_shared_query(window, 0, &bytes, &unit, &root_offset);
    CHECK(*root_offset == 40 && bytes >= (MPI_Aint)sizeof *local);
    MPI_Win_free(&window);
    MPI_Comm_free(&node);
    return node_size;
}

static long test_io(void)
{
    int all[2 * MAX_RANKS];
    MPI_File file;

    CHECK(MPI_File_open(WORLD, "features.data",
                        MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                        &file) == MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_File_write_shared(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(WORLD);
    MPI_File_sync(file);
    MPI_File_read_at_all(file, 0, all, 2 * size, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    long order = 0, rank_mask = 0;
    for (int i = 0; i < size; i++) {
        CHECK(all[i] == i);
        order = 10 * order + all[size + i];
        rank_mask |= 1 << all[size + i];
    }
    CHECK(rank_mask == (1 << size) - 1);
    return order;
}

static void *exchange_messages(void *tag)
{
    for (int round = 0, in; round < ROUNDS; round++) {
        MPI_Sendrecv(&round, 1, MPI_INT, right, *(int *)tag, &in, 1, MPI_INT, left, *(int *)tag,
                     WORLD, MPI_STATUS_IGNORE);
        CHECK(in == round);
    }
    return NULL;
}

static long test_threads(void)
{
    pthread_t thread_ids[THREAD_COUNT];
    int tags[THREAD_COUNT];

    for (int i = 0; i < THREAD_COUNT; i++) {
        tags[i] = 10 + i;
        pthread_create(&thread_ids[i], NULL, exchange_messages, &tags[i]);
    }
    for (int i = 0; i < THREAD_COUNT; i++)
        pthread_join(thread_ids[i], NULL);
    return THREAD_COUNT;
}

static long test_openmp(void)
{
    long order = 0;

#pragma omp parallel for num_threads(THREAD_COUNT) schedule(static, 1)
    for (int i = 0; i < THREAD_COUNT; i++) {
        exchange_messages(&(int){20 + i});
#pragma omp critical
        order = 10 * order + i + 1;
    }
    return order;
}

static int variable_count;

static long test_tools(void)
{
    CHECK(variable_count > 0);
    return variable_count;
}

/* Does not use MPI_Init, so it cannot be combined with other features. */
static int test_sessions(void)
{
#if MPI_VERSION >= 4 || defined(MPI_SESSION_NULL)
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    int sum;

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "features", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    printf("rank %d passed sessions: %d\n", rank, sum);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    return MPI_Session_finalize(&session) || sum != size * (size - 1) / 2;
#else
    return 1;
#endif
}

int main(int argc, char **argv)
{
#define FEATURE(name)                                                                              \
    {                                                                                              \
#name, test_##name                                                                         \
    }
    static const struct {
        const char *name;
        long (*run)(void);
    } features[] = {FEATURE(nonblocking),     FEATURE(wildcards),      FEATURE(persistent),
                    FEATURE(collectives),     FEATURE(types),          FEATURE(windows),
                    FEATURE(dynamic_windows), FEATURE(shared_windows), FEATURE(io),
                    FEATURE(threads),         FEATURE(openmp),         FEATURE(tools)};
    int level = MPI_THREAD_SINGLE, provided;

    if (strcmp(argv[1], "sessions") == 0)
        return test_sessions();
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "threads") == 0 || strcmp(argv[i], "openmp") == 0)
            level = MPI_THREAD_MULTIPLE;
        if (strcmp(argv[i], "tools") == 0) {
            MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
            MPI_T_cvar_get_num(&variable_count);
        }
    }
    MPI_Init_thread(&argc, &argv, level, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK(provided >= level && size <= MAX_RANKS);
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
    for (int i = 1; i < argc; i++) {
        size_t index = 0;

        while (strcmp(features[index].name, argv[i]) != 0)
            index++;
        printf("rank %d passed %s: %ld\n", rank, argv[i], features[index].run());
        MPI_Barrier(WORLD);
    }
    if (variable_count)
        MPI_T_finalize();
    return MPI_Finalize();
}
