/* Creates the journal file, and keeps one segment of it mapped. */
#include "shim/pmpi/writer.h"

#include <sched.h>
#include <signal.h>

#include "shim/libc.h"
#include "shim/log/log_file.h"

/* The head is mapped in parts that double in size, so that a short journal takes little space. */
enum { FIRST_PART_SIZE = 64 << 10 };

struct writer writer;
THREAD_LOCAL uint32_t writer_thread;

static size_t mapped_size;

/* rr traces every call on a writable descriptor of a mapped file, so none stays open. */
static void map_range(int fd, off_t offset, size_t size)
{
    writer.next = log_file_map(fd, offset, size, PROT_READ | PROT_WRITE, MAP_SHARED);
    writer.end = writer.next + size / sizeof(uint64_t);
    mapped_size = size;
    log_file_allocate(fd, offset, size);
    get_libc()->close(fd);
}

uint64_t *writer_map_next_segment(void)
{
    static unsigned segment_count;
    int saved_errno = errno;
    size_t head_size = 2 * mapped_size - FIRST_PART_SIZE;
    char name[64];

    /* The first part stays mapped, since it contains the header. */
    if (mapped_size != FIRST_PART_SIZE)
        munmap((char *)writer.end - mapped_size, mapped_size);
    if (head_size < JOURNAL_HEAD_SIZE) {
        map_range(log_file_open(JOURNAL_FILE), (off_t)head_size, 2 * mapped_size);
    } else {
        snprintf(name, sizeof name, JOURNAL_FILE JOURNAL_SEGMENT_FORMAT, segment_count++);
        map_range(log_file_create(name), 0, JOURNAL_SEGMENT_SIZE);
        madvise(writer.next, JOURNAL_SEGMENT_SIZE, MADV_HUGEPAGE); /* saves most page faults */
    }
    errno = saved_errno;
    return writer.next;
}

static void disable_in_child(void)
{
    writer.header = NULL;
}

static bool create_journal(const char *name)
{
    int fd = log_file_is_available() ? log_file_create(name) : -1;

    if (fd < 0)
        return false;
    map_range(fd, 0, FIRST_PART_SIZE);
    struct journal_header *header = (struct journal_header *)writer.next;
    *header = (struct journal_header){JOURNAL_MAGIC, JOURNAL_VERSION,
                                      journal_pack_checked(HEADER_WORDS, 0),
                                      .polls = journal_pack_checked(0, 0), .pid = getpid()};
    writer.next += HEADER_WORDS;
    writer.words = HEADER_WORDS;
    writer.header = header;
    pthread_atfork(NULL, NULL, disable_in_child);
    return true;
}

void writer_open(void)
{
    create_journal(JOURNAL_FILE);
}

bool writer_open_for_child(void)
{
    struct journal_header header;

    if (writer.words || !log_file_is_available())
        return false;
    int fd = log_file_open(JOURNAL_FILE);
    bool is_concurrent = pread(fd, &header, sizeof header, 0) == sizeof header && header.pid &&
                         (pid_t)header.pid != getpid() && kill((pid_t)header.pid, 0) == 0;

    get_libc()->close(fd);
    return is_concurrent && create_journal(CHILD_JOURNAL_FILE);
}

void writer_switch_thread(void)
{
    static uint32_t thread_count;

    if (!writer_thread)
        writer_thread = ++thread_count;
    writer.last_owner = &writer_thread;
    write_record(RECORD_THREAD, 0, writer_thread - 1);
}

/* rr runs one thread at a time, so the holder is not running. */
void writer_wait_for_lock(void)
{
    while (!writer_try_lock())
        sched_yield();
}

void write_definition(enum record_type type, uint32_t id, const void *fixed, size_t fixed_size,
                      const void *rest, size_t rest_size)
{
    size_t aligned_size = rest_size / sizeof(uint64_t) * sizeof(uint64_t);
    uint64_t last = 0;

    write_record(type, id, (fixed_size + rest_size + sizeof last - 1) / sizeof last);
    write_bytes(fixed, fixed_size);
    write_bytes(rest, aligned_size);
    if (aligned_size < rest_size) {
        memcpy(&last, (const char *)rest + aligned_size, rest_size - aligned_size);
        write_word(last);
    }
}
