/* The parts of a fingerprint that recording and replay must compute in the same way. */
#include "rr/preload/position.h"

#include <cpuid.h>
#include <dirent.h>
#include <elf.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/redaction_format.h"

/* The trace is the directory of the file "events", which rr keeps open. */
int open_in_trace(const char *name, int flags)
{
    DIR *descriptors = opendir("/proc/self/fd");
    int fd = -1;

    for (struct dirent *entry; descriptors && fd < 0 && (entry = readdir(descriptors));) {
        char path[PATH_MAX + NAME_MAX] = {0};

        if (readlinkat(dirfd(descriptors), entry->d_name, path, PATH_MAX) > 0 &&
            strcmp(basename(path), "events") == 0) {
            snprintf(basename(path), NAME_MAX, "%s", name);
            fd = open(path, flags | O_CLOEXEC, 0600);
        }
    }
    if (descriptors)
        closedir(descriptors);
    return fd;
}

int positions_open(int flags)
{
    static int fd = -1;

    if (fd < 0)
        fd = open_in_trace(POSITIONS_FILE, flags);
    return fd;
}

struct memory_block *position_get_blocks(struct position *position)
{
    return (struct memory_block *)(position->witnesses + position->witness_count);
}

size_t position_get_size(const struct position *position)
{
    return sizeof *position + position->witness_count * sizeof(struct witness) +
           position->block_count * sizeof(struct memory_block);
}

struct position *position_load(uint64_t tag)
{
    int fd = positions_open(O_RDONLY);
    off_t offset = (off_t)(tag - POSITION_TAG_BASE);
    struct position header;

    if (pread(fd, &header, sizeof header, offset) != sizeof header ||
        header.registers.gs_base != tag)
        return NULL;
    size_t size = position_get_size(&header);
    struct position *position = malloc(size);
    if (position && pread(fd, position, size, offset) == (ssize_t)size)
        return position;
    free(position);
    return NULL;
}

void position_read_vector_registers(pid_t thread, struct position *position)
{
    /* XSAVE components: the upper halves of ymm, the mask registers, and two parts of zmm. */
    static const unsigned components[] = {2, 5, 6, 7};
    enum { CPUID_XSAVE = 0xd, COMPONENT_COUNT = sizeof components / sizeof *components };
    static unsigned sizes[COMPONENT_COUNT], offsets[COMPONENT_COUNT];
    static bool has_layout; /* cpuid is slow in a VM */
    union {
        struct user_fpregs_struct legacy;
        uint64_t words[512];
    } state = {.words = {0}};

    tracee_control(PTRACE_GETREGSET, thread, NT_X86_XSTATE, &(struct iovec){&state, sizeof state});
    memcpy(position->xmm, state.legacy.xmm_space, sizeof position->xmm);
    position->wide_register_hash = 0;
    for (size_t i = 0; i < COMPONENT_COUNT; i++) {
        unsigned unused;

        if (!has_layout)
            __get_cpuid_count(CPUID_XSAVE, components[i], &sizes[i], &offsets[i], &unused, &unused);
        /* Zeros add nothing, so a processor with more components computes the same hash. */
        const uint64_t *words = state.words + offsets[i] / sizeof *words;
        for (size_t j = 0; j < sizes[i] / sizeof *words; j++)
            if (words[j])
                position->wide_register_hash += XXH64(&words[j], sizeof *words, i << 16 | j);
    }
    has_layout = true;
}

uint64_t get_cpu_identity(void)
{
    static uint64_t identity;
    unsigned model, apic_id, unused;
    cpu_set_t cpus;

    if (!identity && sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_COUNT(&cpus) == 1 &&
        __get_cpuid(1, &model, &apic_id, &unused, &unused))
        identity = (uint64_t)model << 32 | apic_id;
    return identity;
}

uint64_t position_hash_block(pid_t thread, const struct position *position,
                             const struct memory_block *block, bool *has_redacted_text)
{
    static uint8_t contents[PAGES_PER_BLOCK * PAGE_SIZE];
    struct iovec ranges[PAGES_PER_BLOCK];
    size_t range_count = 0, size = 0;

    for (size_t page = 0; page < PAGES_PER_BLOCK; page++) {
        if (!(block->page_mask >> page & 1))
            continue;
        if (page == 0 || !(block->page_mask >> (page - 1) & 1))
            ranges[range_count++] = (struct iovec){(void *)(block->address + page * PAGE_SIZE), 0};
        ranges[range_count - 1].iov_len += PAGE_SIZE;
        size += PAGE_SIZE;
    }
    if (process_vm_readv(thread, &(struct iovec){contents, size}, 1, ranges, range_count, 0) !=
        (ssize_t)size)
        return 0;
    for (size_t i = 0, offset = 0; i < range_count; offset += ranges[i++].iov_len) {
        uint64_t address = (uint64_t)ranges[i].iov_base;

        for (size_t j = 0; j < sizeof position->ignored / sizeof *position->ignored; j++) {
            uint64_t start = MAX(position->ignored[j].start, address),
                     end = MIN(position->ignored[j].end, address + ranges[i].iov_len);

            if (start < end)
                memset(contents + offset + (start - address), 0, end - start);
        }
    }
    if (has_redacted_text)
        *has_redacted_text =
            memmem(contents, size, (char[]){REDACTED_BYTE, REDACTED_BYTE, REDACTED_BYTE}, 3);
    return XXH3_64bits(contents, size);
}
