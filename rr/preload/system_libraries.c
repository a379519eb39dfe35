/*
 * rr copies a mapped file into its trace if the file is not executable and the user could write it.
 * For root that covers most of Debian's libraries and their debug files. This hook makes rr treat
 * root's libraries as it does for any other user: it refers to them, and copies only other files.
 */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/interpose.h"

/* A smaller file is cheap to copy. */
enum { MIN_FILE_SIZE = 64 << 10 };

static bool is_system_library(const char *path)
{
    struct stat file;
    Elf64_Ehdr header;

    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode) || file.st_uid != 0 ||
        file.st_size < MIN_FILE_SIZE)
        return false;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool is_library = read(fd, &header, sizeof header) == sizeof header &&
                      memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_type == ET_DYN;

    close(fd);
    return is_library;
}

/* should_copy_mmap_region is the only function of rr that tests a regular file for W_OK. */
EXPORT int access(const char *path, int mode)
{
    if (mode != W_OK || !is_system_library(path))
        return NEXT(access)(path, mode);
    errno = EACCES;
    return -1;
}
