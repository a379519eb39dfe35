/* An open-addressing hash table from handles to ids. Libraries reuse handles, so it stays small. */
#include "shim/pmpi/handles.h"

#include <stdlib.h>

#include "shim/shim.h"

enum { MIN_CAPACITY = 512 };

static struct handle_slot initial_slots[MIN_CAPACITY];
struct handle_table handle_table = {initial_slots, MIN_CAPACITY, 0};

/* Drops freed handles, and resizes the table to a load factor of at most 1/4. */
static void rehash_table(void)
{
    struct handle_slot *old = handle_table.slots;
    size_t old_capacity = handle_table.capacity;

    handle_table.used = 0;
    for (size_t i = 0; i < old_capacity; i++)
        handle_table.used += old[i].info.id != 0;
    handle_table.capacity = MIN_CAPACITY;
    while (handle_table.capacity < 4 * handle_table.used)
        handle_table.capacity *= 2;
    handle_table.slots = calloc(handle_table.capacity, sizeof *handle_table.slots);
    if (!handle_table.slots)
        shim_fail("out of memory for the call journal.");
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].info.id)
            *find_handle_slot(old[i].key) = old[i];
    if (old != initial_slots)
        free(old);
}

void handle_set(enum handle_class class, mpi_word handle, struct handle_info info)
{
    struct handle_slot *slot = find_handle_slot(make_handle_key(class, handle));

    handle_table.used += !slot->key;
    *slot = (struct handle_slot){make_handle_key(class, handle), info};
    if (handle_table.used > handle_table.capacity / 2)
        rehash_table();
}
