/* Uses each MPI feature that stock MPICH carries over shared memory, and checks the results.
 * Prints one line for each rank. With the argument "session" it uses no MPI_COMM_WORLD. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPECT(condition) check_condition(condition, #condition)

/* Above the eager limits; and more calls than MPICH makes before it tries shared memory. */
enum { LARGE = 20000, COLLECTIVE_CALLS = 8 };

static MPI_Comm comm;
static int rank, size, left, right;

static void check_condition(int is_true, const char *condition)
{
    if (!is_true) {
        fprintf(stderr, "rank %d: wrong result: %s\n", rank, condition);
        MPI_Abort(comm, 1);
    }
}

static void check_messages(void)
{
    static int out[LARGE], in[LARGE];

    for (int i = 0; i < LARGE; i++)
        out[i] = rank + i;
    MPI_Sendrecv(out, LARGE, MPI_INT, right, 0, in, LARGE, MPI_INT, left, 0, comm,
                 MPI_STATUS_IGNORE);
    for (int i = 0; i < LARGE; i++)
        EXPECT(in[i] == left + i);
    MPI_Sendrecv(out, 1, MPI_INT, rank, 2, in, 1, MPI_INT, rank, 2, comm, MPI_STATUS_IGNORE);
    EXPECT(in[0] == rank);
}

/* Tests MPI_ANY_SOURCE with a message that has arrived, one sent later, and none. */
static void check_wildcards(void)
{
    MPI_Request request;
    MPI_Status status;
    int value, cancelled;

    MPI_Isend(&rank, 1, MPI_INT, right, 3, comm, &request);
    MPI_Probe(left, 3, comm, MPI_STATUS_IGNORE);
    MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 3, comm, &status);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(value == left && status.MPI_SOURCE == left);

    MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 4, comm, &request);
    MPI_Barrier(comm);
    MPI_Send(&rank, 1, MPI_INT, left, 4, comm);
    MPI_Wait(&request, &status);
    EXPECT(value == right && status.MPI_SOURCE == right);

    MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 5, comm, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    EXPECT(cancelled);
}

static void check_collectives(void)
{
    for (int call = 0; call < COLLECTIVE_CALLS; call++) {
        int value = rank == 0 ? call : -1, sum;
        MPI_Bcast(&value, 1, MPI_INT, 0, comm);
        MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, comm);
        EXPECT(sum == call * size);
    }
}

static void check_window(void)
{
    int *cells, one = 1;
    MPI_Win win;

    /* A whole page, for which MPICH 4 tries its symmetric heap. */
    MPI_Win_allocate(sysconf(_SC_PAGESIZE), sizeof(int), MPI_INFO_NULL, comm, &cells, &win);
    cells[0] = cells[1] = 0;
    MPI_Win_fence(0, win);
    MPI_Put(&rank, 1, MPI_INT, right, 0, 1, MPI_INT, win);
    MPI_Accumulate(&one, 1, MPI_INT, 0, 1, 1, MPI_INT, MPI_SUM, win);
    MPI_Win_fence(0, win);
    EXPECT(cells[0] == left);
    EXPECT(cells[1] == (rank == 0 ? size : 0));

    int fetched;
    MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win);
    MPI_Get(&fetched, 1, MPI_INT, right, 0, 1, MPI_INT, win);
    MPI_Win_unlock(right, win);
    EXPECT(fetched == rank);
    MPI_Win_free(&win);
}

static int get_node_size(void)
{
    MPI_Comm node;
    int count;

    MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &count);
    MPI_Comm_free(&node);
    return count;
}

static int count_shared_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512];
    int count = 0;

    EXPECT(maps != NULL);
    while (fgets(line, sizeof line, maps))
        count += strstr(line, " rw-s ") != NULL;
    fclose(maps);
    return count;
}

static void run_checks(void)
{
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
    check_messages();
    check_wildcards();
    check_collectives();
    check_window();
    int node_size = get_node_size();
    printf("rank %d: node=%d shared=%d process=%d\n", rank, node_size, count_shared_mappings(),
           (int)getpid());
}

/* The communicator holds the job's ranks in reverse order. */
static void run_in_session(void)
{
    MPI_Session session;
    MPI_Group world, reversed;

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
    MPI_Group_size(world, &size);
    MPI_Group_range_incl(world, 1, (int[][3]){{size - 1, 0, -1}}, &reversed);
    MPI_Comm_create_from_group(reversed, "traffic", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    run_checks();
    MPI_Comm_free(&comm);
    MPI_Group_free(&reversed);
    MPI_Group_free(&world);
    MPI_Session_finalize(&session);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "session") == 0) {
        run_in_session();
        return 0;
    }
    MPI_Init(&argc, &argv);
    comm = MPI_COMM_WORLD;
    run_checks();
    MPI_Finalize();
    return 0;
}
