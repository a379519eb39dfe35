/* Finds the functions and lines of a site's addresses, with libdw. */
#include "analysis/symbols.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <sys/stat.h>

#include "analysis/demangle.h"
#include "analysis/extensions.h"
#include "analysis/fortran_lines.h"
#include "analysis/user_frames.h"
#include "rr/mapped_files.h"

/* A program or library as it was recorded. `size` is 0 if the file had already been deleted. */
struct module_file {
    const char *path;
    uint64_t size, modified;
};

struct module_search {
    struct module_file module;
    char *found;
};

static bool match_mapping(const struct map *map, void *context, GError **error G_GNUC_UNUSED)
{
    struct module_search *search = context;
    struct stat file;

    if (!search->found && map->backing && strcmp(map->original, search->module.path) == 0 &&
        stat(map->path, &file) == 0 &&
        (!search->module.size || (uint64_t)file.st_size == search->module.size) &&
        (*map->backing != '/' || (uint64_t)file.st_mtime == search->module.modified))
        search->found = g_strdup(map->path);
    return true;
}

/* If the module was rebuilt or is on another machine, uses the copy in the trace. */
static char *find_module_file(const struct journal *journal, struct module_file module)
{
    struct module_search search = {module, NULL};
    struct stat file;

    if (stat(module.path, &file) == 0 && S_ISREG(file.st_mode) &&
        (uint64_t)file.st_size == module.size && (uint64_t)file.st_mtime == module.modified)
        return g_strdup(module.path);
    maps_read(journal->rank->trace, match_mapping, &search, NULL);
    return search.found;
}

static Dwfl_Module *open_module(const struct journal *journal, struct module_file module)
{
    static const Dwfl_Callbacks callbacks = {.find_elf = dwfl_build_id_find_elf,
                                             .find_debuginfo = dwfl_standard_find_debuginfo};
    g_autofree char *path = find_module_file(journal, module);
    Dwfl *session = path ? dwfl_begin(&callbacks) : NULL;

    if (!session)
        return NULL;
    g_unsetenv("DEBUGINFOD_URLS"); /* libdw has no other way to disable downloads */
    Dwfl_Module *opened = dwfl_report_elf(session, module.path, path, -1, 0, true);
    dwfl_report_end(session, NULL, NULL);
    return opened;
}

/* Clang emits no .debug_aranges, which dwfl_module_addrdie requires. */
static Dwarf_Die *find_compilation_unit(Dwfl_Module *module, uint64_t address, Dwarf_Addr *bias)
{
    Dwarf_Die *unit = dwfl_module_addrdie(module, address, bias);

    if (unit && dwarf_haspc(unit, address - *bias) > 0)
        return unit;
    for (unit = NULL; (unit = dwfl_module_nextcu(module, unit, bias));)
        if (dwarf_haspc(unit, address - *bias) > 0)
            break;
    return unit;
}

static Dwarf_Word get_integer_attribute(Dwarf_Die *die, int name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;

    dwarf_formudata(dwarf_attr(die, name, &attribute), &value);
    return value;
}

/* The qualified name if the function has a mangled one, or else its plain name, or NULL. */
static const char *get_function_name(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    const char *name = demangle_function(
        dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute)));

    return name ? name : dwarf_diename(function);
}

struct scope_search {
    Dwarf_Addr address;
    Dwarf_Die function;
    bool is_found;
};

static int match_function(Dwarf_Die *function, void *context)
{
    struct scope_search *search = context;

    search->is_found = dwarf_haspc(function, search->address) > 0;
    search->function = *function;
    return search->is_found ? DWARF_CB_ABORT : DWARF_CB_OK;
}

struct inline_search {
    const struct recording *recording;
    Dwarf_Die *unit;
    Dwarf_Addr address;
    GArray *frames;
    const char *callee; /* the Fortran procedure that the instruction calls, or NULL */
};

/* Returns a new string: `file`, relative to the directory in which `unit` was compiled. */
static char *get_source_path(Dwarf_Die *unit, const char *file)
{
    const char *directory =
        dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &(Dwarf_Attribute){0}));

    return *file == '/' || !directory ? g_strdup(file) : g_build_filename(directory, file, NULL);
}

