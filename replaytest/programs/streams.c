/*
 * streams FIRST COUNT: for each seed, two ranks run one random script over an application socket,
 * and again over a socket that the transport treats as MPI's. Each rank prints both outcomes.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

int provider_listen(int fd, int backlog);
int provider_connect(int fd, const struct sockaddr *address, socklen_t length);

enum { MAX_CHUNK_SIZE = 1 << 19, UNLIMITED = 1 << 30 };

struct endpoint {
    int fd, epoll;
    unsigned seed;
    size_t offset, limit; /* the current and the final stream offset */
    const char *outcome;
};

static int rank;

static unsigned char get_expected_byte(size_t offset)
{
    return (unsigned char)(offset * 2654435761U >> 13);
}

/* Returns a size of at most `max_size`, with a log-uniform distribution. */
static size_t get_random_size(unsigned *seed, size_t max_size)
{
    size_t size = 1 + (size_t)rand_r(seed) % (1UL << rand_r(seed) % 23);

    return MIN(size, max_size);
}

static void wait_for_events(struct endpoint *endpoint, short events)
{
    struct epoll_event event = {.events = events};

    if (endpoint->epoll && rand_r(&endpoint->seed) % 2) {
        epoll_ctl(endpoint->epoll, EPOLL_CTL_MOD, endpoint->fd, &event);
        epoll_wait(endpoint->epoll, &event, 1, -1);
    } else {
        poll(&(struct pollfd){endpoint->fd, events, 0}, 1, -1);
    }
}

static ssize_t transfer_chunk(struct endpoint *endpoint, unsigned char *chunk, size_t size,
                              int sending)
{
    size_t split = (size_t)rand_r(&endpoint->seed) % size;
    struct iovec vectors[] = {{chunk, split}, {chunk + split, 0}, {chunk + split, size - split}};
    struct msghdr message = {.msg_iov = vectors, .msg_iovlen = 3};
    ssize_t peeked;

    switch (rand_r(&endpoint->seed) % 5) {
    case 0:
        return sending ? write(endpoint->fd, chunk, size) : read(endpoint->fd, chunk, size);
    case 1:
        return sending ? writev(endpoint->fd, vectors, 3) : readv(endpoint->fd, vectors, 3);
    case 2:
        return sending ? sendmsg(endpoint->fd, &message, 0)
                       : recvmsg(endpoint->fd, &message, MSG_WAITALL);
    case 3:
        return sending ? send(endpoint->fd, chunk, size, MSG_DONTWAIT)
                       : recv(endpoint->fd, chunk, size, MSG_DONTWAIT);
    default:
        if (sending)
            return send(endpoint->fd, chunk, size, MSG_NOSIGNAL);
        peeked = recv(endpoint->fd, chunk, size, MSG_PEEK);
        return peeked <= 0 ? peeked : recv(endpoint->fd, chunk, peeked, 0);
    }
}

static void transfer_stream(struct endpoint *endpoint, int sending)
{
    unsigned char *chunk = malloc(MAX_CHUNK_SIZE);
    bool has_waited = false;

    for (endpoint->outcome = "done";
         endpoint->offset < endpoint->limit && strcmp(endpoint->outcome, "done") == 0;) {
        size_t size = get_random_size(&endpoint->seed,
                                      MIN(MAX_CHUNK_SIZE, endpoint->limit - endpoint->offset));

        for (size_t i = 0; sending && i < size; i++)
            chunk[i] = get_expected_byte(endpoint->offset + i);
        ssize_t transferred = transfer_chunk(endpoint, chunk, size, sending);
        bool was_readable = has_waited && !sending;

        has_waited = transferred < 0 && errno == EAGAIN;
        if (has_waited && was_readable)
            endpoint->outcome = "readable with nothing to read";
        else if (has_waited)
            wait_for_events(endpoint, sending ? POLLOUT : POLLIN);
        else if (transferred < 0)
            endpoint->outcome = errno == EPIPE || errno == ECONNRESET ? "broken" : strerror(errno);
        else if (transferred == 0)
            endpoint->outcome = "ended";
        for (ssize_t i = 0; i < transferred; i++)
            if (chunk[i] != get_expected_byte(endpoint->offset++))
                endpoint->outcome = "corrupt";
    }
    free(chunk);
}

static void transfer_until(struct endpoint *endpoint, size_t limit, int sending)
{
    endpoint->limit = limit;
    transfer_stream(endpoint, sending);
}

static void *send_all(void *endpoint)
{
    transfer_stream(endpoint, 1);
    return NULL;
}

/* Rank 0 sends in each script, and rank 1 receives. */
static void test_close(struct endpoint *endpoint, size_t size)
{
    transfer_until(endpoint, rank ? UNLIMITED : size, !rank);
}

static void test_half_close(struct endpoint *endpoint, size_t size)
{
    test_close(endpoint, size);
    if (rank == 0)
        shutdown(endpoint->fd, SHUT_WR);
    transfer_until(endpoint, rank ? 2 * size : UNLIMITED, rank);
}

static void test_reader_close(struct endpoint *endpoint, size_t size)
{
    transfer_until(endpoint, rank ? size : UNLIMITED, !rank);
    endpoint->offset = rank ? endpoint->offset : 0;
}

