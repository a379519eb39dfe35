/* The shared-memory ring and its doorbell, with both ends in this process unless a test forks. */
#include "unit.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shim/transport/ring.h"

enum { CAPACITY = 256 << 10, TIMEOUT_MS = 10000 };

static struct ring *client, *server;
static char pattern[2 * CAPACITY], received[2 * CAPACITY];

static int open_rings(void **state)
{
    int sockets[2];

    (void)state;
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (char)(i % 251); /* a prime, so that a wrong offset changes the bytes */
    memset(received, 0, sizeof received);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) != 0)
        return -1;
    client = ring_open(sockets[0], true);
    server = ring_open(sockets[1], false);
    doorbell_take_pending(); /* discards notifications from earlier tests */
    return client && server ? 0 : -1;
}

static int close_rings(void **state)
{
    (void)state;
    ring_close(client);
    ring_close(server);
    return 0;
}

static size_t write_bytes(struct ring *ring, const char *bytes, size_t size)
{
    struct iovec vector = {(void *)bytes, size};
    struct buffers buffers = buffers_init(&vector, 1);

    ring_write(ring, &buffers);
    return buffers.transferred;
}

/* Reads into `received`. */
static size_t read_bytes(struct ring *ring, size_t size, bool peek)
{
    struct iovec vector = {received, size};
    struct buffers buffers = buffers_init(&vector, 1);

    ring_read(ring, &buffers, peek);
    return buffers.transferred;
}

static void assert_next_bytes(struct ring *ring, const char *expected, size_t size)
{
    assert_int_equal(read_bytes(ring, sizeof received, false), size);
    assert_memory_equal(received, expected, size);
}

static bool is_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, timeout_ms) == 1;
}

static void test_transfer_in_both_directions(void **state)
{
    (void)state;
    assert_int_equal(read_bytes(server, 1, false), 0);
    assert_int_equal(write_bytes(client, "request", 7), 7);
    assert_int_equal(write_bytes(server, "reply", 5), 5);
    assert_next_bytes(server, "request", 7);
    assert_next_bytes(client, "reply", 5);
    assert_int_equal(read_bytes(server, 1, false), 0);
}

static void test_read_bytes_written_before_accept(void **state)
{
    int sockets[2];

    (void)state;
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), 0);
    struct ring *writer = ring_open(sockets[0], true);
    assert_int_equal(write_bytes(writer, "first", 5), 5);
    ring_close(writer);
    struct ring *reader = ring_open(sockets[1], false);
    assert_non_null(reader);
    assert_next_bytes(reader, "first", 5);
    ring_close(reader);
}

static void test_reject_offer_to_closed_socket(void **state)
{
    int sockets[2];

    (void)state;
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), 0);
    close(sockets[1]);
    assert_null(ring_open(sockets[0], true));
}

static void test_wrap_around_buffer_end(void **state)
{
    enum { SIZE = CAPACITY / 3 + 7 };

    (void)state;
    for (size_t i = 0; i < 10; i++) {
        ring_refresh(client);
        assert_int_equal(write_bytes(client, pattern + i, SIZE), SIZE);
        assert_next_bytes(server, pattern + i, SIZE);
    }
}

static void test_resume_writing_after_full_ring(void **state)
{
    (void)state;
    assert_int_equal(write_bytes(client, pattern, sizeof pattern), CAPACITY);
    assert_int_equal(ring_count_writable(client), 0);
    assert_int_equal(write_bytes(client, pattern, 1), 0);
    assert_int_equal(ring_count_writable(server), CAPACITY);

    /* The writer sees the free space only if the reader has notified its doorbell. */
    assert_int_equal(read_bytes(server, 100, false), 100);
    ring_refresh_all();
    assert_int_equal(ring_count_writable(client), 100);
    assert_int_equal(write_bytes(client, pattern + CAPACITY, 200), 100);
    ring_refresh_all();
    assert_next_bytes(server, pattern + 100, CAPACITY);
}

static void test_peek_without_consuming(void **state)
{
    (void)state;
    write_bytes(client, "abcdef", 6);
    assert_int_equal(read_bytes(server, 4, true), 4);
    assert_memory_equal(received, "abcd", 4);
    assert_int_equal(ring_count_readable(server), 6);
    assert_next_bytes(server, "abcdef", 6);
}

static void test_scatter_and_gather(void **state)
{
    char head[4], tail[8] = "";
    struct iovec sources[] = {{"ab", 2}, {NULL, 0}, {"cdefg", 5}};
    struct iovec targets[] = {{NULL, 0}, {head, sizeof head}, {tail, sizeof tail}};
    struct buffers source = buffers_init(sources, 3), target = buffers_init(targets, 3);

    (void)state;
    ring_write(client, &source);
    ring_read(server, &target, false);
    assert_int_equal(source.remaining, 0);
    assert_int_equal(target.transferred, 7);
    assert_int_equal(target.remaining, 5);
    assert_memory_equal(head, "abcd", 4);
    assert_string_equal(tail, "efg");
}

static void test_set_one_doorbell_slot_per_ring(void **state)
{
    (void)state;
    write_bytes(client, "a", 1);
    write_bytes(client, "b", 1);
    uint64_t server_slots = doorbell_take_pending();
    assert_int_equal(__builtin_popcountll(server_slots), 1);
    assert_int_equal(doorbell_take_pending(), 0);

    write_bytes(server, "c", 1);
    uint64_t client_slots = doorbell_take_pending();
    assert_int_equal(__builtin_popcountll(client_slots), 1);
    assert_int_not_equal(client_slots, server_slots);
}

static void test_signal_wakeup_fd_only_when_armed(void **state)
{
    int wakeup_fd = doorbell_arm();

    (void)state;
    assert_false(is_readable(wakeup_fd, 0));
    write_bytes(client, "a", 1);
    assert_true(is_readable(wakeup_fd, 0));
    doorbell_disarm(true);
    write_bytes(client, "b", 1);
    doorbell_wake_sleepers();
    assert_false(is_readable(wakeup_fd, 0));

    doorbell_arm();
    doorbell_wake_sleepers();
    assert_true(is_readable(wakeup_fd, 0));
    doorbell_disarm(true);
}

static void test_wake_reader_from_another_process(void **state)
{
    int wakeup_fd = doorbell_arm(), status;
    pid_t child = fork();

    (void)state;
    if (child == 0)
        _exit(write_bytes(client, pattern, 1000) == 1000 ? 0 : 1);
    assert_true(is_readable(wakeup_fd, TIMEOUT_MS));
    doorbell_disarm(true);
    assert_next_bytes(server, pattern, 1000);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

#define RING_TEST(test) cmocka_unit_test_setup_teardown(test, open_rings, close_rings)

RUN_TESTS(RING_TEST(test_transfer_in_both_directions),
          RING_TEST(test_read_bytes_written_before_accept),
          RING_TEST(test_reject_offer_to_closed_socket), RING_TEST(test_wrap_around_buffer_end),
          RING_TEST(test_resume_writing_after_full_ring), RING_TEST(test_peek_without_consuming),
          RING_TEST(test_scatter_and_gather), RING_TEST(test_set_one_doorbell_slot_per_ring),
          RING_TEST(test_signal_wakeup_fd_only_when_armed),
          RING_TEST(test_wake_reader_from_another_process))