/* `frame` is in `function`, and calls `callee`. */
static void correct_fortran_line(const struct inline_search *search, struct frame *frame,
                                 Dwarf_Die *function, const char *callee)
{
    int start_line = 0;

    if (dwarf_decl_line(function, &start_line) != 0 || frame->line != start_line ||
        !is_fortran_source(frame->file))
        return;
    g_autofree char *path = get_source_path(search->unit, frame->file);

    frame->line = find_fortran_call_line(search->recording, path, start_line, callee);
}

/*
 * Adds a frame for each function that is inlined in `scope`, innermost first, and leaves the line
 * of the outermost call in `frame`. `scope` is `function`, or a block within it.
 */
static void add_inlined_frames(const struct inline_search *search, struct frame *frame,
                               Dwarf_Die *function, Dwarf_Die *scope)
{
    Dwarf_Files *files = NULL;
    Dwarf_Die child;
    int status = dwarf_child(scope, &child);

    while (status == 0 && dwarf_haspc(&child, search->address) <= 0)
        status = dwarf_siblingof(&child, &child);
    if (status != 0 && search->callee)
        correct_fortran_line(search, frame, function, search->callee);
    if (status != 0)
        return;
    bool is_call = dwarf_tag(&child) == DW_TAG_inlined_subroutine;
    add_inlined_frames(search, frame, is_call ? &child : function, &child);
    if (!is_call)
        return;
    struct frame inlined = {get_function_name(&child), frame->file, .line = frame->line};

    g_array_append_val(search->frames, inlined);
    dwarf_getsrcfiles(search->unit, &files, NULL);
    frame->file = dwarf_filesrc(files, get_integer_attribute(&child, DW_AT_call_file), NULL, NULL);
    frame->line = (int)get_integer_attribute(&child, DW_AT_call_line);
    correct_fortran_line(search, frame, function, inlined.function);
}

/* Appends a frame for each function at `address`, innermost first. `module` may be NULL. */
static void append_frames(const struct recording *recording, GArray *frames, Dwfl_Module *module,
                          uint64_t address, const char *callee)
{
    const char *symbol = module ? dwfl_module_addrname(module, address) : NULL;
    const char *demangled = demangle_function(symbol);
    struct frame frame = {.function = demangled ? demangled : symbol};
    Dwarf_Addr bias = 0;
    Dwarf_Die *unit = module ? find_compilation_unit(module, address, &bias) : NULL;
    Dwarf_Line *line = unit ? dwarf_getsrc_die(unit, address - bias) : NULL;
    struct scope_search search = {.address = address - bias};

    if (symbol && strchr(frame.function, '@'))
        frame.function = g_strndup(symbol, strcspn(symbol, "@"));
    /* Unlike dwarf_getscopes, this finds the procedures that a Fortran program contains. */
    if (line) {
        frame.file = dwarf_linesrc(line, NULL, NULL);
        dwarf_lineno(line, &frame.line);
        dwarf_getfuncs(unit, match_function, &search, 0);
    }
    if (search.is_found) {
        add_inlined_frames(&(struct inline_search){recording, unit, search.address, frames, callee},
                           &frame, &search.function, &search.function);
        if (!demangled && dwarf_diename(&search.function))
            frame.function = dwarf_diename(&search.function);
    }
    g_array_append_val(frames, frame);
}

typedef ARRAY(struct frame) frame_list;

/* `offset` is within an instruction of `module`. `callees` are the stack's frames so far. */
static GArray *get_cached_frames(struct analysis *analysis, const struct journal *journal,
                                 struct module_file module, uint64_t offset, frame_list callees)
{
    const struct frame *last = callees.count ? &callees.items[callees.count - 1] : NULL;
    const char *callee = last && is_fortran_source(last->file) ? last->function : NULL;
    uint64_t hash = journal_hash_text(journal_hash(module.size, module.modified), module.path);
    void *module_key = GSIZE_TO_POINTER(hash),
         *key = GSIZE_TO_POINTER(journal_hash_text(journal_hash(hash, offset), callee));
    GArray *frames = g_hash_table_lookup(analysis->frame_cache, key);

    if (frames)
        return frames;
    if (!g_hash_table_contains(analysis->module_cache, module_key))
        g_hash_table_insert(analysis->module_cache, module_key, open_module(journal, module));
    frames = g_array_new(false, false, sizeof(struct frame));
    append_frames(analysis->recording, frames,
                  g_hash_table_lookup(analysis->module_cache, module_key), offset, callee);
    for (guint i = 0; i < frames->len; i++) {
        g_array_index(frames, struct frame, i).module = g_intern_string(module.path);
        classify_frame(&g_array_index(frames, struct frame, i), offset);
    }
    g_hash_table_insert(analysis->frame_cache, key, frames);
    return frames;
}

