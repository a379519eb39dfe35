/* Reads the loader's list of libraries from a replay's memory. */
#include "cli/gdb/library_list.h"

#include <link.h>

#include "common/elf_dynamic.h"
#include "replay/address_space.h"

enum { MAX_SEGMENTS = 64, MAX_LIBRARIES = 1 << 16, NAME_CHUNK_SIZE = 512 };

/* `lines` is /proc/PID/maps. NULL unless a file is mapped at `address`. */
static const char *find_mapped_path(GStrv lines, uint64_t address)
{
    for (char *rest; *lines; lines++)
        if (strtoull(*lines, &rest, 16) <= address && *rest == '-' &&
            address < strtoull(rest + 1, NULL, 16))
            return strchr(*lines, '/');
    return NULL;
}

static uint64_t find_first_mapping(GStrv lines, const char *path)
{
    for (; path && *lines; lines++)
        if (g_strcmp0(strchr(*lines, '/'), path) == 0)
            return strtoull(*lines, NULL, 16);
    return 0;
}

static bool read_memory(void *process, uint64_t address, void *buffer, size_t size)
{
    return replay_read_data(process, address, buffer, size);
}

/* The address of the loader's struct r_debug, or 0. */
static uint64_t find_debug_address(struct replay_process *process, GStrv lines)
{
    uint64_t base =
        find_first_mapping(lines, find_mapped_path(lines, replay_read_entry_point(process)));
    Elf64_Phdr segments[MAX_SEGMENTS];
    Elf64_Ehdr header;

    if (!read_memory(process, base, &header, sizeof header) || header.e_phnum > MAX_SEGMENTS ||
        !read_memory(process, base + header.e_phoff, segments, header.e_phnum * sizeof *segments))
        return 0;
    const Elf64_Phdr *segment = elf_find_segment(segments, header.e_phnum, PT_DYNAMIC);
    uint64_t bias = header.e_type == ET_EXEC ? 0 : base;

    if (!segment)
        return 0;
    return elf_parse_dynamic(bias + segment->p_vaddr, segment->p_memsz, read_memory, process)
        .values[DT_DEBUG];
}

/* Returns a new string, or NULL unless it is readable and valid in XML. */
static char *read_name(struct replay_process *process, uint64_t address)
{
    char name[PATH_MAX + NAME_CHUNK_SIZE] = "";

    /* An aligned chunk does not cross into an unmapped page. */
    for (size_t length = 0, size; !memchr(name, 0, length); length += size) {
        size = NAME_CHUNK_SIZE - (address + length) % NAME_CHUNK_SIZE;
        if (length >= PATH_MAX || !read_memory(process, address + length, name + length, size))
            return NULL;
    }
    for (const char *next = name; *next; next++)
        if (!g_ascii_isprint(*next))
            return NULL;
    return g_strdup(name);
}

char *format_library_list(struct replay_process *process, bool uses_mapped_paths)
{
    g_autofree char *maps = replay_read_maps(process);
    g_auto(GStrv) lines = g_strsplit(maps, "\n", -1);
    uint64_t debug_address = find_debug_address(process, lines);
    struct link_map entry;
    struct r_debug debug;

    if (!debug_address || !read_memory(process, debug_address, &debug, sizeof debug))
        return NULL;
    if (debug.r_version > 1 && !uses_mapped_paths) /* dlmopen has added other lists */
        return NULL;
    uint64_t head = (uintptr_t)debug.r_map, address = head; /* the program's own entry */
    g_autoptr(GString) list = g_string_new(NULL);

    g_string_printf(list, "<library-list-svr4 version=\"1.0\" main-lm=\"0x%lx\">", head);
    for (int count = 0;
         count < MAX_LIBRARIES && address && read_memory(process, address, &entry, sizeof entry);
         count++, address = (uintptr_t)entry.l_next) {
        g_autofree char *path = uses_mapped_paths
                                    ? g_strdup(find_mapped_path(lines, (uintptr_t)entry.l_ld))
                                    : read_name(process, (uintptr_t)entry.l_name);

        if (address == head)
            continue;
        if (!path && !uses_mapped_paths)
            return NULL;
        if (!path || !*path)
            continue;
        g_autofree char *element = g_markup_printf_escaped(
            "<library name=\"%s\" lm=\"0x%lx\" l_addr=\"0x%lx\" l_ld=\"0x%lx\" lmid=\"0x%lx\"/>",
            path, address, entry.l_addr, (uintptr_t)entry.l_ld, debug_address);
        g_string_append(list, element);
    }
    return g_strconcat(list->str, "</library-list-svr4>", NULL);
}
