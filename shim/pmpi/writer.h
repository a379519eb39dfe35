/*
 * Appends to the journal with plain stores to a mapping. Everything written between writer_begin
 * and writer_end is committed atomically. The same lock protects the journal's tables.
 */
#pragma once

#include <string.h>

#include "common/journal_format.h"
#include "shim/shim.h"

struct writer {
    uint64_t *next, *end; /* in the mapped segment */
    uint64_t words, hash;
    volatile struct journal_header *header; /* NULL while this process has no journal */
    void *_Atomic owner;
    void *last_owner;
};

extern __attribute__((visibility("hidden"))) struct writer writer;

/* Its address identifies the thread. Its value is the thread number plus 1, or 0 if unassigned. */
extern THREAD_LOCAL uint32_t writer_thread;

/* Creates the journal, unless there is no trace or an earlier process of this rank created it. */
void writer_open(void);
/* Creates CHILD_JOURNAL_FILE, if the journal's process is still running. It has one segment. */
bool writer_open_for_child(void);

uint64_t *writer_map_next_segment(void);
void writer_switch_thread(void);
void writer_wait_for_lock(void);

/* Also false in a signal handler that interrupted this thread while it held the lock. */
static inline bool writer_is_ready(void)
{
    return writer.header &&
           atomic_load_explicit(&writer.owner, memory_order_relaxed) != &writer_thread;
}

/* rr runs one thread at a time, so one instruction is atomic without the costly lock prefix. */
static inline bool writer_try_lock(void)
{
    void *holder = NULL;

    __asm__ volatile("cmpxchg %2, %1"
                     : "+a"(holder), "+m"(writer.owner)
                     : "r"(&writer_thread)
                     : "memory", "cc");
    return !holder;
}

static inline void writer_begin(void)
{
    if (!writer_try_lock())
        writer_wait_for_lock();
    /* A new thread may reuse the TLS address of one that has exited. */
    if (writer.last_owner != &writer_thread || !writer_thread)
        writer_switch_thread();
}

static inline void writer_end(void)
{
    atomic_thread_fence(memory_order_release);
    writer.header->commit = journal_pack_checked(writer.words, writer.hash);
    atomic_store_explicit(&writer.owner, NULL, memory_order_release);
}

/* `size` must be a multiple of 8. */
static inline void write_bytes(const void *bytes, size_t size)
{
    uint64_t *next = writer.next, hash = writer.hash;

    for (size_t offset = 0; offset < size; offset += sizeof(uint64_t)) {
        uint64_t word;

        if (__builtin_expect(next == writer.end, false))
            next = writer_map_next_segment();
        memcpy(&word, (const char *)bytes + offset, sizeof word);
        *next++ = word;
        hash = journal_hash(hash, word);
    }
    writer.next = next;
    writer.hash = hash;
    writer.words += size / sizeof(uint64_t);
}

/* write_bytes for [`words`, `end`), with one capacity check if they fit into the segment. */
static inline void write_words(const uint64_t *words, const uint64_t *end)
{
    uint64_t *next = writer.next, hash = writer.hash;
    ptrdiff_t count = end - words;

    if (__builtin_expect(count > writer.end - next, false)) {
        write_bytes(words, count * sizeof *words);
        return;
    }
    for (ptrdiff_t i = 0; i < count; i++)
        hash = journal_hash(hash, next[i] = words[i]);
    writer.next = next + count;
    writer.hash = hash;
    writer.words += count;
}

static inline void write_word(uint64_t word)
{
    write_bytes(&word, sizeof word);
}

static inline void write_record(enum record_type type, uint32_t id, uint32_t value)
{
    write_word(encode_record(type, id, value));
}

/* Writes a definition record: `fixed`, followed by `rest` zero-padded to a whole word. */
void write_definition(enum record_type type, uint32_t id, const void *fixed, size_t fixed_size,
                      const void *rest, size_t rest_size);
