/* Reports a replay's mappings to libdw. */
#include "replay/modules.h"

#include <fcntl.h>
#include <gelf.h>

#include "analysis/symbols.h"
#include "rr/unwind.h"

Dwfl *report_modules(struct replay_process *process, GHashTable *files)
{
    static const Dwfl_Callbacks callbacks = {.find_elf = dwfl_build_id_find_elf,
                                             .find_debuginfo = find_no_debug_file};
    g_autoptr(GHashTable) reported = g_hash_table_new(g_str_hash, g_str_equal);
    g_autofree char *maps = replay_read_maps(process);
    Dwfl *modules = dwfl_begin(&callbacks);

    for (char *rest = maps, *line; (line = strsep(&rest, "\n"));) {
        char *path = strchr(line, '/');
        const char *copy = path ? g_hash_table_lookup(files, path) : NULL;

        /* Only its first mapping is its base address. */
        if (copy && g_hash_table_add(reported, path))
            dwfl_report_elf(modules, path, path, open(copy, O_RDONLY | O_CLOEXEC),
                            strtoull(line, NULL, 16), false);
    }
    dwfl_report_end(modules, NULL, NULL);
    return modules;
}

static bool read_word(void *process, uint64_t address, uint64_t *word)
{
    return replay_read_memory(process, address, word, sizeof *word);
}

Dwfl *replay_open_modules(struct replay_process *process)
{
    g_autoptr(GHashTable) files = list_code_files(process->target->rank);

    return report_modules(process, files);
}

GArray *replay_unwind_modules(struct replay_process *process, Dwfl *modules, uint64_t pc)
{
    struct stopped_thread thread = {modules, process->pid, .read_word = read_word,
                                    .context = process};
    GArray *frames = snapshot_frames_new();

    if (replay_read_registers(process, thread.registers)) {
        thread.registers[DWARF_RIP] = pc ? pc : thread.registers[DWARF_RIP];
        unwind_thread(&thread, frames);
    }
    return frames;
}

/* Opening a program's libraries takes far longer than an unwind. A Dwfl serves only one thread. */
struct module_cache {
    char *key; /* the trace, and the mappings of its code files */
    GHashTable *files;
    Dwfl *modules;
};

static void free_module_cache(void *data)
{
    struct module_cache *cache = data;

    dwfl_end(cache->modules);
    g_hash_table_unref(cache->files);
    g_free(cache->key);
    g_free(cache);
}

static const struct module_cache *get_module_cache(struct replay_process *process)
{
    static GPrivate current = G_PRIVATE_INIT(free_module_cache);
    struct module_cache *cache = g_private_get(&current);
    g_autofree char *maps = replay_read_maps(process);
    g_autoptr(GString) key = g_string_new(process->target->rank->trace);

    for (char *rest = maps, *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, " r-x") && strchr(line, '/'))
            g_string_append(key, line);
    if (cache && g_str_equal(cache->key, key->str))
        return cache;
    cache = g_new(struct module_cache, 1);
    *cache =
        (struct module_cache){g_strdup(key->str), .files = list_code_files(process->target->rank)};
    cache->modules = report_modules(process, cache->files);
    g_private_replace(&current, cache);
    return cache;
}

GArray *replay_unwind_frames(struct replay_process *process, uint64_t pc)
{
    const struct module_cache *cache = get_module_cache(process);
    GArray *frames = replay_unwind_modules(process, cache->modules, pc);

    for (guint i = 0; i < frames->len; i++) {
        struct snapshot_frame *frame = get_snapshot_frame(frames, i);

        if (frame->module)
            snapshot_frame_set_file(frame, g_hash_table_lookup(cache->files, frame->module));
    }
    return frames;
}

uint64_t read_frame_address(struct replay_process *process, const GArray *frames, guint index)
{
    uint64_t address;

    if (!index)
        return replay_read_pc(process);
    return read_word(process, get_snapshot_frame(frames, index)->stack_pointer - sizeof address,
                     &address)
               ? address - 1
               : 0;
}

struct stack replay_unwind_stack(struct analysis *analysis, struct replay_process *process,
                                 uint64_t pc)
{
    g_autoptr(GArray) frames = replay_unwind_frames(process, pc);

    return resolve_snapshot_stack(analysis, replay_get_rank(process), frames, 0);
}

struct function_search {
    const char *module_pattern;
    const char *const *names;
    uint64_t *addresses;
};

static int match_functions(Dwfl_Module *module, G_GNUC_UNUSED void **data, const char *path,
                           G_GNUC_UNUSED Dwarf_Addr base, void *context)
{
    struct function_search *search = context;
    int count =
        g_pattern_match_simple(search->module_pattern, path) ? dwfl_module_getsymtab(module) : 0;

    for (int i = 0; i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr address;
        const char *name = dwfl_module_getsym_info(module, i, &symbol, &address, NULL, NULL, NULL);

        if (!name || symbol.st_shndx == SHN_UNDEF || GELF_ST_TYPE(symbol.st_info) != STT_FUNC)
            continue;
        for (size_t j = 0; search->names[j]; j++)
            if (!search->addresses[j] && g_str_equal(name, search->names[j]))
                search->addresses[j] = address;
    }
    return DWARF_CB_OK;
}

uint64_t *replay_find_functions(struct replay_process *process, const char *module_pattern,
                                const char *const *names)
{
    struct function_search search = {module_pattern, names,
                                     g_new0(uint64_t, g_strv_length((char **)names))};

    dwfl_getmodules(get_module_cache(process)->modules, match_functions, &search, 0);
    return search.addresses;
}

static const char *find_relocation_name(Elf *elf, uint64_t offset)
{
    GElf_Shdr header, symbols_header;
    GElf_Rela relocation;
    GElf_Sym symbol;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA)
            continue;
        Elf_Scn *symbols = elf_getscn(elf, header.sh_link);

        for (int i = 0; gelf_getrela(elf_getdata(section, NULL), i, &relocation); i++)
            if (relocation.r_offset == offset && gelf_getshdr(symbols, &symbols_header) &&
                gelf_getsym(elf_getdata(symbols, NULL), GELF_R_SYM(relocation.r_info), &symbol) &&
                symbol.st_name)
                return elf_strptr(elf, symbols_header.sh_link, symbol.st_name);
    }
    return NULL;
}

const char *replay_find_import_name(struct replay_process *process, uint64_t slot)
{
    Dwfl_Module *module = dwfl_addrmodule(get_module_cache(process)->modules, slot);
    Dwarf_Addr bias;
    Elf *elf = module ? dwfl_module_getelf(module, &bias) : NULL;

    return g_intern_string(elf ? find_relocation_name(elf, slot - bias) : NULL);
}

uint64_t replay_find_hot_part(struct replay_process *process, uint64_t address)
{
    Dwfl_Module *module = dwfl_addrmodule(get_module_cache(process)->modules, address);
    const char *symbol = module ? dwfl_module_addrname(module, address) : NULL;
    const char *suffix = symbol ? strstr(symbol, ".cold") : NULL;

    if (!suffix)
        return 0;
    g_autofree char *name = g_strndup(symbol, suffix - symbol);
    uint64_t result = 0;

    match_functions(module, NULL, "", 0,
                    &(struct function_search){"*", (const char *[]){name, NULL}, &result});
    return result;
}
