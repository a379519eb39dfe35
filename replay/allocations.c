/* Nothing traces malloc: the heap is walked from its start, by the sizes in glibc's chunk headers.
 */
#include "replay/allocations.h"

#include <dwarf.h>
#include <sys/user.h>
#include <unistd.h>

#include "replay/address_space.h"
#include "replay/modules.h"

enum {
    WORD_SIZE = 8,
    CHUNK_HEADER_SIZE = 16, /* the size of the previous chunk if that is free, and its own size */
    MIN_CHUNK_SIZE = 32,
    PREVIOUS_IN_USE = 1,
    IS_MAPPED = 2,
    SIZE_FLAGS = 7,
    SAFE_LINK_SHIFT = 12,
    BLOCK_SIZE = 1 << 16,
    MAX_KNOWN_CHUNKS = 256,
};

/* The heap and the stack are further than this from each other, and from the libraries. */
static const uint64_t MAX_SEGMENT_SIZE = UINT64_C(1) << 40;

/* Returns 0 if `address` is not mapped. */
static uint64_t read_word(const struct allocation_finder *finder, uint64_t address)
{
    uint64_t word;

    return replay_read_data(finder->process, address, &word, sizeof word) ? word : 0;
}

static bool find_static(struct allocation_finder *finder, uint64_t address,
                        struct allocation *found)
{
    Dwfl_Module *module = dwfl_addrmodule(finder->modules, address);
    GElf_Off offset;
    GElf_Sym symbol;
    const char *name =
        module ? dwfl_module_addrinfo(module, address, &offset, &symbol, NULL, NULL, NULL) : NULL;

    if (!name || GELF_ST_TYPE(symbol.st_info) != STT_OBJECT || offset >= symbol.st_size)
        return false;
    uint64_t low = address - offset, high = low + symbol.st_size;
    /* The compiler appends a number to the name of a function's static variable. */
    g_autofree char *variable = g_strndup(name, strcspn(name, "."));

    *found = (struct allocation){ALLOCATION_STATIC, low, high, g_intern_string(variable), high};
    return true;
}

/* The only operation of the location `name` of `die`, or NULL. */
static const Dwarf_Op *get_single_operation(Dwarf_Die *die, unsigned name, Dwarf_Addr pc)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *operations;
    size_t count;

    return dwarf_getlocation_addr(dwarf_attr(die, name, &attribute), pc, &operations, &count, 1) ==
                       1 &&
                   count == 1
               ? operations
               : NULL;
}

/* Returns 0 if it is not one of the forms that GCC and Clang use. */
static uint64_t get_frame_base(Dwarf_Die *function, Dwarf_Addr pc, const struct allocation *frame)
{
    const Dwarf_Op *base = get_single_operation(function, DW_AT_frame_base, pc);

    switch (base ? base->atom : 0) {
    case DW_OP_call_frame_cfa:
        return frame->high + WORD_SIZE;
    case DW_OP_reg6:
        return frame->high - WORD_SIZE;
    case DW_OP_reg7:
        return frame->low;
    default:
        return 0;
    }
}

/* Variables may share memory, so the one that extends furthest is chosen. */
static void match_variable(Dwarf_Die *variable, Dwarf_Addr pc, uint64_t base, uint64_t address,
                           struct allocation *frame)
{
    const Dwarf_Op *location = get_single_operation(variable, DW_AT_location, pc);
    Dwarf_Attribute attribute;
    Dwarf_Word size;
    Dwarf_Die type;

    if (!location || location->atom != DW_OP_fbreg || !dwarf_diename(variable) ||
        !dwarf_formref_die(dwarf_attr_integrate(variable, DW_AT_type, &attribute), &type) ||
        dwarf_aggregate_size(&type, &size) != 0)
        return;
    uint64_t low = base + location->number;
    if (address - low < size && low + size > frame->variable_high) {
        frame->variable = g_intern_string(dwarf_diename(variable));
        frame->variable_high = low + size;
    }
}

