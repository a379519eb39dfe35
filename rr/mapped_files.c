/* Copies a job's programs and libraries into its recording, once for all ranks. */
#include "rr/mapped_files.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "common/elf_dynamic.h"
#include "common/mappings.h"
#include "support/digest.h"
#include "support/files.h"

/* In a trace. */
#define TEMPORARY_FILE ".keeping"

enum {
    MAX_HELD_FILES = 256,
    MIN_FREE_SIZE = 256 << 20, /* copies of installed files leave this much space for the traces */
};

static int held_fds[MAX_HELD_FILES], held_count;

/* Whether the system's package manager, conda, pip or Spack has installed the file. */
static bool is_packaged_library(const char *path)
{
    static const char *const markers[] = {"conda-meta", ".spack"};
    const char *suffix = strstr(path, "/lib/") ? strstr(path, "/lib/") : strstr(path, "/lib64/");

    if (g_str_has_prefix(path, "/usr/lib") || suffix == path || strstr(path, "/site-packages/"))
        return true;
    for (size_t i = 0; suffix && i < G_N_ELEMENTS(markers); i++) {
        g_autofree char *marker =
            g_strdup_printf("%.*s/%s", (int)(suffix - path), path, markers[i]);

        if (access(marker, F_OK) == 0)
            return true;
    }
    return false;
}

/* This includes data that a library maps, such as the locale archive. */
static bool is_system_file(const char *path)
{
    return g_str_has_prefix(path, "/usr/lib") || g_str_has_prefix(path, "/usr/share/") ||
           g_str_has_prefix(path, "/etc/");
}

bool is_recorder_library(const char *path)
{
    return g_str_has_prefix(basename(path), "librr");
}

static int dup_held_file(const struct map *map)
{
    struct stat file;

    for (int i = 0; i < held_count; i++)
        if (fstat(held_fds[i], &file) == 0 && file.st_ino == capnp_get(map->fields, MAP_INODE) &&
            map_matches_file(map, &file))
            return fcntl(held_fds[i], F_DUPFD_CLOEXEC, 0);
    return -1;
}

bool is_elf(int fd)
{
    char magic[SELFMAG];

    return pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

/* `fd` is an ELF file. A few libraries, such as libc.so.6, also have an interpreter. */
static bool is_program(int fd, const char *path)
{
    enum { MAX_SEGMENTS = 64 };
    Elf64_Phdr segments[MAX_SEGMENTS] = {0};
    Elf64_Ehdr header;

    if (pread(fd, &header, sizeof header, 0) != sizeof header ||
        pread(fd, segments, sizeof segments, (off_t)header.e_phoff) < 0)
        return false;
    return header.e_type == ET_EXEC ||
           (elf_find_segment(segments, MIN(header.e_phnum, MAX_SEGMENTS), PT_INTERP) &&
            !strstr(basename(path), ".so."));
}

/* Package managers replace a library and never write into it, so a hard link to one is safe. */
static bool is_likely_to_change(const char *path, int fd)
{
    return is_elf(fd) &&
           (is_recorder_library(path) || !is_packaged_library(path) || is_program(fd, path));
}

/* Whether the file may be missing, or differ, on the host that replays. */
static bool is_installed_file(const char *path, int fd)
{
    return is_elf(fd) || is_system_file(path);
}

static bool has_space_for_copy(const char *trace, uint64_t size)
{
    struct statvfs disk;

    return statvfs(trace, &disk) == 0 && disk.f_bavail * disk.f_frsize > size + MIN_FREE_SIZE;
}

/* Does not use sendfile, which needs splice support in the recording's file system. */
static bool copy_contents(const char *path, int source_fd, off_t size)
{
    int output_fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0700);
    char chunk[256 << 10];
    off_t offset = 0;

    for (ssize_t count; (count = pread(source_fd, chunk, sizeof chunk, offset)) > 0 &&
                        (count = write(output_fd, chunk, count)) > 0;)
        offset += count;
    return close(output_fd) == 0 && offset == size;
}

/*
 * A copy is named after its digest. It has an alias for the fields that a mapping records, by which
 * another host finds it without the original. Returns the alias's path as a new string.
 */
static char *format_alias_path(const char *trace, const char *original, const struct stat *file)
{
    g_autofree char *identity =
        g_strdup_printf("%lu %ld %ld %s", file->st_ino, file->st_size, file->st_mtime, original);
    g_autofree char *digest = compute_digest(identity, strlen(identity));

    return g_strdup_printf("%s/../" COPIES_DIRECTORY "/alias-%s", trace, digest);
}

