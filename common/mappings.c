/* Parses process mappings and tracers from /proc. */
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "common/mappings.h"

static FILE *open_proc_file(pid_t pid, const char *name)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return fopen(path, "re");
}

FILE *mappings_open(pid_t pid)
{
    return open_proc_file(pid, "maps");
}

bool mappings_read_any(FILE *maps, struct mapping *mapping)
{
    char line[4400], *cursor;

    /* start-end rwxs offset major:minor inode path */
    while (fgets(line, sizeof line, maps)) {
        const char *path = line + strcspn(line, "/");

        if (!strchr(line, '-'))
            continue;
        mapping->start = strtoull(line, &cursor, 16);
        mapping->end = strtoull(cursor + 1, &cursor, 16);
        mapping->readable = cursor[1] == 'r';
        mapping->writable = cursor[2] == 'w';
        mapping->executable = cursor[3] == 'x';
        mapping->shared = cursor[4] == 's';
        strtoull(cursor + 5, &cursor, 16);
        unsigned major = strtoul(cursor, &cursor, 16), minor = strtoul(cursor + 1, &cursor, 16);
        mapping->device = makedev(major, minor);
        mapping->inode = strtoull(cursor, &cursor, 10);
        snprintf(mapping->path, sizeof mapping->path, "%.*s", (int)strcspn(path, "\n"), path);
        return true;
    }
    return false;
}

bool mappings_read_next(FILE *maps, struct mapping *mapping)
{
    while (mappings_read_any(maps, mapping))
        if (*mapping->path)
            return true;
    return false;
}

bool find_mapping(pid_t pid, uint64_t address, struct mapping *mapping)
{
    FILE *maps = mappings_open(pid);
    bool found = false;

    if (!maps)
        return false;
    while (!found && mappings_read_next(maps, mapping))
        found = mapping->start <= address && address < mapping->end;
    fclose(maps);
    return found;
}

static bool is_sysv(const struct mapping *mapping)
{
    return strncmp(mapping->path, "/SYSV", strlen("/SYSV")) == 0;
}

bool mapping_is_same_file(const struct mapping *a, const struct mapping *b)
{
    /* A SysV segment's inode is its id, and its device is the same as that of memfds. */
    return a->device == b->device && a->inode == b->inode && is_sysv(a) == is_sysv(b);
}

bool mapping_needs_monitoring(const struct mapping *mapping)
{
    return mapping->shared && !strstr(mapping->path, "/rr-shared-") &&
           !strstr(mapping->path, "/memfd:rrmpi-") &&
           strncmp(basename(mapping->path), "rrmpi-", strlen("rrmpi-")) != 0 &&
           strcmp(mapping->path, "/dev/zero (deleted)") != 0;
}

pid_t get_tracer_pid(pid_t pid)
{
    static const char label[] = "TracerPid:";
    FILE *status = open_proc_file(pid, "status");
    char line[256];
    pid_t tracer = 0;

    if (!status)
        return 0;
    while (fgets(line, sizeof line, status))
        if (strncmp(line, label, strlen(label)) == 0)
            tracer = (pid_t)strtol(line + strlen(label), NULL, 10);
    fclose(status);
    return tracer;
}

pid_t find_process(bool (*visit)(pid_t pid, void *context), void *context)
{
    DIR *proc = opendir("/proc");
    pid_t found = 0;

    if (!proc)
        return 0;
    for (struct dirent *entry; !found && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

        if (pid > 0 && visit(pid, context))
            found = pid;
    }
    closedir(proc);
    return found;
}

struct writer_search {
    const struct mapping *mapping;
    pid_t rr_pid;
};

static bool is_foreign_writer(pid_t pid, void *context)
{
    const struct writer_search *search = context;
    FILE *maps = pid == search->rr_pid ? NULL : mappings_open(pid);
    struct mapping candidate;
    bool writes = false;

    if (!maps)
        return false;
    while (!writes && mappings_read_next(maps, &candidate))
        writes = candidate.shared && candidate.writable &&
                 mapping_is_same_file(&candidate, search->mapping);
    fclose(maps);
    /* A child of the rank that has just exited also has no tracer, so recheck the mapping. */
    return writes && get_tracer_pid(pid) != search->rr_pid &&
           find_mapping(pid, candidate.start, &candidate);
}

pid_t mapping_find_foreign_writer(const struct mapping *mapping, pid_t rr_pid)
{
    return find_process(is_foreign_writer, &(struct writer_search){mapping, rr_pid});
}

void mapping_describe(const struct mapping *mapping, int rank, const char *library, pid_t writer,
                      char *text, size_t size)
{
    char name[sizeof mapping->path], cause[64] = "another process then changed";

    if (is_sysv(mapping))
        snprintf(name, sizeof name, "SysV segment %lu", mapping->inode);
    else
        snprintf(name, sizeof name, "%s", mapping->path);
    if (writer)
        snprintf(cause, sizeof cause, "process %d can also write", writer);
    snprintf(text, size,
             "rank %d mapped %s (from %s), which %s.\n"
             "       rr cannot replay reads of it. Turn that sharing off, or record without rank "
             "%d.",
             rank, name, library, cause, rank);
}
