/* XXH3 digests in hexadecimal, as new strings. A read error gives NULL and sets errno. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

char *compute_digest(const void *bytes, size_t size);
char *compute_file_digest(const char *path);

/* The incremental digest of a growing file. */
struct digest {
    struct XXH3_state_s *state;
    off_t length;  /* bytes hashed so far */
    bool is_valid; /* the last read succeeded */
};

struct digest digest_begin(void);
/* Hashes the file up to `tail_size` bytes before its end, as those may still change. */
void digest_update(struct digest *digest, int fd, off_t tail_size);
char *digest_end(struct digest *digest);
