/* Ring buffers. Each end caches the peer's position, and reloads it on a doorbell notification. */
#include "shim/transport/ring.h"

#include <sys/queue.h>

#include "shim/libc.h"
#include "shim/log/budget.h"
#include "shim/log/log_file.h"
#include "shim/log/payload_log.h"
#include "shim/log/send_log.h"
#include "shim/log/trampoline.h"

/* A large write is published in chunks, so that the reader and the writer copy concurrently. */
enum { CAPACITY = 256 << 10, CHUNK_SIZE = 64 << 10 };

enum { COUNT_BITS = 31 };

union position {
    struct {
        uint32_t written : COUNT_BITS;
        uint32_t is_logged : 1; /* all bytes that the peer has not consumed are in the send log */
        uint32_t consumed : COUNT_BITS;
        uint32_t requests_log : 1; /* this end would omit the bytes that it reads */
    };
    uint64_t word;
};

struct ring_memory {
    struct ring_end {
        _Alignas(128) volatile uint64_t position;
        volatile uint8_t needs_space; /* only the writer clears it: the reader would race */
        volatile uint64_t stream_id, recording_id; /* stored before is_logged is first set */
    } ends[2];
    _Alignas(4096) char bytes[2][CAPACITY];
};

struct ring {
    struct ring_memory *shared;
    int end, slot;
    union position local, remote;
    struct stream_cursor sent, received;
    uint64_t logged_from;             /* the first position of `sent` that is in the send log */
    bool has_zero_budget, stores_all; /* stores_all: this end can never omit bytes */
    int handshake_fd;                 /* -1 once the peer's reply has been read */
    struct doorbell_peer peer;
    LIST_ENTRY(ring) link;
};

static LIST_HEAD(, ring) rings;

/* A handshake message is a slot index and these descriptors. Only an offer includes MEMORY. */
enum { PAGE, WAKEUP, MEMORY, MAX_DESCRIPTORS };

static bool transfer_handshake(int fd, bool sending, int *slot, int *descriptors, size_t count)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(MAX_DESCRIPTORS * sizeof(int))] = {0};
    struct cmsghdr *rights = (struct cmsghdr *)control;
    size_t size = count * sizeof(int);
    struct msghdr message = {.msg_iov = &(struct iovec){slot, sizeof *slot},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = CMSG_SPACE(size)};

    if (sending) {
        *rights = (struct cmsghdr){CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(rights), descriptors, size);
        return get_libc()->sendmsg(fd, &message, MSG_NOSIGNAL) > 0;
    }
    if (get_libc()->recvmsg(fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) <= 0)
        return false;
    if (rights->cmsg_len != CMSG_LEN(size))
        shim_fail("there is no file descriptor left for a connection. Raise 'ulimit -n'.");
    memcpy(descriptors, CMSG_DATA(rights), size);
    return true;
}

static bool receive_handshake(struct ring *ring, int *descriptors, size_t count)
{
    int slot;

    if (!transfer_handshake(ring->handshake_fd, false, &slot, descriptors, count))
        return false;
    if (!doorbell_open_peer(
            &ring->peer, &(struct doorbell_handle){descriptors[PAGE], descriptors[WAKEUP], slot}))
        shim_fail("cannot map a peer's doorbell: %m.");
    return true;
}

static void close_handshake(struct ring *ring)
{
    get_libc()->close(ring->handshake_fd);
    ring->handshake_fd = -1;
}

struct ring *ring_open(int fd, bool offering)
{
    struct ring *ring = shim_realloc_array(NULL, 1, sizeof *ring);
    int descriptors[MAX_DESCRIPTORS] = {[MEMORY] = -1};
    struct doorbell_handle own;

    *ring = (struct ring){.end = offering, .handshake_fd = fd, .has_zero_budget = budget_is_zero()};
    LIST_INSERT_HEAD(&rings, ring, link);
    if (offering)
        descriptors[MEMORY] = shared_memory_create(sizeof *ring->shared);
    else
        receive_handshake(ring, descriptors, MAX_DESCRIPTORS);
    bool is_open = (ring->shared = shared_memory_map(descriptors[MEMORY], sizeof *ring->shared)) &&
                   doorbell_allocate_slot(&own);
    if (is_open) {
        descriptors[PAGE] = own.page;
        descriptors[WAKEUP] = own.wakeup_fd;
        ring->slot = own.slot;
        /* A peer that has already exited may have left bytes to read. */
        is_open =
            transfer_handshake(fd, true, &own.slot, descriptors, MEMORY + offering) || !offering;
    }
    get_libc()->close(descriptors[MEMORY]);
    if (!is_open) {
        ring_close(ring);
        return NULL;
    }
    if (!offering) {
        close_handshake(ring);
        ring_refresh(ring); /* the peer may have written before it had our doorbell */
    }
    return ring;
}

void ring_close(struct ring *ring)
{
    if (ring->shared)
        munmap(ring->shared, sizeof *ring->shared);
    if (ring->handshake_fd >= 0)
        close_handshake(ring);
    doorbell_close_peer(&ring->peer);
    LIST_REMOVE(ring, link);
    free(ring);
}

/* Clamped to CAPACITY, because a buggy peer can corrupt its position. */
static size_t get_distance(uint32_t ahead, uint32_t behind)
{
    return MIN((ahead - behind) % (1U << COUNT_BITS), CAPACITY);
}

size_t ring_count_writable(const struct ring *ring)
{
    return CAPACITY - get_distance(ring->local.written, ring->remote.consumed);
}

