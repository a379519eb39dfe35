/* Parses an ELF dynamic section, in this process's memory or, through a callback, in another's. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>

/* The value of each tag below DT_NUM, such as values[DT_SYMTAB]. An absent tag's value is 0. */
struct elf_dynamic {
    uint64_t values[DT_NUM];
    uint64_t relative_count; /* DT_RELACOUNT */
};

typedef bool memory_reader(void *context, uint64_t address, void *buffer, size_t size);

/* Returns the first of the `count` program headers that has this `type`, or NULL. */
static inline const Elf64_Phdr *elf_find_segment(const Elf64_Phdr *headers, int count,
                                                 unsigned type)
{
    for (int i = 0; i < count; i++)
        if (headers[i].p_type == type)
            return &headers[i];
    return NULL;
}

/* Stops at DT_NULL, after `size` bytes or at a failed read. A NULL `reader` reads local memory. */
static inline struct elf_dynamic elf_parse_dynamic(uint64_t address, size_t size,
                                                   memory_reader *reader, void *context)
{
    struct elf_dynamic dynamic = {0};
    Elf64_Dyn entry;

    for (; size >= sizeof entry; address += sizeof entry, size -= sizeof entry) {
        if (!reader)
            entry = *(const Elf64_Dyn *)address;
        if ((reader && !reader(context, address, &entry, sizeof entry)) || entry.d_tag == DT_NULL)
            break;
        if ((uint64_t)entry.d_tag < DT_NUM)
            dynamic.values[entry.d_tag] = entry.d_un.d_val;
        else if (entry.d_tag == DT_RELACOUNT)
            dynamic.relative_count = entry.d_un.d_val;
    }
    return dynamic;
}
