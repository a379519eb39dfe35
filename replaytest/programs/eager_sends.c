/*
 * Prints which standard-mode sends from rank 0 complete before rank 1 has posted their receive.
 * Those are ranks of a communicator that reverses the first two of MPI_COMM_WORLD.
 */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_SIZE = 128 << 10, BURST_LENGTH = 200, DATA_TAG = 1, CONTROL_TAG, POLL_COUNT = 50 };

static char send_buffer[MAX_SIZE], receive_buffer[MAX_SIZE];
static int rank, peer;
static MPI_Comm pair;

static int poll_request(MPI_Request *request)
{
    int is_complete = 0;

    for (int i = 0; i < POLL_COUNT && !is_complete; i++)
        MPI_Test(request, &is_complete, MPI_STATUS_IGNORE);
    return is_complete;
}

/* Returns the peer's `value`. */
static int exchange_value(int value)
{
    MPI_Sendrecv_replace(&value, 1, MPI_INT, peer, CONTROL_TAG, peer, CONTROL_TAG, pair,
                         MPI_STATUS_IGNORE);
    return value;
}

static void receive_data(int source)
{
    MPI_Recv(receive_buffer, MAX_SIZE, MPI_BYTE, source, DATA_TAG, pair, MPI_STATUS_IGNORE);
}

/* Never returns if the first send blocks until rank 1 calls MPI. */
static void send_first_message(const char *fifo)
{
    if (rank == 0)
        MPI_Send(send_buffer, 200, MPI_BYTE, peer, DATA_TAG, MPI_COMM_WORLD);
    close(open(fifo, rank ? O_RDONLY : O_WRONLY));
    if (rank == 1)
        MPI_Recv(receive_buffer, MAX_SIZE, MPI_BYTE, peer, DATA_TAG, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

/* Never returns if only a few messages can be unexpected. */
static void send_burst(void)
{
    for (int i = 0; i < BURST_LENGTH; i++)
        MPI_Send(send_buffer, 500, MPI_BYTE, peer, DATA_TAG, pair);
    MPI_Barrier(pair);
    for (int i = 0; i < BURST_LENGTH; i++)
        receive_data(peer);
}

static int is_eager_to_peer(int size)
{
    MPI_Request request = MPI_REQUEST_NULL;

    if (rank == 0)
        MPI_Isend(send_buffer, size, MPI_BYTE, peer, DATA_TAG, pair, &request);
    for (int i = 0; i < 3; i++)
        exchange_value(0);
    int is_complete = poll_request(&request);

    is_complete &= exchange_value(is_complete);
    if (rank == 1)
        receive_data(peer);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return is_complete;
}

static int is_eager_to_self(int size)
{
    MPI_Request request;

    MPI_Isend(send_buffer, size, MPI_BYTE, rank, DATA_TAG, pair, &request);
    int is_complete = poll_request(&request);

    receive_data(rank);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return is_complete;
}

static void print_limit(const char *name, int (*is_eager)(int size))
{
    int low = 0, high = MAX_SIZE;

    while (high - low > 1) {
        int middle = (low + high) / 2;

        *(is_eager(middle) ? &low : &high) = middle;
    }
    if (rank == 0)
        printf("%s %d\n", name, low);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    peer = 1 - rank;
    if (rank < 2)
        send_first_message(argv[1]);
    MPI_Comm_split(MPI_COMM_WORLD, rank < 2 ? 0 : MPI_UNDEFINED, -rank, &pair);
    if (pair == MPI_COMM_NULL)
        return MPI_Finalize();
    MPI_Comm_rank(pair, &rank);
    peer = 1 - rank;
    send_burst();
    print_limit("peer", is_eager_to_peer);
    print_limit("self", is_eager_to_self);
    MPI_Finalize();
}
