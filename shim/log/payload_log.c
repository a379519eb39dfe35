/*
 * The write-once logs. Small items are stored through a mapping, and large ones by the kernel. The
 * read index lists the bytes that are not stored.
 */
#include "shim/log/payload_log.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "shim/libc.h"
#include "shim/log/log_file.h"
#include "shim/log/trampoline.h"

enum {
    LARGE_SIZE = 6 << 10, /* from this size, pwrite under rr is cheaper than page faults */
    MIN_RECV_SIZE = 4096, /* from this size, two ptrace stops are cheaper than compression */
    MIN_STEP = 64 << 10,  /* allocation increment of the small log */
    MAX_STEP = LOG_RESIDENT / 2,
    PADDING = 256 << 10,
    READ_AHEAD = 256 << 10,
    MAX_QUEUED_SIZE = 32 << 20, /* the default maximum of net.ipv4.tcp_rmem */
};

/* A log is a series of files. Each is mapped in full while empty, so rr stores no snapshot. */
struct log {
    size_t capacity, used, allocated, released;
    size_t reusable_end; /* if equal to `used`, the next poll may overwrite the last byte */
    int fd;
    char *read_mapping, *write_mapping;
};

/* Replay holds all stores to the small log's current file in memory. */
static struct log small = {.capacity = 32 << 20}, large = {.capacity = 256 << 20};
static struct log read_index = {.capacity = 32 << 20};
static int splice_pipe[2] = {-1, -1};

static void unmap_log(struct log *log)
{
    if (log->read_mapping)
        munmap(log->read_mapping, log->capacity);
    if (log->write_mapping)
        munmap(log->write_mapping, log->capacity);
    *log = (struct log){.capacity = log->capacity};
}

void log_reset_after_fork(void)
{
    /* Do not close the descriptors: the program may have reused their numbers. exec closes them. */
    unmap_log(&small);
    unmap_log(&large);
    unmap_log(&read_index);
    splice_pipe[0] = -1;
}

static void open_next_file(struct log *log)
{
    static unsigned serial;
    char name[64];
    bool had_file = log->read_mapping;
    int previous_fd = log->fd;

    unmap_log(log);
    if (had_file) {
        fchmod(previous_fd, S_IRUSR);
        get_libc()->close(previous_fd);
    }
    do /* names repeat after an exec */
        snprintf(name, sizeof name, LOG_PREFIX "%d-%u%s", getpid(), serial++,
                 log == &read_index ? READ_INDEX_SUFFIX : "");
    while ((log->fd = log_file_create(name)) < 0);
    log->read_mapping = log_file_map(log->fd, 0, log->capacity, PROT_READ, MAP_PRIVATE);
    if (log != &large)
        log->write_mapping = log_file_map(log->fd, 0, log->capacity, PROT_WRITE, MAP_SHARED);
}

static void ensure_capacity(struct log *log, size_t size)
{
    if (!log->read_mapping || log->used + size > log->capacity)
        open_next_file(log);
    if (log->used < log->released + LOG_RESIDENT)
        return;
    size_t length = (log->used - log->released) / LOG_RESIDENT * LOG_RESIDENT;
    madvise(log->read_mapping + log->released, length, MADV_DONTNEED);
    if (log->write_mapping)
        madvise(log->write_mapping + log->released, length, MADV_DONTNEED);
    log->released += length;
}

/* Where the file system has huge folios, they make stores to a new range three times as fast. */
static bool uses_huge_pages(const struct log *log)
{
    return log == &small && log->allocated >= LOG_RESIDENT;
}

static void allocate_step(struct log *log, size_t size)
{
    int saved_errno = errno;

    /* An item cannot span two huge steps, as the supervisor may already hash the first. */
    if (uses_huge_pages(log))
        log->used = log->allocated;
    ensure_capacity(log, size);
    size_t step = uses_huge_pages(log)            ? LOG_RESIDENT
                  : log->allocated < LOG_RESIDENT ? MIN(MAX(log->allocated, MIN_STEP), MAX_STEP / 4)
                                                  : MAX_STEP;

    if (uses_huge_pages(log) && log->allocated == LOG_RESIDENT)
        madvise(log->write_mapping, log->capacity, MADV_HUGEPAGE);
    log_file_allocate(log->fd, (off_t)log->allocated, step);
    log->allocated += step;
    errno = saved_errno;
}

