/*
 * The file of a counterless trace that identifies where signals, thread switches and kills fell
 * inside computations. It is a sequence of `struct position`, each followed by its arrays.
 *
 * At a position, the thread's otherwise unused gs_base register gets a new tag, which is the
 * record's offset plus POSITION_TAG_BASE. rr stores and compares that register like any other.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/user.h>

#define POSITIONS_FILE "rrmpi-positions"
#define POSITION_TAG_BASE (1ULL << 40)

/* Replay prints this, with the tag, if the thread reaches its next system call with no match. */
#define POSITION_MISSED_FORMAT "no match for position tag 0x%llx"

static inline bool is_position_tag(uint64_t gs_base)
{
    return gs_base / POSITION_TAG_BASE == 1;
}

enum { XMM_WORD_COUNT = 32, PAGES_PER_BLOCK = 64 };

/* A word of memory that is likely to tell iterations apart. */
struct witness {
    uint64_t address, value;
};

/* Bit i of `page_mask` selects the i-th page from `address`. `hash` covers the selected pages. */
struct memory_block {
    uint64_t address, page_mask, hash;
    uint64_t is_hot; /* the thread's registers, stack or code point to it */
};

struct position {
    struct user_regs_struct registers;
    uint64_t xmm[XMM_WORD_COUNT];
    uint64_t wide_register_hash; /* of the AVX and AVX-512 state */
    uint64_t cpu_identity;       /* the results of cpuid that differ between the CPUs of a host */
    /* Address ranges that are hashed as zeros: the dead stack, and the process's environment. */
    struct address_range {
        uint64_t start, end;
    } ignored[2];
    uint32_t witness_count, block_count;
    struct witness witnesses[]; /* the blocks follow */
};
