/* Reads the lists of files in DWARF's line tables. */
#include "analysis/source_files.h"

#include <elfutils/libdw.h>
#include <fcntl.h>
#include <unistd.h>

static void collect_unit_files(Dwarf_Die *unit, GHashTable *paths)
{
    const char *const *directories; /* the first is the compilation directory */
    Dwarf_Files *files;
    size_t count, directory_count;

    if (dwarf_getsrcfiles(unit, &files, &count) != 0 ||
        dwarf_getsrcdirs(files, &directories, &directory_count) != 0)
        return;
    for (size_t i = 0; i < count; i++) {
        const char *name = dwarf_filesrc(files, i, NULL, NULL);

        if (!name || (*name != '/' && !*directories))
            continue;
        g_hash_table_add(paths, *name == '/' ? g_strdup(name)
                                             : g_strdup_printf("%s/%s", *directories, name));
    }
}

void collect_source_files(const char *program, GHashTable *paths)
{
    int fd = open(program, O_RDONLY | O_CLOEXEC);
    Dwarf *dwarf = dwarf_begin(fd, DWARF_C_READ);
    Dwarf_Die die;

    for (Dwarf_CU *unit = NULL;
         dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;)
        collect_unit_files(&die, paths);
    dwarf_end(dwarf);
    close(fd);
}
