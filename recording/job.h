/* Lets the ranks of a job record into one directory without communicating. */
#pragma once

#include "common/launcher.h"
#include "recording/recording.h"

struct job_request {
    const char *directory; /* NULL to generate a name */
    const char *ranks;     /* the list of recorded ranks, or NULL for all */
    char **command;
    struct launch_info launch;
    bool is_spawned;
};

/* One rank's exclusive right to its files in a recording. */
struct rank_reservation {
    char *directory;
    struct rank
        rank;    /* spawned ranks are numbered from the job's size; metadata is not yet saved */
    int lock_fd; /* held until the rank's recording is complete */
};

/* Joins or creates the directory. Fails if another job owns it. `error` must not be NULL. */
bool job_reserve_rank(const struct job_request *request, struct rank_reservation *reservation,
                      GError **error);

/* The default parent directory of recordings, as a new string. */
char *get_recordings_root(void);

/* Creates `directory` if necessary. Fails unless it is empty and writable. */
bool job_prepare_directory(const char *directory, GError **error);

/* Removes a recording's files, and no others, from `directory`. */
void job_erase(const char *directory);
