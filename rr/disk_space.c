/* Preallocates disk space past the end of rr's files, or else in a separate file. */
#include "rr/disk_space.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/position_format.h"
#include "rr/stream.h"

/* Each size covers rr's buffers, and its writes between polls of the supervisor. */
static const struct {
    const char *name;
    off_t reserve_size;
} rr_files[] = {
    {RR_DATA_FILE, 8 << 20},
    {RR_EVENTS_FILE, (2 << 20) + RESERVE_STEP_SIZE},
    {RR_MMAPS_FILE, (128 << 10) + RESERVE_STEP_SIZE},
    {RR_TASKS_FILE, (128 << 10) + RESERVE_STEP_SIZE},
    {RR_INCOMPLETE_FILE, 64 << 10},
    {RR_VERSION_FILE, 0},
    {POSITIONS_FILE, (1 << 20) + RESERVE_STEP_SIZE},
};

#define RESERVE_FILE ".reserve"
enum { RESERVE_FILE_SIZE = 8 << 20 };

/* Where fallocate is unsupported, deleting this file frees the space for a recovery. */
static int create_reserve_file(const char *trace)
{
    g_autofree char *path = g_build_filename(trace, RESERVE_FILE, NULL);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return errno == EEXIST ? 0 : errno;
    int error = posix_fallocate(fd, 0, RESERVE_FILE_SIZE);

    return close(fd) == 0 ? error : errno;
}

static int open_rr_file(const char *trace, size_t index, struct stat *status)
{
    g_autofree char *path = g_strdup_printf("%s/%s", trace, rr_files[index].name);
    /* Its first record may come when the disk is full. */
    int flags = g_str_equal(rr_files[index].name, POSITIONS_FILE) ? O_CREAT : 0;
    int fd = open(path, O_WRONLY | O_CLOEXEC | flags, 0600);

    /* rr makes its files read-only. */
    if (fd < 0 && errno == EACCES && chmod(path, 0600) == 0)
        fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        fstat(fd, status);
    return fd;
}

static bool needs_space(const char *trace, size_t index)
{
    g_autofree char *path = g_build_filename(trace, rr_files[index].name, NULL);
    struct stat file;

    return rr_files[index].reserve_size &&
           (stat(path, &file) != 0 ||
            file.st_blocks * 512 < file.st_size + rr_files[index].reserve_size);
}

bool trace_reserve_space(const char *trace)
{
    g_autofree char *reserve_path = g_build_filename(trace, RESERVE_FILE, NULL);
    int error = 0;

    if (access(reserve_path, F_OK) == 0)
        return true;
    for (size_t i = 0; i < G_N_ELEMENTS(rr_files); i++) {
        struct stat file;
        int fd = needs_space(trace, i) ? open_rr_file(trace, i, &file) : -1;
        off_t reserve_size = rr_files[i].reserve_size;

        if (fd < 0)
            continue;
        if (fallocate(fd, FALLOC_FL_KEEP_SIZE, file.st_size, reserve_size + reserve_size / 4) != 0)
            error = errno;
        close(fd);
    }
    errno = error == EOPNOTSUPP ? create_reserve_file(trace) : error;
    return errno != ENOSPC && errno != EDQUOT;
}

void trace_remove_reserve(const char *trace)
{
    g_autofree char *path = g_build_filename(trace, RESERVE_FILE, NULL);

    unlink(path);
}

void trace_release_space(const char *trace)
{
    trace_remove_reserve(trace);
    for (size_t i = 0; i < G_N_ELEMENTS(rr_files); i++) {
        struct stat file;
        int fd = open_rr_file(trace, i, &file);

        if (fd >= 0 && ftruncate(fd, file.st_size) != 0)
            print_debug_message("cannot release the space after %s: %m", rr_files[i].name);
        close(fd);
    }
}
