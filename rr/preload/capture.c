/*
 * Chooses the memory in a fingerprint. Hashes of the process's written pages make it exact. A few
 * witness words, which replay can compare at native speed, reject almost all other iterations.
 */
#include "rr/preload/capture.h"

#include <ctype.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    RED_ZONE_SIZE = 128,
    RR_SCRATCH_SIZE = 2 << 20,
    STAT_START_OF_STACK = 25, /* the index of startstack in /proc/PID/stat */
    WORDS_PER_PAGE = PAGE_SIZE / sizeof(uint64_t),
    BLOCK_SIZE = PAGES_PER_BLOCK * PAGE_SIZE,
    BLOCKS_PER_READ = 256,
    MAX_HOT_PAGES = 96,
    HOT_STACK_PAGES = 4,
    MAX_CALLERS = 8,
    CODE_SCAN_SIZE = 512,
    MAX_WITNESSES = 8192,
    MAX_CHANGED_WORDS = 256,
    MAX_CHANGED_WORDS_PER_PAGE = 32,
    MAX_STATIC_PAGES = 2048,
    MAX_STATIC_MAPPING_SIZE = 1 << 20,
};

#define MAX_HASHED_MAPPING_SIZE (1ULL << 39)

/* Pages that the thread's registers, stack and code point to, most likely to be written first. */
struct hot_pages {
    size_t count;
    uint64_t addresses[MAX_HOT_PAGES];
};

static struct {
    struct hot_pages pages;
    uint64_t words[MAX_HOT_PAGES][WORDS_PER_PAGE];
    /* Libraries' static data. A loop's only counter may be there, in a function that it calls. */
    size_t static_page_count;
    uint64_t static_addresses[MAX_STATIC_PAGES], static_words[MAX_STATIC_PAGES][WORDS_PER_PAGE];
} baseline;

/* The data of rr and of the shim differs in replay, and the loader's holds the CPU's number. */
static bool is_runtime_library(const struct mapping *mapping)
{
    const char *name = basename(mapping->path);

    return strstr(name, "librr") == name || strstr(name, "ld-") == name;
}

/* Whether the mapping can hold the program's state, and has the same contents in replay. */
static bool is_program_state(const struct address_space *space, const struct mapping *mapping)
{
    if (!mapping->writable)
        return false;
    if (mapping->shared)
        return strcmp(mapping->path, "/dev/zero (deleted)") == 0;
    if (*mapping->path)
        return !is_runtime_library(mapping);
    bool is_rr_scratch =
        mapping->executable && (mapping->end - mapping->start) % RR_SCRATCH_SIZE == 0;
    bool is_runtime_bss = mapping > space->mappings && mapping[-1].end == mapping->start &&
                          mapping[-1].writable && is_runtime_library(&mapping[-1]);
    return !is_rr_scratch && !is_runtime_bss;
}

static void add_hot_page(struct hot_pages *pages, const struct address_space *space,
                         uint64_t address)
{
    const struct mapping *mapping = address_space_find(space, address);

    if (pages->count == MAX_HOT_PAGES || !mapping || !is_program_state(space, mapping))
        return;
    for (size_t i = 0; i < pages->count; i++)
        if (pages->addresses[i] == (address & PAGE_MASK))
            return;
    pages->addresses[pages->count++] = address & PAGE_MASK;
}

/* Finds static variables without decoding: any four bytes may be a displacement or an address. */
static void add_code_operands(struct hot_pages *pages, pid_t thread,
                              const struct address_space *space, uint64_t address)
{
    const struct mapping *mapping = address_space_find(space, address);
    uint8_t code[CODE_SCAN_SIZE];

    if (!mapping)
        return;
    uint64_t start = MAX(address - sizeof code / 2, mapping->start);
    size_t size = MIN(sizeof code, mapping->end - start);
    if (!tracee_read(thread, start, code, size))
        return;
    for (size_t offset = 1; offset + sizeof(int32_t) <= size; offset++) {
        bool is_rip_relative = (code[offset - 1] & 0xc7) == 0x05;
        int32_t operand;

        memcpy(&operand, code + offset, sizeof operand);
        add_hot_page(pages, space,
                     operand + (is_rip_relative ? start + offset + sizeof operand : 0));
    }
}

