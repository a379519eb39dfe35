/*
 * random SEED ROUNDS: all ranks generate the same message list from SEED, and each makes its own
 * calls. A payload holds its sender's rank and call number, and each receiver prints
 * "RANK CALL SENDER SENDERS_CALL". The call numbers are read from the shim's rrmpi_call.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { MESSAGES = 24, TAGS = 3, COMMS = 6, MAX_RANKS = 16 };
enum { PLAIN, PERSISTENT, SYNCHRONOUS, PROBED, MATCHED, MATCHED_LATER };

static const volatile uint32_t *last_call;
static uint64_t state;
static int rank, size;

/* For each communicator and world rank: its group, its rank there, and whether it is an intercomm.
 */
static struct comm {
    MPI_Comm handle;
    int group[MAX_RANKS], rank[MAX_RANKS], inter;
} comms[COMMS];

struct message {
    int source, destination, tag, comm, send_mode, receive_mode, length;
    int payload[4], receive_call;
};

static int get_random(int limit)
{
    state = state * 6364136223846793005 + 1442695040888963407;
    return (int)(state >> 33) % limit;
}

static void create_communicators(void)
{
    MPI_Request request;
    MPI_Comm unused;

    comms[0].handle = MPI_COMM_WORLD;
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[1].handle);
    /* Only odd ranks create `unused`, so the ranks' local ids of later communicators differ. */
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &comms[2].handle);
    if (rank % 2) {
        MPI_Comm_dup(comms[2].handle, &unused);
        MPI_Comm_free(&unused);
    }
    int last_rank = size - 1;
    MPI_Intercomm_create(comms[2].handle, 0, MPI_COMM_WORLD,
                         last_rank % 2 == rank % 2 ? last_rank - 1 : last_rank, 99,
                         &comms[3].handle);
    MPI_Intercomm_merge(comms[3].handle, rank % 2, &comms[4].handle);
    MPI_Comm_idup(comms[3].handle, &comms[5].handle, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    comms[3].inter = comms[5].inter = 1;
    for (int c = 0; c < COMMS; c++) {
        int local_rank, group = c == 2 || comms[c].inter ? rank % 2 : 0;

        MPI_Comm_rank(comms[c].handle, &local_rank);
        MPI_Allgather(&local_rank, 1, MPI_INT, comms[c].rank, 1, MPI_INT, MPI_COMM_WORLD);
        MPI_Allgather(&group, 1, MPI_INT, comms[c].group, 1, MPI_INT, MPI_COMM_WORLD);
    }
}

static struct message generate_message(void)
{
    for (;;) {
        struct message message = {0};

        message.source = get_random(size);
        message.destination = get_random(size);
        message.tag = get_random(TAGS);
        message.comm = get_random(COMMS);
        message.send_mode = get_random(SYNCHRONOUS + 1);
        message.receive_mode = get_random(MATCHED_LATER + 1);
        message.length = 2 + get_random(3);
        if ((comms[message.comm].group[message.source] !=
             comms[message.comm].group[message.destination]) == comms[message.comm].inter)
            return message;
    }
}

static void send_message(struct message *message, int *payload, MPI_Request *request)
{
    const struct comm *comm = &comms[message->comm];

    if (message->send_mode == PERSISTENT)
        MPI_Send_init(payload, message->length, MPI_INT, comm->rank[message->destination],
                      message->tag, comm->handle, request);
    payload[0] = rank;
    payload[1] = (int)*last_call + 1;
    if (message->send_mode == PERSISTENT)
        MPI_Start(request);
    else
        (message->send_mode == SYNCHRONOUS ? MPI_Issend : MPI_Isend)(
            payload, message->length, MPI_INT, comm->rank[message->destination], message->tag,
            comm->handle, request);
}

