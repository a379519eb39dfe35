/* Compares a rank's recorded binaries with the current files, and links to the recorded ones. */
#include "cli/gdb/binaries.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/cli.h"
#include "common/elf_dynamic.h"
#include "replay/target.h"
#include "support/files.h"

static Elf *open_elf(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);

    elf_cntl(elf, ELF_C_FDREAD);
    close(fd);
    return elf;
}

static bool has_binary_changed(const char *original, const char *recorded)
{
    struct stat current_status, recorded_status;

    if (stat(original, &current_status) == 0 && stat(recorded, &recorded_status) == 0 &&
        current_status.st_dev == recorded_status.st_dev &&
        current_status.st_ino == recorded_status.st_ino)
        return false;
    Elf *old = open_elf(recorded), *new = open_elf(original);
    size_t old_size = 0, new_size = 0;
    const char *old_bytes = elf_rawfile(old, &old_size), *new_bytes = elf_rawfile(new, &new_size);
    bool changed = elf_kind(old) == ELF_K_ELF && (!new_bytes || old_size != new_size ||
                                                  memcmp(old_bytes, new_bytes, old_size) != 0);

    elf_end(old);
    elf_end(new);
    return changed;
}

/* The name that the loader searches for, which is rarely the file name. NULL if it has none. */
static const char *get_soname(Elf *elf)
{
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_DYNAMIC)
            continue;
        const Elf_Data *data = elf_getdata(section, NULL);
        uint64_t offset = data ? elf_parse_dynamic((uintptr_t)data->d_buf, data->d_size, NULL, NULL)
                                     .values[DT_SONAME]
                               : 0;
        return offset ? elf_strptr(elf, header.sh_link, offset) : NULL;
    }
    return NULL;
}

static void add_link(const char *directory, const char *name, const char *target)
{
    g_autofree char *path = g_strdup_printf("%s/%s", directory, basename(name));
    g_autofree char *absolute = realpath(target, NULL);

    unlink(path);
    if (absolute && symlink(absolute, path) != 0)
        print_message("cannot make %s: %m.", path);
}

static void create_sysroot(struct binaries *binaries)
{
    GError *error = NULL;

    binaries->link_directory = get_host_path("gdb-XXXXXX", &error);
    die_on_error(error);
    if (!mkdtemp(binaries->link_directory))
        die("cannot make %s: %m.", binaries->link_directory);
    binaries->sysroot = g_strdup_printf("%s/.root", binaries->link_directory);
    g_autofree char *parent = g_strdup_printf("%s%s", binaries->sysroot, binaries->link_directory);
    *strrchr(parent, '/') = 0;
    make_private_directory(parent);
    add_link(parent, binaries->link_directory, binaries->link_directory);
}

/* Links each file at its original path in the sysroot. */
static void add_sysroot_link(void *original, void *recorded, void *sysroot)
{
    g_autofree char *canonical = g_canonicalize_filename(original, "/");
    g_autofree char *path = g_strconcat(sysroot, canonical, NULL),
                    *parent = g_path_get_dirname(path);

    make_private_directory(parent);
    add_link(parent, path, recorded);
}

/* Records that `name` refers to `original`. Returns whether it also refers to another file. */
static bool add_name(GHashTable *originals, const char *name, const char *original)
{
    const char *previous = g_hash_table_lookup(originals, name);
    bool is_ambiguous = previous && !g_str_equal(previous, original);

    g_hash_table_insert(originals, g_strdup(name), g_strdup(original));
    return is_ambiguous;
}

void binaries_select_rank(struct binaries *binaries, const struct rank *rank)
{
    GHashTableIter iterator;
    void *original, *recorded;

    if (binaries->rank == rank)
        return;
    binaries->rank = rank;
    binaries->has_ambiguous_names = false;
    elf_version(EV_CURRENT);
    g_autoptr(GHashTable) files = list_code_files(rank), originals = new_string_map();
    for (g_hash_table_iter_init(&iterator, files);
         g_hash_table_iter_next(&iterator, &original, &recorded);)
        if (!binaries->link_directory && has_binary_changed(original, recorded))
            create_sysroot(binaries);
    if (!binaries->link_directory)
        return;
    for (g_hash_table_iter_init(&iterator, files);
         g_hash_table_iter_next(&iterator, &original, &recorded);) {
        Elf *elf = open_elf(recorded);
        const char *soname = get_soname(elf);

        add_link(binaries->link_directory, original, recorded);
        add_link(binaries->link_directory, recorded, recorded);
        binaries->has_ambiguous_names |= add_name(originals, basename(original), original);
        if (soname) {
            add_link(binaries->link_directory, soname, recorded);
            binaries->has_ambiguous_names |= add_name(originals, soname, original);
        }
        elf_end(elf);
    }
    if (binaries->has_ambiguous_names)
        g_hash_table_foreach(files, add_sysroot_link, binaries->sysroot);
}

char *binaries_get_program_path(const struct binaries *binaries, const char *path)
{
    return binaries->link_directory
               ? g_strdup_printf("%s/%s", binaries->link_directory, basename(path))
               : g_strdup(path);
}

void binaries_remove_links(struct binaries *binaries)
{
    if (binaries->link_directory)
        remove_tree(binaries->link_directory);
}
