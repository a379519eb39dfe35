/*
 * The subset of Cap'n Proto's encoding that is needed to read and modify fields of rr's messages
 * in place. Callers pass offsets from rr_trace.capnp, which the format keeps stable. A field that
 * is absent or out of bounds reads as zero.
 */
#pragma once

#include "rr/stream.h"

/* A struct or a list of bytes, within a message. */
struct capnp_object {
    GByteArray *message;
    size_t start, size;   /* of the data section, in bytes */
    size_t pointer_count; /* the pointers follow the data section */
};

/* Unpacks the next message. Returns false at the end, or if the stream is damaged. */
bool capnp_read(struct stream *stream, GByteArray *message);
void capnp_write(const GByteArray *message, GByteArray *packed);

struct capnp_object capnp_get_root(GByteArray *message);
struct capnp_object capnp_get_child(struct capnp_object parent, size_t index);
/* Sets `element` to struct `number` of the list at pointer `index`. False if there is none. */
bool capnp_get_element(struct capnp_object parent, size_t index, size_t number,
                       struct capnp_object *element);

/* A field is specified by its first bit and its width in bits. */
uint64_t capnp_get(struct capnp_object object, size_t bit, size_t width);
void capnp_set(struct capnp_object object, size_t bit, size_t width, uint64_t value);

/* Returns the Data field at pointer `index` as a new C string. */
char *capnp_get_text(struct capnp_object parent, size_t index);
bool capnp_set_text(struct capnp_object parent, size_t index, const char *text);

/* Makes `message` a zeroed struct, with `data_words` words of data. */
struct capnp_object capnp_create_root(GByteArray *message, size_t data_words, size_t pointer_count);

/* These set pointer `index` to a Data field, and to a list of one struct that has only data. */
bool capnp_set_bytes(struct capnp_object parent, size_t index, const void *bytes, size_t size);
bool capnp_set_single_struct(struct capnp_object parent, size_t index, const uint64_t *words,
                             size_t word_count);
