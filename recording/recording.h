/* Opens a recording: one from `rrmpi record`, or a directory of traces from plain `rr record`. */
#pragma once

#include "recording/metadata.h"
#include "recording/paths.h"

struct rank {
    int number;
    char *trace;
    char *metadata_path, *lock_path; /* NULL for a plain trace */
    bool has_metadata;             /* after rank_load has read the file; never for a plain trace */
    struct rank_metadata metadata; /* all keys are absent unless has_metadata */
};

struct recording {
    char *directory;
    char *sources; /* the root directory of packed source files, or NULL */
    bool has_job;  /* false for plain traces */
    struct job_metadata job;
    struct rank *ranks; /* ascending; includes expected ranks whose files are missing */
    size_t rank_count;
};

/* `path` is a directory, an archive, or NULL for the newest. `on_progress` may be NULL. */
struct recording *recording_open(const char *path, progress_callback *on_progress, GError **error);
void recording_close(struct recording *recording);

/* Whether `directory` has a job file, which the first rank to start creates. */
bool recording_exists(const char *directory);

/*
 * The path from which to read a source file that the debug information names, as a new string.
 * NULL if it is missing, or if it was modified after the job started, which sets `*is_modified`.
 */
char *recording_find_source(const struct recording *recording, const char *path, bool *is_modified);

/* If there is no such rank, returns NULL with an error that lists the recorded ranks. */
struct rank *recording_find_rank(const struct recording *recording, int number, GError **error);

/* The numbers of the ranks as a new string, such as "0,5-7". */
char *recording_format_ranks(const struct recording *recording);

/* Removes the ranks that are not in `list`, which is valid, and updates job.ranks in memory. */
bool recording_select_ranks(struct recording *recording, const char *list, GError **error);

/* Sets the paths of rank `number` of the job in `directory`. */
void rank_init(struct rank *rank, const char *directory, int number);
void rank_clear(struct rank *rank);
/* Reads the rank's current metadata. Succeeds for a plain trace. */
bool rank_load(struct rank *rank, GError **error);
/* rank_load, after waiting up to 60 s for the supervisor to finish. */
bool rank_wait_and_load(struct rank *rank, GError **error);
bool rank_is_recording(const struct rank *rank);

/* A new string such as "SIGSEGV" or "signal 40". */
char *format_signal_name(int signal);
/* A new string such as "exit 0", "SIGSEGV" or "SIGKILL from the launcher". */
char *rank_describe_exit(const struct rank *rank);
