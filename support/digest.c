/* Digests of memory and of files. */
#include "support/digest.h"

#include <fcntl.h>
#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

char *compute_digest(const void *bytes, size_t size)
{
    return g_strdup_printf("%016lx", XXH3_64bits(bytes, size));
}

struct digest digest_begin(void)
{
    struct digest digest = {.state = XXH3_createState()};

    if (XXH3_64bits_reset(digest.state) != XXH_OK)
        g_error("out of memory");
    return digest;
}

void digest_update(struct digest *digest, int fd, off_t tail_size)
{
    char chunk[64 << 10];
    struct stat file;
    off_t remaining;
    ssize_t count = fstat(fd, &file);

    /* The size is read once: a device or a growing file may never reach end-of-file. */
    while (count >= 0 && S_ISREG(file.st_mode) &&
           (remaining = file.st_size - tail_size - digest->length) > 0 &&
           (count = pread(fd, chunk, MIN((size_t)remaining, sizeof chunk), digest->length)) > 0) {
        XXH3_64bits_update(digest->state, chunk, count);
        digest->length += count;
    }
    digest->is_valid = count >= 0;
}

char *digest_end(struct digest *digest)
{
    uint64_t hash = XXH3_64bits_digest(digest->state);

    XXH3_freeState(digest->state);
    return digest->is_valid ? g_strdup_printf("%016lx", hash) : NULL;
}

char *compute_file_digest(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    if (fd < 0)
        return NULL;
    struct digest digest = digest_begin();

    digest_update(&digest, fd, 0);
    close(fd);
    return digest_end(&digest);
}