static void find_hot_pages(struct hot_pages *pages, pid_t thread, const struct address_space *space,
                           const struct user_regs_struct *registers)
{
    uint64_t words[WORDS_PER_PAGE] = {0};
    size_t caller_count = 0;

    pages->count = 0;
    add_hot_page(pages, space, registers->rsp - RED_ZONE_SIZE);
    for (size_t i = 0; i < HOT_STACK_PAGES; i++)
        add_hot_page(pages, space, registers->rsp + i * PAGE_SIZE);
    size_t first_operand_page = pages->count;
    add_code_operands(pages, thread, space, registers->rip);
    size_t operand_page_end = pages->count;
    add_hot_page(pages, space, registers->fs_base - 1); /* thread-local variables */
    memcpy(words, registers, offsetof(struct user_regs_struct, orig_rax));
    size_t register_count = offsetof(struct user_regs_struct, orig_rax) / sizeof *words;
    /* A read that passes the end of the stack still fills the start of the buffer. */
    tracee_read(thread, registers->rsp - RED_ZONE_SIZE, words + register_count,
                sizeof words - register_count * sizeof *words);
    for (size_t i = 0; i < WORDS_PER_PAGE; i++) {
        const struct mapping *mapping = address_space_find(space, words[i]);

        if (mapping && mapping->executable && caller_count++ < MAX_CALLERS)
            add_code_operands(pages, thread, space, words[i]);
        add_hot_page(pages, space, words[i]);
    }
    /* Follows the pointers in the static variables that the current function uses. */
    for (size_t page = first_operand_page; page < operand_page_end; page++)
        if (tracee_read(thread, pages->addresses[page], words, sizeof words))
            for (size_t i = 0; i < WORDS_PER_PAGE; i++)
                add_hot_page(pages, space, words[i]);
}

static void read_static_data(pid_t thread, const struct address_space *space)
{
    for (size_t i = 0; i < space->count; i++) {
        const struct mapping *mapping = &space->mappings[i];
        size_t size = mapping->end - mapping->start, first = baseline.static_page_count;
        bool is_bss = i > 0 && mapping[-1].end == mapping->start && *mapping[-1].path == '/';

        if ((*mapping->path != '/' && !is_bss) || size > MAX_STATIC_MAPPING_SIZE ||
            first + size / PAGE_SIZE > MAX_STATIC_PAGES || !is_program_state(space, mapping) ||
            !tracee_read(thread, mapping->start, baseline.static_words[first], size))
            continue;
        for (uint64_t address = mapping->start; address < mapping->end; address += PAGE_SIZE)
            baseline.static_addresses[baseline.static_page_count++] = address;
    }
}

void capture_baseline(pid_t thread)
{
    struct user_regs_struct registers;

    baseline.pages.count = baseline.static_page_count = 0;
    if (!tracee_get_registers(thread, &registers))
        return;
    const struct address_space *space = tracee_read_address_space(thread);

    find_hot_pages(&baseline.pages, thread, space, &registers);
    for (size_t i = 0; i < baseline.pages.count; i++)
        tracee_read(thread, baseline.pages.addresses[i], baseline.words[i], PAGE_SIZE);
    read_static_data(thread, space);
}

static void find_ignored_ranges(struct position *position, pid_t thread,
                                const struct address_space *space)
{
    uint64_t arguments = tracee_read_statistic(thread, "stat", STAT_START_OF_STACK);
    const struct mapping *main_stack = address_space_find(space, arguments),
                         *stack = address_space_find(space, position->registers.rsp);

    /* A thread's stack has a guard page. A coroutine's may be in the middle of the heap. */
    if (stack && (stack == main_stack || (stack > space->mappings && !stack[-1].readable &&
                                          stack[-1].end == stack->start)))
        position->ignored[0] =
            (struct address_range){stack->start, position->registers.rsp - RED_ZONE_SIZE};
    if (main_stack)
        position->ignored[1] = (struct address_range){arguments, main_stack->end};
}

static bool is_ignored(const struct position *position, uint64_t start, size_t size)
{
    for (size_t i = 0; i < sizeof position->ignored / sizeof *position->ignored; i++)
        if (position->ignored[i].start <= start && start + size <= position->ignored[i].end)
            return true;
    return false;
}

static bool is_text(uint64_t word)
{
    int printable_count = 0;

    for (; word; word >>= 8)
        printable_count += isprint((int)(word & 0xff)) != 0;
    return printable_count > 4;
}

/* Such a word is never a witness, because it may be part of a secret that packing redacts. */
static bool is_in_string(const uint64_t *words, size_t index)
{
    const uint8_t *bytes = (const uint8_t *)&words[index];

    return is_text(words[index]) ||
           (index > 0 && is_text(words[index - 1]) && isprint(bytes[-1]) && isprint(bytes[0])) ||
           (index + 1 < WORDS_PER_PAGE && is_text(words[index + 1]) && isprint(bytes[7]) &&
            isprint(bytes[8]));
}

/* Adds the words that differ from `old_words`, until the position has `max_count` witnesses. */
static void add_witnesses(struct position *position, pid_t thread, uint64_t page,
                          const uint64_t *old_words, size_t max_count)
{
    uint64_t words[WORDS_PER_PAGE];

    if (!tracee_read(thread, page, words, sizeof words))
        return;
    for (size_t i = 0; i < WORDS_PER_PAGE && position->witness_count < max_count; i++) {
        uint64_t address = page + i * sizeof *words;

        if (words[i] != old_words[i] && !is_in_string(words, i) &&
            !is_ignored(position, address, 1))
            position->witnesses[position->witness_count++] = (struct witness){address, words[i]};
    }
}

/* A sanitizer reserves terabytes of shadow memory, whose page tables take too long to read. */
static bool is_hashed(const struct address_space *space, const struct mapping *mapping)
{
    return is_program_state(space, mapping) &&
           mapping->end - mapping->start <= MAX_HASHED_MAPPING_SIZE;
}

