/* Maps MPI handles to journal ids. Needs the writer's lock. */
#pragma once

#include <stddef.h>

#include "common/journal_format.h"
#include "shim/pmpi/pmpi.h"

enum handle_class { CLASS_COMM = 1, CLASS_WINDOW, CLASS_FILE, CLASS_TYPE, CLASS_OPERATION };

struct handle_info {
    uint32_t id; /* journal id; 0 for an unknown handle */
    int rank;
    int peer_count; /* the size of the remote group, or else of the only one */
    bool is_inter;
};

struct handle_slot {
    uint64_t key;
    struct handle_info info;
};

/* Declared here so that the lookups of each call are inlined. */
extern __attribute__((visibility("hidden"))) struct handle_table {
    struct handle_slot *slots;
    size_t capacity, used;
} handle_table;

static inline uint64_t make_handle_key(enum handle_class class, mpi_word handle)
{
    return handle ^ (uint64_t) class << 60;
}

static inline struct handle_slot *find_handle_slot(uint64_t key)
{
    struct handle_slot *slots = handle_table.slots;
    size_t i = key * UINT64_C(0x9e3779b97f4a7c15) >> 32;

    while (slots[i &= handle_table.capacity - 1].key != key && slots[i].key)
        i++;
    return &slots[i];
}

static inline struct handle_info handle_find(enum handle_class class, mpi_word handle)
{
    return find_handle_slot(make_handle_key(class, handle))->info;
}

void handle_set(enum handle_class class, mpi_word handle, struct handle_info info);