/* `base` is 0 outside the function that has `pc`. dwarf_getscopes would skip Fortran modules. */
static void search_scope(Dwarf_Die *scope, Dwarf_Addr pc, uint64_t base, uint64_t address,
                         struct allocation *frame)
{
    Dwarf_Die die;

    for (int status = dwarf_child(scope, &die); !status; status = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);

        if (tag == DW_TAG_variable && base)
            match_variable(&die, pc, base, address, frame);
        else if (dwarf_haspc(&die, pc) > 0)
            search_scope(&die, pc,
                         tag == DW_TAG_subprogram ? get_frame_base(&die, pc, frame) : base, address,
                         frame);
        else if (tag == DW_TAG_module || tag == DW_TAG_namespace || tag == DW_TAG_subprogram)
            search_scope(&die, pc, 0, address, frame);
    }
}

static void find_local_variable(Dwfl *modules, uint64_t pc, uint64_t address,
                                struct allocation *frame)
{
    Dwarf_Addr bias = 0;
    Dwarf_Die *unit = dwfl_addrdie(modules, pc, &bias);

    if (unit)
        search_scope(unit, pc - bias, 0, address, frame);
}

static bool find_frame(struct allocation_finder *finder, uint64_t address, struct allocation *found)
{
    if (address - replay_read_register(finder->process, REGISTER_RSP) > MAX_SEGMENT_SIZE)
        return false;
    g_autoptr(GArray) frames = replay_unwind_modules(finder->process, finder->modules, 0);

    for (guint i = 1; i + 1 < frames->len; i++) {
        *found = (struct allocation){ALLOCATION_FRAME, get_snapshot_frame(frames, i)->stack_pointer,
                                     .high = get_snapshot_frame(frames, i + 1)->stack_pointer -
                                             WORD_SIZE};
        if (found->low <= address && address < found->high) {
            find_local_variable(finder->modules, read_frame_address(finder->process, frames, i),
                                address, found);
            return true;
        }
    }
    return false;
}

/* `chunk` has `size` bytes. The last chunk is the free rest of the heap, and ends with a page. */
static struct allocation classify_chunk(const struct allocation_finder *finder, uint64_t chunk,
                                        uint64_t size)
{
    uint64_t next = chunk + size, next_size = read_word(finder, next + WORD_SIZE);
    struct allocation found = {ALLOCATION_UNKNOWN, chunk + CHUNK_HEADER_SIZE,
                               .high = next + WORD_SIZE};

    if (next_size & PREVIOUS_IN_USE)
        found.kind = ALLOCATION_HEAP;
    else if (next_size ? read_word(finder, next) == size : next % PAGE_SIZE == 0)
        found.kind = ALLOCATION_FREE;
    return found;
}

static struct allocation walk_heap(const struct allocation_finder *finder, uint64_t address)
{
    g_autofree uint64_t *block = g_malloc(BLOCK_SIZE);
    uint64_t block_start = 0, block_size = 0;

    for (uint64_t chunk = finder->heap_start, size; chunk + CHUNK_HEADER_SIZE <= address;
         chunk += size) {
        if (chunk + CHUNK_HEADER_SIZE > block_start + block_size) {
            block_start = chunk;
            block_size = MIN(BLOCK_SIZE, address - chunk);
            if (!replay_read_data(finder->process, chunk, block, block_size))
                break;
        }
        size = block[(chunk - block_start) / WORD_SIZE + 1] & ~(uint64_t)PREVIOUS_IN_USE;
        if (size < MIN_CHUNK_SIZE || size % CHUNK_HEADER_SIZE || size > MAX_SEGMENT_SIZE)
            break;
        if (address < chunk + size + WORD_SIZE)
            return classify_chunk(finder, chunk, size);
    }
    return (struct allocation){0};
}

static struct allocation find_chunk(struct allocation_finder *finder, uint64_t low, uint64_t high)
{
    ARRAY_FOREACH (known, finder->known_chunks)
        if (known->low <= low && high <= known->high &&
            (read_word(finder, known->low - WORD_SIZE) & ~(uint64_t)SIZE_FLAGS) ==
                known->high - known->low + WORD_SIZE &&
            read_word(finder, known->high) & PREVIOUS_IN_USE)
            return *known;
    struct allocation found = walk_heap(finder, low);

