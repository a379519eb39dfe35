/* The names of a recording's files, which docs/format.md describes. */
#pragma once

#include "common/redaction_format.h"

#define JOB_FILE "job.json"
#define OUTPUT_FILE "output.txt"
#define EARLY_EXIT_LINK ".left-early"
#define DIFFERENCE_LINK_PREFIX ".difference-"
#define COPIES_DIRECTORY ".kept"
#define SOURCES_DIRECTORY "sources"
#define TIMES_FILE "rrmpi-times"
#define SNAPSHOTS_FILE "rrmpi-snapshots"
/* Two of rr's files: every trace has the first, and rr locks the second while it records. */
#define RR_EVENTS_FILE "events"
#define RR_INCOMPLETE_FILE "incomplete"

enum rank_file { RANK_TRACE, RANK_METADATA, RANK_LOCK, RANK_FILE_COUNT };

/* These return new strings. If `directory` is NULL, the path is relative to the recording. */
char *get_job_path(const char *directory);
char *get_rank_path(const char *directory, int rank, enum rank_file file);
/* The inverse of get_rank_path, for the last component of `path`. -1 if it does not match. */
int parse_rank_path(const char *path, enum rank_file file);
