/*
 * The files of an rr trace. EVENTS, MMAPS and TASKS are Brotli blocks that contain packed Cap'n
 * Proto messages. VERSION is a line of text and one such message, uncompressed.
 */
#pragma once

#include "recording/paths.h"
#include "support/support.h"

/* RR_EVENTS_FILE and RR_INCOMPLETE_FILE are in recording/paths.h. */
#define RR_DATA_FILE "data"
#define RR_MMAPS_FILE "mmaps"
#define RR_TASKS_FILE "tasks"
#define RR_VERSION_FILE "version"

struct stream_position {
    off_t block;   /* the file offset of a compressed block */
    size_t offset; /* within the decompressed block */
};

struct stream {
    FILE *file; /* NULL if `block` is the whole input */
    GByteArray *block;
    struct stream_position position;
    bool is_damaged;
};

/* Declares a stream that is closed at the end of its scope. Initialise it to zero. */
#define AUTO_STREAM __attribute__((cleanup(stream_close))) struct stream

/* After a failure, the stream is empty. */
bool stream_open(struct stream *stream, const char *path, GError **error);
void stream_close(struct stream *stream);
bool stream_seek(struct stream *stream, struct stream_position position);

/* Whether any bytes remain. If so, stream->position is that of the next byte. */
bool stream_has_more(struct stream *stream);

/* Past the end, returns 0 and sets stream->is_damaged. */
uint8_t stream_read_byte(struct stream *stream);

/*
 * Replaces the contents from `position` on with `tail`. Sets errno on failure. After a failure or
 * an interruption, stream_resume_replacement leaves either the old contents or the new ones.
 */
bool stream_replace_tail(const char *path, struct stream_position position, const GByteArray *tail);
bool stream_resume_replacement(const char *path, GError **error);

/* Keeps at most `*size` uncompressed bytes, and no incomplete block. Sets `*size` to those kept. */
bool stream_truncate(const char *path, uint64_t *size, GError **error);

/* Sets errno on failure, which may leave an incomplete block. */
bool stream_append(const char *path, const void *bytes, size_t size);

/* Atomically replaces the file at `path` with `contents`, uncompressed. Sets errno on failure. */
bool replace_trace_file(const char *path, const GByteArray *contents);