/* Reserves `size` bytes in a log that has a write mapping, and returns their offset. */
static inline size_t reserve_bytes(struct log *log, size_t size)
{
    if (log->used + size > log->allocated)
        allocate_step(log, size);
    log->used += size;
    return log->used - size;
}

/* movs copies from memory to memory. Only the forms with no rep read their source atomically. */
#define COPY_TO_LOG(instruction, shared, size)                                                     \
    __extension__({                                                                                \
        size_t offset = reserve_bytes(&small, size), count = size;                                 \
        const volatile void *from = shared;                                                        \
        char *to = small.write_mapping + offset;                                                   \
        __asm__ volatile(instruction : "+S"(from), "+D"(to), "+c"(count) : : "memory");            \
        small.read_mapping + offset;                                                               \
    })

bool log_shared_flag(const volatile uint8_t *shared)
{
    return shim_is_recorded() ? *COPY_TO_LOG("movsb", shared, 1) : *shared;
}

/*
 * Up to 8 consecutive polls overwrite one byte of the log, so replay sees only the last one's copy.
 * Each poll has its own bit, which it tests in memory, so the bits of later polls do not matter.
 */
bool log_polled_flag(const volatile union polled_flag *shared)
{
    static size_t poll_count;
    bool is_set;

    if (!shim_is_recorded())
        return shared->word;
    if (small.reusable_end && small.reusable_end == small.used)
        small.used--;
    else
        poll_count = 0;
    const char *copy = COPY_TO_LOG("movsb", &shared->bytes[poll_count], 1);

    __asm__ volatile("testb %2, %1"
                     : "=@ccnz"(is_set)
                     : "m"(*copy), "q"((uint8_t)(1 << poll_count)));
    small.reusable_end = is_set || ++poll_count == sizeof shared->bytes ? 0 : small.used;
    return is_set;
}

uint64_t log_shared_word(const volatile uint64_t *shared)
{
    uint64_t word;

    if (!shim_is_recorded())
        return *shared;
    memcpy(&word, COPY_TO_LOG("movsq", shared, sizeof word), sizeof word);
    return word;
}

static size_t commit_write(ssize_t written)
{
    if (written <= 0)
        log_file_fail();
    large.used += written;
    return written;
}

/* Page cache folios are no larger than an aligned write, and each has a fixed cost. */
static void extend_with_zeros(size_t size)
{
    static char zeros[PADDING];

    large.allocated = MAX(large.allocated, large.used);
    for (ssize_t padded; large.allocated < large.used + size; large.allocated += padded) {
        padded = pwrite(large.fd, zeros, sizeof zeros - large.allocated % sizeof zeros,
                        (off_t)large.allocated);
        if (padded <= 0)
            return;
    }
}

static const void *append_bytes(const char *bytes, size_t size)
{
    ensure_capacity(&large, size);
    extend_with_zeros(size);
    for (size_t done = 0; done < size;)
        done += commit_write(
            TEMP_FAILURE_RETRY(pwrite(large.fd, bytes + done, size - done, (off_t)large.used)));
    return large.read_mapping + large.used - size;
}

const void *log_shared_bytes(const void *shared, size_t size)
{
    if (!shim_is_recorded())
        return shared;
    /* Without rr's syscall buffer, pwrite is a ptrace stop, which costs as much as 16 faults. */
    bool is_small = size < LARGE_SIZE || (size <= MIN_STEP && !shim_has_syscall_buffer());

    return is_small ? COPY_TO_LOG("rep movsb", shared, size) : append_bytes(shared, size);
}

/*
 * rr neither stops for TCP_ZEROCOPY_RECEIVE nor records the buffer that it fills. With no mapping
 * to receive into, it copies all queued bytes, or fails if they exceed the buffer.
 */
static bool receive_untraced(int fd, char *buffer, int capacity, size_t *size)
{
    /* struct tcp_zerocopy_receive as of Linux 5.11. Earlier kernels fail with EINVAL. */
    struct {
        uint64_t address;
        uint32_t length, recv_skip_hint, inq;
        int32_t err;
        uint64_t copybuf_address;
        int32_t copybuf_len;
        uint32_t flags;
    } request = {.copybuf_address = (uintptr_t)buffer, .copybuf_len = capacity};

    if (getsockopt(fd, IPPROTO_TCP, TCP_ZEROCOPY_RECEIVE, &request, &(socklen_t){sizeof request}) ||
        request.copybuf_len <= 0)
        return false;
    *size = request.copybuf_len;
    return true;
}