static struct frame make_unknown_frame(uint64_t address)
{
    struct frame frame = {.module = "?", .address = address};

    classify_frame(&frame, address);
    return frame;
}

/* gfortran's main only calls the Fortran program, and has the line of a `use` statement. */
static bool is_startup_frame(const struct frame *frame)
{
    return g_strcmp0(frame->function, "_start") == 0 ||
           (g_strcmp0(frame->function, "main") == 0 && is_fortran_source(frame->file));
}

static struct stack resolve_site(struct analysis *analysis, const struct journal *journal,
                                 const struct site *site)
{
    frame_list all = {0};
    bool follows_gap = false;

    for (uint32_t i = 0; i < site->frames; i++) {
        struct frame_record record = site->record->frames[i];
        const struct module_record *module = journal->modules.items[record.module];

        if (!module) {
            follows_gap = !record.address;
            if (record.address)
                *array_append(all) = make_unknown_frame(record.address);
            continue;
        }
        /* A return address may belong to the next line. */
        GArray *found = get_cached_frames(
            analysis, journal, (struct module_file){module->path, module->size, module->modified},
            record.address - module->bias - 1, all);
        for (uint32_t j = 0; j < found->len; j++, follows_gap = false) {
            struct frame frame = g_array_index(found, struct frame, j);

            frame.address = record.address;
            frame.follows_gap = follows_gap;
            if (!all.count || !is_startup_frame(&frame))
                *array_append(all) = frame;
        }
    }
    struct stack python;
    const char *title = read_python_frames(journal, site, EXTENSION_PYTHON_STACK, &python);

    for (size_t i = 0; i < python.count; i++)
        *array_append(all) = python.frames[i];
    if (title && *title)
        *array_append(all) =
            (struct frame){.module = "python",
                           .location = "an unknown line (unsupported Python version)",
                           .is_python = true};
    if (!all.count)
        *array_append(all) = make_unknown_frame(0);
    /* mpi4py finalises MPI in an exit handler, when the script has no frame any more. */
    if (site->record->kind == KIND_FINALIZE && is_python_runtime(all.items) &&
        !all.items[all.count - 1].is_python) {
        all.items->location = "the exit of Python";
        all.items->function = all.items->file = NULL;
        all.count = 1;
    }
    return (struct stack){all.items, all.count};
}

struct stack get_site_stack(struct analysis *analysis, struct journal *journal, uint32_t site)
{
    g_assert(journal && site && site < journal->sites.count);
    struct site *entry = &journal->sites.items[site];

    if (!entry->stack.count)
        entry->stack = resolve_site(analysis, journal, entry);
    return entry->stack;
}

struct stack analysis_get_stack(struct analysis *analysis, int rank, uint32_t site)
{
    return get_site_stack(analysis, find_journal(analysis, rank), site);
}

static bool is_libc_internal(const struct frame *frame)
{
    const char *function = frame->function;

    return strstr(frame->module, "/libc.so") &&
           (!function || strstr(function, "kill") || strstr(function, "raise") ||
            g_str_equal(function, "__restore_rt") || g_str_has_prefix(function, "__libc_start"));
}

struct stack resolve_snapshot_stack(struct analysis *analysis, int rank, const GArray *frames,
                                    guint first)
{
    frame_list all = {0};

    for (guint i = first; i < frames->len; i++) {
        const struct snapshot_frame *raw = &g_array_index(frames, struct snapshot_frame, i);

        /* Without a module, it is one of rr's stubs, or the target of a bad function pointer. */
        if (!raw->module && raw->signal == SIGSEGV)
            *array_append(all) = make_unknown_frame(raw->offset);
        if (!raw->module || is_recorder_library(raw->module))
            continue;
        GArray *found = get_cached_frames(
            analysis, find_journal(analysis, rank),
            (struct module_file){raw->module, raw->size, raw->modified}, raw->offset, all);
        for (guint j = 0; j < found->len; j++) {
            const struct frame *frame = &g_array_index(found, struct frame, j);

            if (!is_libc_internal(frame) && !is_startup_frame(frame))
                *array_append(all) = *frame;
        }
    }
    return (struct stack){all.items, all.count};
}