/* All receives of a round on one communicator have the same wildcards, so each gets a message. */
static void receive_message(struct message *message, int wildcards, MPI_Request *request)
{
    MPI_Comm comm = comms[message->comm].handle;
    int source = wildcards & 1 ? MPI_ANY_SOURCE : comms[message->comm].rank[message->source];
    int tag = wildcards & 2 ? MPI_ANY_TAG : message->tag, flag = 0;
    MPI_Message handle;
    MPI_Status status;

    *request = MPI_REQUEST_NULL;
    if (message->receive_mode == PERSISTENT) {
        MPI_Recv_init(message->payload, 4, MPI_INT, source, tag, comm, request);
        MPI_Start(request);
    } else if (message->receive_mode == SYNCHRONOUS) {
        MPI_Recv(message->payload, 4, MPI_INT, source, tag, comm, MPI_STATUS_IGNORE);
    } else if (message->receive_mode == PROBED) {
        while (!flag)
            MPI_Iprobe(source, tag, comm, &flag, &status);
        MPI_Recv(message->payload, 4, MPI_INT, status.MPI_SOURCE, status.MPI_TAG, comm, &status);
    } else if (message->receive_mode == MATCHED) {
        MPI_Mprobe(source, tag, comm, &handle, MPI_STATUS_IGNORE);
        MPI_Mrecv(message->payload, 4, MPI_INT, &handle, MPI_STATUS_IGNORE);
    } else if (message->receive_mode == MATCHED_LATER) {
        while (!flag)
            MPI_Improbe(source, tag, comm, &flag, &handle, MPI_STATUS_IGNORE);
        MPI_Imrecv(message->payload, 4, MPI_INT, &handle, request);
    } else {
        MPI_Irecv(message->payload, 4, MPI_INT, source, tag, comm, request);
    }
    message->receive_call = (int)*last_call;
}

static void complete_requests(int mode, int count, MPI_Request *requests)
{
    int indices[2 * MESSAGES], index = 0, flag = 0;

    while (mode == 0 && index != MPI_UNDEFINED)
        MPI_Waitany(count, requests, &index, MPI_STATUS_IGNORE);
    while (mode == 1 && index != MPI_UNDEFINED)
        MPI_Waitsome(count, requests, &index, indices, MPI_STATUSES_IGNORE);
    while (mode == 2 && index != MPI_UNDEFINED)
        MPI_Testsome(count, requests, &index, indices, MPI_STATUSES_IGNORE);
    while (mode == 3 && !flag)
        MPI_Testall(count, requests, &flag, MPI_STATUSES_IGNORE);
    for (int i = count - 1; mode == 4 && i >= 0; i--)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    if (mode == 5)
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; i++)
        if (requests[i] != MPI_REQUEST_NULL)
            MPI_Request_free(&requests[i]);
}

static void print_payload(int call, const int *payload)
{
    printf("%d %d %d %d\n", rank, call, payload[0], payload[1]);
    fflush(stdout);
}

static void run_round(void)
{
    struct message plan[MESSAGES];
    MPI_Request requests[2 * MESSAGES], cancelled;
    int payloads[MESSAGES][4], wildcards[COMMS], count = 0, ring[2];

    /* Nothing has been sent yet, so this receive is cancelled and must not affect the matching
     * order. */
    MPI_Irecv(ring, 2, MPI_INT, get_random(size), get_random(TAGS), comms[1].handle, &cancelled);
    MPI_Cancel(&cancelled);
    MPI_Wait(&cancelled, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int c = 0; c < COMMS; c++)
        wildcards[c] = get_random(4);
    for (int i = 0; i < MESSAGES; i++) {
        plan[i] = generate_message();
        if (plan[i].source == rank)
            send_message(&plan[i], payloads[i], &requests[count++]);
    }
    for (int i = 0, step = get_random(2) ? 5 : 7; i < MESSAGES; i++) {
        struct message *message = &plan[i * step % MESSAGES];

        if (message->destination == rank)
            receive_message(message, wildcards[message->comm], &requests[count++]);
    }
    complete_requests(get_random(6), count, requests);
    for (int i = 0; i < MESSAGES; i++)
        if (plan[i].destination == rank)
            print_payload(plan[i].receive_call, plan[i].payload);
    MPI_Barrier(MPI_COMM_WORLD);
    ring[0] = rank;
    ring[1] = (int)*last_call + 1;
    MPI_Sendrecv_replace(ring, 2, MPI_INT, (rank + 1) % size, 0, (rank + size - 1) % size,
                         MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    print_payload((int)*last_call, ring);
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    last_call = dlsym(RTLD_DEFAULT, "rrmpi_call");
    state = strtoull(argv[1], NULL, 10);
    create_communicators();
    for (long round = strtol(argv[2], NULL, 10); round > 0; round--)
        run_round();
    MPI_Finalize();
    return 0;
}
