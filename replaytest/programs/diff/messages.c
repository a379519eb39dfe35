/* Sends known values by each kind of call, on two ranks. The argument is a number of extra
 * messages. */
#include <complex.h>
#include <mpi.h>
#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>

enum { LARGE_COUNT = 50000 };

struct particle {
    char label;
    double mass;
    short charge;
};

static void *receive_in_thread(void *value)
{
    MPI_Recv(value, 1, MPI_INT, 0, 9, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

int main(int argc, char **argv)
{
    static int large[LARGE_COUNT];
    int rank, provided, cell = 0, late = 0;
    MPI_Datatype column_type, particle_type;
    MPI_Request request;
    MPI_Win window;
    pthread_t thread;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Type_vector(3, 1, 2, MPI_DOUBLE, &column_type);
    MPI_Type_commit(&column_type);
    MPI_Type_create_struct(3, (int[]){1, 1, 1},
                           (MPI_Aint[]){offsetof(struct particle, label),
                                        offsetof(struct particle, mass),
                                        offsetof(struct particle, charge)},
                           (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE, MPI_SHORT}, &particle_type);
    MPI_Type_commit(&particle_type);

    double grid[3][2] = {{0.1, -1}, {0.2, -1}, {1.0 / 3, -1}}, received[8];
    struct particle particle = {'p', 2.5, -3};
    float complex phase = 1.5f - 2 * I;

    for (int i = 0; i < LARGE_COUNT; i++)
        large[i] = rank ? 0 : i;
    if (rank == 0) {
        MPI_Send(grid, 1, column_type, 1, 1, MPI_COMM_WORLD);
        MPI_Send(&particle, 1, particle_type, 1, 2, MPI_COMM_WORLD);
        MPI_Send_init(large, LARGE_COUNT, MPI_INT, 1, 3, MPI_COMM_WORLD, &request);
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Request_free(&request);
    } else {
        MPI_Recv(received, 8, MPI_DOUBLE, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(&particle, 1, particle_type, 0, 2, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Recv(large, LARGE_COUNT, MPI_INT, 0, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Allreduce(MPI_IN_PLACE, &phase, 1, MPI_C_FLOAT_COMPLEX, MPI_SUM, MPI_COMM_WORLD);

    /* Rank 1's other calls overtake its thread's receive. */
    if (rank == 1)
        pthread_create(&thread, NULL, receive_in_thread, &late);
    for (int i = 0; i < atoi(argv[1]); i++) {
        int number = 2 * i + rank;

        MPI_Sendrecv_replace(&number, 1, MPI_INT, !rank, 4, !rank, 4, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE);
    }
    if (rank == 0)
        MPI_Send(&(int){99}, 1, MPI_INT, 1, 9, MPI_COMM_WORLD);
    else
        pthread_join(thread, NULL);

    int own = 10 + rank, gathered[2];

    MPI_Igather(&own, 1, MPI_INT, gathered, 1, MPI_INT, 0, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_create(&own, sizeof own, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Get(&cell, 1, MPI_INT, !rank, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    MPI_Finalize();
}
