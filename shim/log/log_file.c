/* Opens, maps and extends the shim's files, bypassing its own hooks. */
#include "shim/log/log_file.h"

#include <string.h>
#include <sys/param.h>

#include "common/launcher.h"
#include "common/payload_format.h"
#include "common/settings.h"
#include "shim/libc.h"

/* Cached, because a program may clear its environment. */
static char trace_directory[PATH_MAX];

bool log_file_is_available(void)
{
    if (!*trace_directory && shim_is_recorded() && getenv(ENV_TRACE))
        snprintf(trace_directory, sizeof trace_directory, "%s", getenv(ENV_TRACE));
    return *trace_directory;
}

void log_file_fail(void)
{
    shim_fail(CANNOT_RECORD_FORMAT, launcher_get_info().rank, trace_directory);
}

enum { MAX_PATH_SIZE = sizeof trace_directory + NAME_MAX + 1 };

static const char *format_path(char path[MAX_PATH_SIZE], const char *name)
{
    snprintf(path, MAX_PATH_SIZE, "%s/%s", trace_directory, name);
    return path;
}

uint32_t log_file_get_rank(void)
{
    const char *separator = strrchr(trace_directory, '-');

    return separator ? strtoul(separator + 1, NULL, 10) : 0;
}

uint32_t log_file_get_recording_id(void)
{
    return compute_chunk_digest(trace_directory, basename(trace_directory) - trace_directory);
}

void log_file_remove(const char *name)
{
    char path[MAX_PATH_SIZE];

    unlink(format_path(path, name));
}

static int open_with_flags(const char *name, int flags)
{
    char path[MAX_PATH_SIZE];
    int fd = get_libc()->open(format_path(path, name), O_RDWR | O_CLOEXEC | flags, 0600);

    if (fd < 0 && errno != EEXIST)
        log_file_fail();
    return fd;
}

int log_file_create(const char *name)
{
    return open_with_flags(name, O_CREAT | O_EXCL);
}

int log_file_open(const char *name)
{
    return open_with_flags(name, 0);
}

void *log_file_map(int fd, off_t offset, size_t size, int protection, int flags)
{
    void *start = get_libc()->mmap(NULL, size, protection, flags, fd, offset);

    if (start == MAP_FAILED)
        log_file_fail();
    return start;
}

void log_file_allocate(int fd, off_t offset, size_t size)
{
    static char zeros[64 << 10];

    if (TEMP_FAILURE_RETRY(fallocate(fd, 0, offset, (off_t)size)) == 0)
        return;
    if (errno != EOPNOTSUPP)
        log_file_fail();
    /* As on NFS 3. posix_fallocate would make two system calls for each block. */
    for (ssize_t count; size; size -= count, offset += count)
        if ((count = TEMP_FAILURE_RETRY(pwrite(fd, zeros, MIN(size, sizeof zeros), offset))) <= 0)
            log_file_fail();
}