static volatile struct read_entry *reserve_read_entry(size_t extra_size)
{
    size_t offset = reserve_bytes(&read_index, sizeof(struct read_entry) + extra_size);

    return (struct read_entry *)(read_index.write_mapping + offset);
}

/* The rank may be killed anywhere in this function, so each entry is valid after every store. */
void log_omit_bytes(struct stream_id stream, uint64_t position, void *bytes, size_t size)
{
    static struct stream_cursor slots[READ_SLOT_COUNT];
    uint32_t slot = (stream.sender * 7 + stream.serial) % READ_SLOT_COUNT;
    struct stream_cursor current = {stream, position};
    volatile struct read_entry *entry;

    if (memcmp(&slots[slot], &current, sizeof current) != 0) {
        entry = reserve_read_entry(sizeof current);
        *(volatile struct stream_cursor *)(entry + 1) = slots[slot] = current;
        entry->digest = 1;
        entry->size_and_slot = slot;
    }
    slots[slot].position += size;
    entry = reserve_read_entry(0);
    entry->size_and_slot = size << READ_SLOT_BITS | slot;
    trampoline_receive(bytes, size);
    entry->digest = compute_chunk_digest(bytes, size);
}

const void *log_omit_socket_bytes(struct stream_id stream, uint64_t position, int fd, size_t *size)
{
    static char *untraced;

    if (!untraced)
        untraced = log_file_map(-1, 0, MAX_QUEUED_SIZE, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
    if (!receive_untraced(fd, untraced, MAX_QUEUED_SIZE, size))
        return NULL;
    for (size_t done = 0; done < *size; done += MAX_CHUNK_SIZE)
        log_omit_bytes(stream, position + done, untraced + done, MIN(*size - done, MAX_CHUNK_SIZE));
    return untraced;
}

/* Returns false if the log's file system lacks splice, as Lustre before 2.15.2 does. */
static bool open_splice_pipe(void)
{
    if (pipe2(splice_pipe, O_CLOEXEC) != 0)
        return false;
    fcntl(splice_pipe[0], F_SETPIPE_SZ, MAX_STEP);
    ensure_capacity(&large, 1);
    /* The next item overwrites this byte. */
    return get_libc()->write(splice_pipe[1], "", 1) == 1 &&
           TEMP_FAILURE_RETRY(
               splice(splice_pipe[0], NULL, large.fd, &(off_t){(off_t)large.used}, 1, 0)) == 1;
}

static const void *splice_to_log(int fd, size_t *size)
{
    static bool can_splice;

    if (splice_pipe[0] < 0)
        can_splice = open_splice_pipe();
    if (!can_splice)
        return NULL;
    ssize_t spliced = splice(fd, NULL, splice_pipe[1], NULL, MAX(*size, READ_AHEAD), 0);
    if (spliced <= 0)
        return NULL;
    ensure_capacity(&large, spliced);
    for (size_t remaining = spliced; remaining;)
        remaining -= commit_write(TEMP_FAILURE_RETRY(
            splice(splice_pipe[0], NULL, large.fd, &(off_t){(off_t)large.used}, remaining, 0)));
    *size = spliced;
    return large.read_mapping + large.used - spliced;
}

const void *log_socket_bytes(int fd, size_t *size)
{
    static char untraced[READ_AHEAD];

    if (*size < MIN_RECV_SIZE || !log_file_is_available())
        return NULL;
    /* Counts the queued bytes like FIONREAD, but without a ptrace stop. */
    if (get_libc()->recv(fd, NULL, MIN_RECV_SIZE, MSG_PEEK | MSG_TRUNC | MSG_DONTWAIT) <
        MIN_RECV_SIZE) {
        /* A read larger than rr's syscall buffer causes a ptrace stop. */
        *size = MIN_RECV_SIZE;
        return NULL;
    }
    return receive_untraced(fd, untraced, sizeof untraced, size) ? log_shared_bytes(untraced, *size)
                                                                 : splice_to_log(fd, size);
}