/* Returns the path of the job's copy of the file as a new string, or NULL if none can be made. */
static char *store_copy(const char *trace, int fd, off_t size, bool may_fill_disk)
{
    g_autofree char *source = g_strdup_printf("/proc/self/fd/%d", fd),
                    *digest = compute_file_digest(source);
    g_autofree char *directory = g_strdup_printf("%s/../" COPIES_DIRECTORY, trace);

    if (!digest || !make_private_directory(directory))
        return NULL;
    g_autofree char *copy = g_build_filename(directory, digest, NULL),
                    *lock = g_build_filename(directory, "lock", NULL),
                    *temporary = g_build_filename(trace, TEMPORARY_FILE, NULL);
    int lock_fd = open(lock, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    /* The lock only avoids redundant work: a copy gets its name when it is complete. */
    flock(lock_fd, LOCK_EX);
    unlink(temporary);
    bool exists = access(copy, F_OK) == 0 || ((may_fill_disk || has_space_for_copy(trace, size)) &&
                                              copy_contents(temporary, fd, size) &&
                                              (link(temporary, copy) == 0 || errno == EEXIST));
    unlink(temporary);
    close(lock_fd);
    return exists ? g_steal_pointer(&copy) : NULL;
}

static bool link_into_trace(const char *trace, const char *copy, const char *name)
{
    g_autofree char *temporary = g_build_filename(trace, TEMPORARY_FILE, NULL),
                    *path = g_build_filename(trace, name, NULL);

    unlink(temporary);
    bool success = link(copy, temporary) == 0 && rename(temporary, path) == 0;
    unlink(temporary); /* rename does nothing if both names refer to the same file */
    return success;
}

/* Whether one of the paths in `rr_files`, which are rr's links and copies, is for `original`. */
static bool is_in_trace(const GPtrArray *rr_files, const char *original)
{
    g_autofree char *suffix = g_strconcat("_", basename(original), NULL);

    for (size_t i = 0; i < rr_files->len; i++)
        if (g_str_has_suffix(rr_files->pdata[i], suffix))
            return true;
    return false;
}

/* After SIGKILL, the trace is finalized later, perhaps on a host that does not have the file. */
static void store_installed_file(const char *trace, const char *original, int fd)
{
    struct stat file;

    if (fstat(fd, &file) != 0 || !S_ISREG(file.st_mode) || !is_installed_file(original, fd))
        return;
    g_autofree char *alias = format_alias_path(trace, original, &file);
    g_autofree char *copy = access(alias, F_OK) ? store_copy(trace, fd, file.st_size, false) : NULL;

    if (copy && link(copy, alias) != 0 && errno != EEXIST)
        print_debug_message("cannot make %s: %m", alias);
}

/* Takes ownership of `fd`. */
static void hold_file(int fd)
{
    struct stat file, held;
    bool is_needed = held_count < MAX_HELD_FILES && fstat(fd, &file) == 0;

    for (int i = 0; is_needed && i < held_count; i++)
        is_needed = fstat(held_fds[i], &held) != 0 || held.st_ino != file.st_ino ||
                    held.st_dev != file.st_dev;
    if (is_needed)
        held_fds[held_count++] = fd;
    else
        close(fd);
}

void mapped_files_capture(const char *trace, pid_t pid)
{
    g_autoptr(FILE) maps = mappings_open(pid);
    g_autoptr(GPtrArray) rr_files = list_directory(trace, "mmap_*");
    g_autofree char *program = g_strdup_printf("/proc/%d/exe", pid);
    struct mapping mapping;

    if (!maps)
        return;
    hold_file(open(program, O_RDONLY | O_CLOEXEC));
    for (uint64_t previous_inode = 0; mappings_read_next(maps, &mapping);
         previous_inode = mapping.inode) {
        bool is_system = is_system_file(mapping.path);

        if (mapping.inode == previous_inode || (mapping.shared && !is_system))
            continue;
        int fd = open(mapping.path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

        if (!is_in_trace(rr_files, mapping.path))
            store_installed_file(trace, mapping.path, fd);
        if (!is_system || is_recorder_library(mapping.path))
            hold_file(fd);
        else
            close(fd);
    }
}

char *format_copy_name(const struct map *map)
{
    return g_strdup_printf("mmap_copy_%d_%.200s", map->number, basename(map->original));
}

/* Returns the file's new name as a new string, or NULL on error. */
static char *preserve_file(const char *trace, const struct map *map, GError **error)
{
    /* rr's hard link must stay until the list of mappings names the copy. */
    g_autofree char *name = format_copy_name(map);
    struct stat file = {.st_ino = capnp_get(map->fields, MAP_INODE),
                        .st_size = (off_t)capnp_get(map->fields, MAP_FILE_SIZE),
                        .st_mtime = (time_t)capnp_get(map->fields, MAP_MTIME)};
    g_autofree char *alias = format_alias_path(trace, map->original, &file);

    if (link_into_trace(trace, alias, name))
        return g_steal_pointer(&name);
    int fd = dup_held_file(map);

    if (fd < 0)
        fd = open(map->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_binary = is_elf(fd), is_intact = fstat(fd, &file) == 0 && map_matches_file(map, &file);
    bool is_volatile = is_likely_to_change(map->original, fd);
    bool is_external = *map->backing == '/' && is_installed_file(map->original, fd);
    /* If there is no disk space for a copy, the digests still detect a change to the file. */
    g_autofree char *copy = is_intact && (is_volatile || is_external)
                                ? store_copy(trace, fd, file.st_size, is_volatile)
                                : NULL;
    bool is_copied = copy && link_into_trace(trace, copy, name);

    close(fd);
    if (!is_binary || is_intact)
        return g_strdup(is_copied ? name : map->backing);
    set_error(error, "%s was changed before its recording was complete", map->original);
    return NULL;
}

bool mapped_files_preserve(const char *trace, const struct map *map, GHashTable *new_names,
                           GError **error)
{
    if (!map_refers_to_original(map))
        return true;
    char *name = g_hash_table_lookup(new_names, map->backing);

    if (!name && (name = preserve_file(trace, map, error)))
        g_hash_table_insert(new_names, g_strdup(map->backing), name);
    return name && map_set_backing_file(map, name, error);
}