void ring_refresh(struct ring *ring)
{
    bool was_full = !ring_count_writable(ring);

    ring->remote.word = log_shared_word(&ring->shared->ends[!ring->end].position);
    if (was_full && ring_count_writable(ring))
        ring->shared->ends[ring->end].needs_space = false;
}

static bool reload_if_shared_after_fork(void)
{
    struct ring *ring;

    if (!doorbell_is_shared_after_fork())
        return false;
    /* The positions of the streams no longer count all of their bytes. */
    LIST_FOREACH (ring, &rings, link) {
        ring->stores_all = true;
        ring->local.word = log_shared_word(&ring->shared->ends[ring->end].position);
        ring_refresh(ring);
    }
    return true;
}

void ring_refresh_all(void)
{
    uint64_t pending = reload_if_shared_after_fork() ? 0 : doorbell_take_pending();
    struct ring *ring;

    if (pending)
        LIST_FOREACH (ring, &rings, link)
            if (pending >> ring->slot & 1)
                ring_refresh(ring);
}

size_t ring_count_readable(const struct ring *ring)
{
    return get_distance(ring->remote.written, ring->local.consumed);
}

static void publish_position(struct ring *ring)
{
    atomic_signal_fence(memory_order_seq_cst); /* x86 keeps stores in order */
    ring->shared->ends[ring->end].position = ring->local.word;
}

static void notify_peer(struct ring *ring)
{
    if (ring->handshake_fd >= 0 && receive_handshake(ring, (int[MEMORY]){0}, MEMORY))
        close_handshake(ring);
    if (ring->peer.page)
        doorbell_notify_peer(&ring->peer);
}

/* Whether the unread bytes can be regenerated, and need not be stored. */
static bool should_omit(struct ring *ring)
{
    const struct ring_end *peer = &ring->shared->ends[!ring->end];

    if (!ring->remote.is_logged || ring->stores_all)
        return false;
    if (!ring->received.id.serial) {
        uint64_t word = log_shared_word(&peer->stream_id);

        memcpy(&ring->received.id, &word, sizeof word);
        /* MPI_Comm_connect can link the ranks of two recordings. */
        ring->stores_all = !(ring->has_zero_budget || ring->local.requests_log) ||
                           log_shared_word(&peer->recording_id) != log_file_get_recording_id() ||
                           !trampoline_open();
    }
    return !ring->stores_all;
}

void ring_read(struct ring *ring, struct buffers *buffers, bool peek)
{
    struct ring_end *peer = &ring->shared->ends[!ring->end];

    if (!reload_if_shared_after_fork() && !ring_count_readable(ring))
        ring_refresh_all();
    uint32_t position = ring->local.consumed;
    size_t total_size = 0;
    for (size_t count = MIN(ring_count_readable(ring), buffers->remaining); count;) {
        size_t offset = position % CAPACITY, size = MIN(count, CAPACITY - offset);
        char *bytes = ring->shared->bytes[!ring->end] + offset;

        /* The broker discards bytes once they are read, so a peek stores them. */
        if (!peek && should_omit(ring)) {
            log_omit_bytes(ring->received.id, ring->received.position + total_size, bytes, size);
        } else {
            bytes = (char *)log_shared_bytes(bytes, size);
            if (budget_add_stored_bytes(size))
                ring->local.requests_log = !ring->stores_all;
        }
        buffers_copy(buffers, bytes, size, true);
        position += size;
        total_size += size;
        count -= size;
    }
    if (peek || !total_size)
        return;
    ring->received.position += total_size;
    ring->local.consumed = position;
    publish_position(ring);
    atomic_thread_fence(memory_order_seq_cst);
    if (log_shared_flag(&peer->needs_space))
        notify_peer(ring);
}

static void start_logging(struct ring *ring)
{
    struct ring_end *own = &ring->shared->ends[ring->end];
    uint64_t word;

    ring->sent.id = send_log_add_stream();
    ring->logged_from = ring->sent.position;
    memcpy(&word, &ring->sent.id, sizeof word);
    own->stream_id = word;
    own->recording_id = log_file_get_recording_id();
}

/* Copies the next `size` bytes of the stream to the send log. Returns the new value of is_logged.
 */
static bool log_sent_bytes(struct ring *ring, const char *bytes, size_t size)
{
    if (!send_log_is_usable() || doorbell_is_shared_after_fork())
        return false;
    if (!ring->sent.id.serial)
        start_logging(ring);
    if (!ring->sent.id.serial)
        return false;
    memcpy(send_log_reserve(ring->sent.id, ring->sent.position, size), bytes, size);
    send_log_publish();
    send_log_finish(size);
    return ring->sent.position - ring->logged_from >= CAPACITY - ring_count_writable(ring);
}

void ring_write(struct ring *ring, struct buffers *buffers)
{
    reload_if_shared_after_fork();
    do {
        size_t position = ring->local.written % CAPACITY;
        size_t size = MIN(MIN(buffers->remaining, ring_count_writable(ring)),
                          MIN(CHUNK_SIZE, CAPACITY - position));

        if (size) {
            char *bytes = ring->shared->bytes[ring->end] + position;

            buffers_copy(buffers, bytes, size, false);
            ring->local.is_logged =
                (ring->has_zero_budget || ring->remote.requests_log || ring->sent.id.serial) &&
                log_sent_bytes(ring, bytes, size);
            ring->sent.position += size;
            ring->local.written += size;
            publish_position(ring);
            notify_peer(ring);
        }
        if (!ring_count_writable(ring)) {
            ring->shared->ends[ring->end].needs_space = true;
            atomic_thread_fence(memory_order_seq_cst);
            ring_refresh(ring);
        }
    } while (buffers->remaining && ring_count_writable(ring));
}
