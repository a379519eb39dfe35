/* Reads a rank's output log (common/output_format.h). */
#pragma once

#include "support/support.h"

struct output_write {
    size_t end; /* the offset in `text` after its last byte */
    int fd;
    uint64_t journal_length;
};

struct output_log {
    GString *text;  /* stdout and stderr, in the order written; NUL bytes are replaced by '?' */
    GArray *writes; /* of struct output_write */
    bool may_be_truncated; /* the rank may have written output before `text` */
};

struct output_log output_log_new(void);
void output_log_append(struct output_log *log, int fd, const char *bytes, size_t size,
                       uint64_t journal_length);

/* The log is empty if `trace` has none. An incomplete last record is ignored. */
struct output_log output_log_read(const char *trace);
void output_log_clear(struct output_log *log);

/* The write that produced log->text->str[offset]. */
const struct output_write *output_log_find_write(const struct output_log *log, size_t offset);