    finder->known_chunks.count %= MAX_KNOWN_CHUNKS;
    if (found.kind == ALLOCATION_HEAP)
        *array_append(finder->known_chunks) = found;
    return found;
}

/* Only a pointer into its first page identifies such a chunk. */
static struct allocation find_mapped_chunk(const struct allocation_finder *finder, uint64_t address)
{
    uint64_t chunk = address - address % PAGE_SIZE, header[2];

    if (address < chunk + CHUNK_HEADER_SIZE ||
        !replay_read_data(finder->process, chunk, header, sizeof header) || header[0] ||
        header[1] % PAGE_SIZE != IS_MAPPED || header[1] < 2 * BLOCK_SIZE ||
        !replay_read_data(finder->process, chunk + header[1] - IS_MAPPED - 1, header, 1))
        return (struct allocation){0};
    return (struct allocation){ALLOCATION_MAPPED, chunk + CHUNK_HEADER_SIZE,
                               .high = chunk + header[1] - IS_MAPPED};
}

static uint64_t find_heap_start(struct replay_process *process)
{
    g_autofree char *maps = replay_read_maps(process);
    const char *name = strstr(maps, " [heap]");
    const char *line = name ? memrchr(maps, '\n', name - maps) : NULL;

    return line ? strtoull(line + 1, NULL, 16) : 0;
}

struct allocation find_allocation(struct allocation_finder *finder, uint64_t low, uint64_t high)
{
    struct allocation found;

    if (!finder->modules) {
        finder->modules = replay_open_modules(finder->process);
        finder->heap_start = find_heap_start(finder->process);
    }
    if (find_static(finder, low, &found))
        return found;
    if (finder->heap_start && low - finder->heap_start < MAX_SEGMENT_SIZE)
        return find_chunk(finder, low, high);
    return find_frame(finder, low, &found) ? found : find_mapped_chunk(finder, low);
}

void allocation_finder_clear(struct allocation_finder *finder)
{
    g_clear_pointer(&finder->modules, dwfl_end);
    array_free(finder->known_chunks);
}

enum { GUARD_END, GUARD_SIZE, GUARD_LINK };

struct allocation_guards read_guards(struct allocation_finder *finder,
                                     const struct allocation *allocation)
{
    return (struct allocation_guards){{
        [GUARD_END] = read_word(finder, allocation->high),
        [GUARD_SIZE] = read_word(finder, allocation->low - WORD_SIZE) & ~(uint64_t)SIZE_FLAGS,
        [GUARD_LINK] = read_word(finder, allocation->low),
    }};
}

/* A chunk in the thread cache counts as in use, but starts with a link and the cache's key. */
static bool is_cached_chunk(struct allocation_finder *finder, uint64_t address, uint64_t link)
{
    uint64_t next = link ^ address >> SAFE_LINK_SHIFT;

    return !next ||
           (next % CHUNK_HEADER_SIZE == 0 && next - finder->heap_start < MAX_SEGMENT_SIZE) ||
           read_word(finder, address + WORD_SIZE) == finder->heap_start + CHUNK_HEADER_SIZE;
}

uint64_t find_changed_guard(struct allocation_finder *finder, const struct allocation *allocation,
                            const struct allocation_guards *before)
{
    struct allocation_guards now = read_guards(finder, allocation);

    if (allocation->kind == ALLOCATION_FRAME)
        return now.words[GUARD_END] != before->words[GUARD_END] ? allocation->high : 0;
    if (allocation->kind != ALLOCATION_HEAP)
        return 0;
    if (now.words[GUARD_SIZE] != before->words[GUARD_SIZE])
        return allocation->low - WORD_SIZE;
    if (!(now.words[GUARD_END] & PREVIOUS_IN_USE))
        return allocation->high;
    return now.words[GUARD_LINK] != before->words[GUARD_LINK] &&
                   is_cached_chunk(finder, allocation->low, now.words[GUARD_LINK])
               ? allocation->low
               : 0;
}
