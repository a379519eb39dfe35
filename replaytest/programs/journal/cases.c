/* cases NAME [ARGUMENT]: correct programs, each exercising one property of the journal. */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

enum { THREAD_COUNT = 3, MESSAGE_COUNT = 40, SHARED_TAG = 99 };

static int rank, value;

/* The i-th message with a tag has i + 1 bytes. Then all threads use one tag. */
static void *exchange_messages(void *argument)
{
    int tag = *(int *)argument;
    char bytes[MESSAGE_COUNT] = "";
    MPI_Request request;

    for (int i = 0; i < MESSAGE_COUNT; i++) {
        if (rank == 0)
            MPI_Isend(bytes, i + 1, MPI_CHAR, 1, tag, WORLD, &request);
        else
            MPI_Irecv(bytes, MESSAGE_COUNT, MPI_CHAR, MPI_ANY_SOURCE, tag, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    if (rank == 0)
        MPI_Send(bytes, 1, MPI_CHAR, 1, SHARED_TAG, WORLD);
    else
        MPI_Recv(bytes, 1, MPI_CHAR, 0, SHARED_TAG, WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

static void run_threads(void)
{
    pthread_t thread_ids[THREAD_COUNT];
    int tags[THREAD_COUNT];

    for (int i = 0; i < THREAD_COUNT; i++) {
        tags[i] = i;
        pthread_create(&thread_ids[i], NULL, exchange_messages, &tags[i]);
    }
    for (int i = 0; i < THREAD_COUNT; i++)
        pthread_join(thread_ids[i], NULL);
}

/* The message that the freed receive matched is unknown, so the next match is ambiguous. */
static void free_wildcard_receive(void)
{
    static int freed_buffer;
    MPI_Request request;

    for (int i = 0; rank == 0 && i < 2; i++)
        MPI_Send(&value, 1, MPI_INT, 1, 0, WORLD);
    if (rank == 1) {
        MPI_Irecv(&freed_buffer, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request);
        MPI_Request_free(&request);
        MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
}

static void allow_overtaking(void)
{
    MPI_Info hints;
    MPI_Comm comm;

    MPI_Info_create(&hints);
    MPI_Info_set(hints, "mpi_assert_allow_overtaking", "true");
    MPI_Comm_dup_with_info(WORLD, hints, &comm);
    for (int i = 0; i < 3; i++)
        MPI_Sendrecv_replace(&value, 1, MPI_INT, 1 - rank, i / 2, 1 - rank, i / 2, comm,
                             MPI_STATUS_IGNORE);
}

static void poll_without_match(void)
{
    MPI_Request request;
    int flag;

    MPI_Irecv(&value, 1, MPI_INT, rank, 0, WORLD, &request);
    for (int i = 0; i < 1000; i++) {
        MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
        MPI_Iprobe(rank, 1, WORLD, &flag, MPI_STATUS_IGNORE);
    }
    MPI_Send(&rank, 1, MPI_INT, rank, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void send_repeatedly(long count)
{
    for (long i = 0; i < count; i++)
        MPI_Send(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    puts("done");
    fflush(stdout);
}

static void spawn_children(char *program)
{
    MPI_Comm inter, merged;
    int merged_rank, size;

    MPI_Comm_get_parent(&inter);
    int is_child = inter != MPI_COMM_NULL;
    if (!is_child)
        MPI_Comm_spawn(program, (char *[]){"spawn", NULL}, 2, MPI_INFO_NULL, 0, WORLD, &inter,
                       MPI_ERRCODES_IGNORE);
    for (int i = 0; !is_child && i < 2; i++)
        MPI_Send(&value, 1, MPI_INT, i, i, inter);
    if (is_child)
        MPI_Recv(&value, 1, MPI_INT, 0, MPI_ANY_TAG, inter, MPI_STATUS_IGNORE);
    MPI_Intercomm_merge(inter, is_child, &merged);
    MPI_Comm_rank(merged, &merged_rank);
    MPI_Comm_size(merged, &size);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, (merged_rank + 1) % size, 10 + merged_rank,
                         MPI_ANY_SOURCE, MPI_ANY_TAG, merged, MPI_STATUS_IGNORE);
    MPI_Comm_free(&merged);
    MPI_Comm_disconnect(&inter);
}

static void abort_with_named_communicator(const char *name);

int main(int argc, char **argv)
{
    const char *name = argv[1];
    int level;

    MPI_Init_thread(&argc, &argv, strcmp(name, "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE,
                    &level);
    MPI_Comm_rank(WORLD, &rank);
    if (strcmp(name, "threads") == 0)
        run_threads();
    if (strcmp(name, "freed_wildcard") == 0)
        free_wildcard_receive();
    if (strcmp(name, "overtaking") == 0)
        allow_overtaking();
    if (strcmp(name, "polls") == 0)
        poll_without_match();
    if (strcmp(name, "many") == 0 || strcmp(name, "killed") == 0)
        send_repeatedly(strtol(argv[2], NULL, 10));
    if (strcmp(name, "killed") == 0)
        raise(SIGKILL);
    if (strcmp(name, "spawn") == 0)
        spawn_children(argv[0]);
    if (strcmp(name, "names") == 0)
        abort_with_named_communicator(argv[2]);
    if (strcmp(name, "sleep") == 0)
        usleep(500000);
    MPI_Finalize();
    return 0;
}

#line 1 "a \"quoted\" <script>'.c"
static void abort_with_named_communicator(const char *name)
{
    MPI_Comm comm;

    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_name(comm, name);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, rank, 0, rank, 0, comm, MPI_STATUS_IGNORE);
    abort();
}
