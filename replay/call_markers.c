/* Locates the shim's call markers in a replay's memory, and reads and watches them. */
#include "replay/call_markers.h"

#include "common/elf_dynamic.h"
#include "common/journal_format.h"
#include "replay/execution.h"

/* Symbols are read from the replay's memory, since the file may have been rebuilt or moved. */
struct library {
    uint64_t base, size; /* of the first segment, which has the headers and the dynamic symbols */
    char *image;
    uint64_t symbols_offset, strings_offset;
};

static bool read_first_segment(struct replay_process *process, const char *pattern,
                               struct library *library)
{
    g_autofree char *maps = replay_read_maps(process);
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    int position;

    if (!g_regex_match(regex, maps, 0, &match) ||
        !g_match_info_fetch_pos(match, 0, &position, NULL))
        return false;
    char *line = maps + position;
    while (line > maps && line[-1] != '\n')
        line--;
    library->base = strtoull(line, &line, 16);
    library->size = strtoull(line + strlen("-"), NULL, 16) - library->base;
    Elf64_Ehdr header;
    Elf64_Phdr segment;

    if (!replay_read_memory(process, library->base, &header, sizeof header))
        return false;
    /* While the loader is at work, this mapping spans all the segments. */
    for (int i = 0; i < header.e_phnum &&
                    replay_read_memory(process, library->base + header.e_phoff + i * sizeof segment,
                                       &segment, sizeof segment);
         i++)
        if (segment.p_type == PT_LOAD && !segment.p_offset)
            library->size = MIN(library->size, segment.p_filesz);
    library->image = g_malloc0(library->size + 1);
    return replay_read_memory(process, library->base, library->image, library->size) &&
           memcmp(library->image, ELFMAG, SELFMAG) == 0;
}

static bool read_remote_memory(void *process, uint64_t address, void *buffer, size_t size)
{
    return replay_read_memory(process, address, buffer, size);
}

static bool find_tables(struct replay_process *process, struct library *library)
{
    const Elf64_Ehdr *header = (void *)library->image;
    const Elf64_Phdr *segment =
        elf_find_segment((void *)(library->image + header->e_phoff), header->e_phnum, PT_DYNAMIC);

    if (!segment)
        return false;
    struct elf_dynamic dynamic = elf_parse_dynamic(library->base + segment->p_vaddr,
                                                   segment->p_memsz, read_remote_memory, process);
    /* The loader may or may not have added the base to these yet. */
    library->symbols_offset = dynamic.values[DT_SYMTAB] % library->base;
    library->strings_offset = dynamic.values[DT_STRTAB] % library->base;
    return true;
}

static uint64_t find_symbol(const struct library *library, const char *name)
{
    for (uint64_t offset = library->symbols_offset; offset + sizeof(Elf64_Sym) <= library->size;
         offset += sizeof(Elf64_Sym)) {
        const Elf64_Sym *symbol = (void *)(library->image + offset);
        uint64_t name_offset = library->strings_offset + symbol->st_name;

        if (symbol->st_value && name_offset < library->size &&
            strcmp(library->image + name_offset, name) == 0)
            return library->base + symbol->st_value;
    }
    return 0;
}

void find_library_symbols(struct replay_process *process, const char *pattern,
                          const char *const *names, uint64_t *addresses, size_t count)
{
    struct library library = {0};
    bool is_loaded =
        read_first_segment(process, pattern, &library) && find_tables(process, &library);

    for (size_t i = 0; i < count; i++)
        addresses[i] = is_loaded ? find_symbol(&library, names[i]) : 0;
    g_free(library.image);
}

bool markers_locate(struct replay_process *process)
{
    static const char *const names[] = {"rrmpi_call", "rrmpi_begun", "rrmpi_returned"};
    uint64_t addresses[G_N_ELEMENTS(names)];

    if (process->markers.call)
        return true;
    find_library_symbols(process, "/librrmpi\\.so", names, addresses, G_N_ELEMENTS(names));
    process->markers = (struct marker_addresses){addresses[0], addresses[1], addresses[2]};
    return process->markers.call;
}

bool markers_run_until_loaded(struct replay_process *process, GError **error)
{
    if (markers_locate(process))
        return true;
    struct breakpoint entry = {BREAK_SOFTWARE, {replay_read_entry_point(process), 1}, 0};
    g_autoptr(breakpoint_set) breakpoints = breakpoint_set_add(breakpoint_set_new(), entry);

    do {
        if (!replay_continue(process, breakpoints, error))
            return false;
    } while (!stop_is_breakpoint(&process->stop));
    return markers_locate(process) || replay_set_error(process, error, "did not load librrmpi.so");
}

static struct call_marker make_marker(uint64_t array, uint32_t call)
{
    return (struct call_marker){array + call % JOURNAL_MARKER_COUNT * sizeof call, call};
}

struct call_marker get_begin_marker(const struct replay_process *process, uint32_t call)
{
    return make_marker(process->markers.begun, call);
}

struct call_marker get_return_marker(const struct replay_process *process, uint32_t call)
{
    return make_marker(process->markers.returned, call);
}

static uint32_t read_word(struct replay_process *process, uint64_t address)
{
    uint32_t word;

    return replay_read_memory(process, address, &word, sizeof word) ? word : 0;
}

static bool is_marker_stored(struct replay_process *process, struct call_marker marker)
{
    uint32_t word = read_word(process, marker.address);

    return word >= marker.call && (word - marker.call) % JOURNAL_MARKER_COUNT == 0;
}

/*
 * While the loader maps the library, the markers' addresses temporarily hold other bytes of its
 * file, which are often small numbers. So the other markers must be consistent with this one.
 */
bool is_marker_reached(struct replay_process *process, struct call_marker marker)
{
    return !marker.call ||
           (is_marker_stored(process, marker) && read_last_call(process) >= marker.call &&
            is_marker_stored(process, get_begin_marker(process, marker.call)));
}

bool run_to_marker(struct replay_process *process, struct call_marker marker, GError **error)
{
    g_autoptr(breakpoint_set) breakpoints =
        breakpoint_set_add(breakpoint_set_new(), make_marker_watchpoint(marker));

    while (!is_marker_reached(process, marker))
        if (!replay_continue(process, breakpoints, error))
            return false;
    return true;
}

bool move_to_call_begin(struct replay_process *process, uint32_t call, GError **error)
{
    return replay_rewind(process, call, error) && markers_run_until_loaded(process, error) &&
           run_to_marker(process, get_begin_marker(process, call), error);
}

struct replay_process *start_at_call(struct replay_engine *engine, int rank, uint32_t call,
                                     GError **error)
{
    struct replay_process *process = replay_acquire(engine, rank, error);

    if (process && !move_to_call_begin(process, call, error))
        g_clear_pointer(&process, replay_release);
    return process;
}

uint32_t read_last_call(struct replay_process *process)
{
    if (!markers_locate(process) || !is_marker_stored(process, get_begin_marker(process, 1)))
        return 0;
    return read_word(process, process->markers.call);
}
