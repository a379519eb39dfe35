/* Inspects the user's program, and finds its MPI. */
#include "cli/program.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/subprocess.h"

static bool is_static(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    GElf_Phdr segment;

    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    bool found = elf_kind(elf) == ELF_K_ELF;
    /* The dynamic loader has no interpreter either, and may be the program. */
    for (int i = 0; found && gelf_getphdr(elf, i, &segment); i++)
        found = segment.p_type != PT_INTERP && !strstr(path, "/ld-linux");
    elf_end(elf);
    close(fd);
    return found;
}

static bool check_interpreter(const char *path, GError **error)
{
    g_autoptr(FILE) file = fopen(path, "re");
    char interpreter[256];

    if (!file || fscanf(file, "#! %255[^ \t\n]", interpreter) != 1 || !access(interpreter, X_OK))
        return true;
    if (strchr(interpreter, '\r'))
        return set_error(error, "%s has Windows line ends, so it cannot be run. Convert it.", path);
    return set_error(error, "%s cannot be run, as its interpreter %s is missing.", path,
                     interpreter);
}

bool check_recordable(const char *name, GError **error)
{
    g_autofree char *path = g_find_program_in_path(name);
    struct stat file;

    if (!path || stat(path, &file) != 0) {
        if (access(name, X_OK) == 0 && !strchr(name, '/'))
            return set_error(error, "%s is not on PATH. Write ./%s.", name, name);
        return set_error(error,
                         access(name, F_OK) == 0 ? "%s is not an executable file."
                                                 : "there is no program %s.",
                         name);
    }
    if (file.st_mode & (S_ISUID | S_ISGID))
        return set_error(
            error,
            "%s is setuid or setgid, so nothing can be preloaded into it. Record a plain copy.",
            path);
    if (is_static(path))
        return set_error(
            error,
            "%s is linked statically, so nothing can be preloaded into it. Link it dynamically.",
            path);
    return check_interpreter(path, error);
}

char *find_mpi_library(const char *name)
{
    static const char *const libraries[] = {"\tlibmpi.so", "\tlibmpich.so", "\tlibmpi_abi.so",
                                            /* Cray MPICH has one for each compiler. */
                                            "\tlibmpi_gnu", "\tlibmpi_cray", "\tlibmpi_intel",
                                            "\tlibmpi_nvidia", "\tlibmpi_amd", "\tlibmpi_aocc",
                                            "\tlibmpich_"};
    g_autofree char *path = g_find_program_in_path(name);

    if (!path)
        return NULL;
    struct subprocess ldd = {.argv = (char *[]){"ldd", path, NULL}, .timeout_seconds = 20};
    subprocess_run(&ldd);
    g_autofree char *listing = ldd.output;

    /* "\tlibmpi.so.12 => /opt/mpich/lib/libmpi.so.12 (0x...)" */
    for (size_t i = 0; i < G_N_ELEMENTS(libraries); i++) {
        const char *line = strstr(listing, libraries[i]);
        const char *start = line ? strstr(line, "=> ") : NULL;
        const char *end = start ? strstr(start, " (0x") : NULL;

        if (end && end < strchrnul(line, '\n'))
            return g_strdup_printf("%.*s", (int)(end - start) - 3, start + 3);
    }
    return NULL;
}

/* The first of `names` in a bin directory at or above the directory of `file`. */
static char *find_launcher_near(const char *file, const char *const *names)
{
    enum { MAX_LEVELS = 4 };
    g_autofree char *directory = realpath(file, NULL);

    for (int level = 0; directory && level < MAX_LEVELS && strrchr(directory, '/'); level++) {
        *strrchr(directory, '/') = 0;
        for (const char *const *name = names; *name; name++) {
            g_autofree char *path = g_strdup_printf("%s/bin/%s", directory, *name);
            char *found = g_find_program_in_path(path);

            if (found)
                return found;
        }
    }
    return NULL;
}

char *find_launcher(char **command)
{
    g_autofree char *library = find_mpi_library(*command), *path = g_find_program_in_path(*command);
    char *found = NULL;

    /* As in "env NAME=value ./app". */
    for (char **argument = command + 1; *argument && !library; argument++)
        if (strchr(*argument, '/'))
            library = find_mpi_library(*argument);
    if (library) {
        /* Debian installs both MPIs in /usr, where plain mpiexec may be either's. */
        bool mpich = strstr(library, "libmpich") || strstr(library, "libmpi.so.12");
        found = find_launcher_near(
            library,
            (const char *[]){mpich ? "mpiexec.mpich" : "mpiexec.openmpi", "mpiexec", NULL});
    } else if (path && strstr(path, "/bin/") && !g_str_has_prefix(path, "/usr/") &&
               !g_str_has_prefix(path, "/bin/")) {
        /* Such as the Python of a conda environment. */
        found = find_launcher_near(path, (const char *[]){"mpiexec", NULL});
    }
    return found ? found : g_find_program_in_path("mpiexec");
}