static void test_full_buffer(struct endpoint *endpoint, size_t size)
{
    int is_full = 0;

    while (rank == 0 && !is_full && endpoint->offset < UNLIMITED) {
        unsigned char chunk[4096];

        for (size_t i = 0; i < sizeof chunk; i++)
            chunk[i] = get_expected_byte(endpoint->offset + i);
        ssize_t transferred = send(endpoint->fd, chunk, sizeof chunk, MSG_DONTWAIT);
        endpoint->offset += MAX(transferred, 0);
        is_full = transferred < 0 && errno == EAGAIN &&
                  !poll(&(struct pollfd){endpoint->fd, POLLOUT, 0}, 1, 20);
    }
    unsigned long buffered = endpoint->offset;
    MPI_Bcast(&buffered, 1, MPI_UNSIGNED_LONG, 0, MPI_COMM_WORLD);
    test_close(endpoint, buffered + size);
    endpoint->offset = buffered < UNLIMITED ? endpoint->offset - buffered : 0;
}

/* Blocks the writer long enough that it checks whether the reader has exited. */
static void test_slow_reader(struct endpoint *endpoint, size_t size)
{
    if (rank == 1)
        usleep(150000);
    transfer_until(endpoint, size + (8 << 20), !rank);
}

static void transfer_in_child(struct endpoint *endpoint, size_t limit, int is_killed)
{
    if (fork() == 0) {
        endpoint->epoll = 0;
        transfer_until(endpoint, limit, !rank);
        if (is_killed)
            raise(SIGKILL);
        _exit(strcmp(endpoint->outcome, "done") != 0);
    }
    if (is_killed)
        dup2(STDERR_FILENO, endpoint->fd);
    int status;
    wait(&status);
    endpoint->offset = status == (is_killed ? SIGKILL : 0) ? limit : 0;
}

static void test_fork(struct endpoint *endpoint, size_t size)
{
    transfer_until(endpoint, size / 3, !rank);
    transfer_in_child(endpoint, size / 2 + 1, 0);
    test_close(endpoint, size);
}

static void test_writer_killed(struct endpoint *endpoint, size_t size)
{
    if (rank == 0)
        transfer_in_child(endpoint, size, 1);
    else
        test_close(endpoint, size);
}

static void test_full_duplex(struct endpoint *endpoint, size_t size)
{
    struct endpoint other = {.fd = endpoint->fd, .seed = endpoint->seed + 1, .limit = size};
    pthread_t sender;

    pthread_create(&sender, NULL, send_all, &other);
    transfer_until(endpoint, size, 0);
    pthread_join(sender, NULL);
    endpoint->offset += other.offset;
}

static int open_connection(int as_mpi)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    struct sockaddr *any = (struct sockaddr *)&address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    if (rank == 1 && (bind(fd, any, sizeof address) || (as_mpi ? provider_listen : listen)(fd, 1) ||
                      getsockname(fd, any, &(socklen_t){sizeof address})))
        abort();
    MPI_Bcast(&address, sizeof address, MPI_BYTE, 1, MPI_COMM_WORLD);
    if (rank == 0 && (as_mpi ? provider_connect(fd, any, sizeof address)
                             : connect(fd, any, sizeof address)) != 0)
        abort();
    if (rank == 0)
        return fd;
    int accepted = accept(fd, NULL, NULL);
    close(fd);
    return accepted;
}

/* Returns whether a byte received on `fd` is queued in the kernel's socket buffer. */
static int uses_kernel_socket(int fd)
{
    char byte = 0;
    int pending_bytes = 0;

    if (write(fd, &byte, 1) != 1 || poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1) != 1 ||
        ioctl(fd, FIONREAD, &pending_bytes) != 0 || read(fd, &byte, 1) != 1)
        abort();
    MPI_Barrier(MPI_COMM_WORLD);
    return pending_bytes;
}

static void run_script(unsigned seed, int as_mpi)
{
    static void (*const scripts[])(struct endpoint *, size_t) = {
        test_close, test_half_close,    test_reader_close, test_full_buffer,
        test_fork,  test_writer_killed, test_full_duplex,  test_slow_reader};
    unsigned shared_seed = seed;
    size_t script = seed % (sizeof scripts / sizeof *scripts),
           size = 3 + get_random_size(&shared_seed, UNLIMITED);
    struct endpoint endpoint = {open_connection(as_mpi), epoll_create1(0), 2 * seed + rank,
                                .outcome = "done"};
    int kernel = uses_kernel_socket(endpoint.fd);

    epoll_ctl(endpoint.epoll, EPOLL_CTL_ADD, endpoint.fd, &(struct epoll_event){0});
    if (rand_r(&endpoint.seed) % 2)
        fcntl(endpoint.fd, F_SETFL, O_NONBLOCK);
    scripts[script](&endpoint, size);
    close(endpoint.fd);
    close(endpoint.epoll);
    printf("%s %s: seed %u, rank %d, script %zu: %s at %zu\n", as_mpi ? "mpi" : "own",
           kernel ? "socket" : "ring", seed, rank, script, endpoint.outcome, endpoint.offset);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    signal(SIGPIPE, SIG_IGN);
    for (int seed = atoi(argv[1]); seed < atoi(argv[1]) + atoi(argv[2]); seed++) {
        run_script(seed, 0);
        run_script(seed, 1);
    }
    return MPI_Finalize();
}