static void add_block(struct position *position, pid_t thread, struct memory_block block)
{
    if (!block.page_mask)
        return;
    block.hash = position_hash_block(thread, position, &block, NULL);
    position_get_blocks(position)[position->block_count++] = block;
}

/* Adds every written page. With a sample, replay could confuse iterations that differ elsewhere. */
static void add_mapping(struct position *position, pid_t thread, int pagemap_fd,
                        const struct mapping *mapping)
{
    enum { BIT_FILE_OR_SHARED = 61, BIT_SWAPPED = 62 }; /* bit 63 is "present" */
    static uint64_t entries[BLOCKS_PER_READ * PAGES_PER_BLOCK];

    for (uint64_t start = mapping->start; start < mapping->end;
         start += BLOCKS_PER_READ * BLOCK_SIZE) {
        size_t page_count =
            MIN(sizeof entries / sizeof *entries, (mapping->end - start) / PAGE_SIZE);
        struct memory_block block = {.address = start};

        if (pread(pagemap_fd, entries, page_count * sizeof *entries,
                  (off_t)(start / PAGE_SIZE * sizeof *entries)) < 0)
            memset(entries, 0x80, sizeof entries); /* every page may have been written */
        for (size_t i = 0; i < page_count; i++) {
            if (entries[i] >> BIT_SWAPPED &&
                (mapping->shared || !(entries[i] >> BIT_FILE_OR_SHARED & 1)) &&
                !is_ignored(position, start + i * PAGE_SIZE, PAGE_SIZE))
                block.page_mask |= 1ULL << i % PAGES_PER_BLOCK;
            if ((i + 1) % PAGES_PER_BLOCK == 0 || i + 1 == page_count) {
                add_block(position, thread, block);
                block = (struct memory_block){.address = block.address + BLOCK_SIZE};
            }
        }
    }
}

static void add_mappings(struct position *position, pid_t thread, const struct address_space *space)
{
    int pagemap_fd = tracee_open_file(thread, "pagemap", O_RDONLY);

    for (size_t i = 0; i < space->count; i++)
        if (is_hashed(space, &space->mappings[i]))
            add_mapping(position, thread, pagemap_fd, &space->mappings[i]);
    close(pagemap_fd);
}

static struct position *allocate_position(const struct address_space *space)
{
    size_t block_count = MAX_HOT_PAGES;

    for (size_t i = 0; i < space->count; i++)
        if (is_hashed(space, &space->mappings[i]))
            block_count += howmany(space->mappings[i].end - space->mappings[i].start, BLOCK_SIZE);
    struct position *position = malloc(sizeof *position + MAX_WITNESSES * sizeof(struct witness) +
                                       block_count * sizeof(struct memory_block));
    if (!position)
        abort();
    return memset(position, 0, sizeof *position);
}

void capture_position(pid_t thread, const struct address_space *space, bool has_baseline)
{
    static const uint64_t zeros[WORDS_PER_PAGE];
    struct position *position = allocate_position(space);
    struct hot_pages pages;
    int fd = positions_open(O_WRONLY | O_CREAT | O_APPEND);

    tracee_get_registers(thread, &position->registers);
    position_read_vector_registers(thread, position);
    position->cpu_identity = get_cpu_identity();
    find_ignored_ranges(position, thread, space);
    find_hot_pages(&pages, thread, space, &position->registers);
    for (size_t i = 0; has_baseline && i < baseline.pages.count; i++)
        add_witnesses(position, thread, baseline.pages.addresses[i], baseline.words[i],
                      MIN(position->witness_count + MAX_CHANGED_WORDS_PER_PAGE, MAX_CHANGED_WORDS));
    for (size_t i = 0; has_baseline && i < baseline.static_page_count; i++)
        add_witnesses(
            position, thread, baseline.static_addresses[i], baseline.static_words[i],
            MIN(position->witness_count + MAX_CHANGED_WORDS_PER_PAGE, 2 * MAX_CHANGED_WORDS));
    for (size_t i = 0; !has_baseline && i < pages.count; i++)
        add_witnesses(position, thread, pages.addresses[i], zeros, MAX_WITNESSES);
    /* These are compared first, and must match on any CPU. */
    for (size_t i = 0; i < pages.count; i++)
        add_block(position, thread,
                  (struct memory_block){pages.addresses[i], .page_mask = 1, .is_hot = true});
    add_mappings(position, thread, space);

    /* If the record cannot be stored, the tag makes replay fail instead of guessing. */
    off_t offset = lseek(fd, 0, SEEK_END);
    position->registers.gs_base = POSITION_TAG_BASE + offset;
    if (write(fd, position, position_get_size(position)) != (ssize_t)position_get_size(position))
        position->registers.gs_base = 2 * POSITION_TAG_BASE - 1;
    /* Unless the thread was killed meanwhile, in which case its exit stop needs a new position. */
    tracee_control(PTRACE_POKEUSER, thread, offsetof(struct user, regs.gs_base),
                   (void *)position->registers.gs_base);
    free(position);
}
