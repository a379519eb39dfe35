/* Recognises secret environment variables, and overwrites their values in a buffer. */
#pragma once

#include "common/redaction_format.h"
#include "support/support.h"

/* Registers hold parts of a value. These are the shortest parts that count as an occurrence. */
enum { MIN_REGISTER_FRAGMENT = 8, MIN_MEMORY_FRAGMENT = 16 };

struct secret {
    char *name, *assignment; /* "NAME" and "NAME=value" */
    const char *value;       /* within `assignment` */
    /* If false, as for "1" or a path, only the occurrences of `assignment` are the secret. */
    bool is_distinctive;
    GHashTable *edges; /* see struct redactor */
};

/* An array of struct secret pointers, which it owns. */
GPtrArray *secrets_new(void);

/*
 * Adds the variable "NAME=value" if it is a secret. `assignment` points into a program's
 * environment, and has MIN_REGISTER_FRAGMENT readable bytes before it and after its NUL.
 */
void secrets_add_variable(GPtrArray *secrets, const char *assignment);

struct redactor {
    struct secret **secrets;
    size_t count;
    size_t max_length;     /* of an assignment */
    GHashTable *fragments; /* pointers into the values, compared by their first 8 bytes */
    /*
     * Maps each 8 bytes of an environment that span the start or end of a value to their redacted
     * form. rr compares registers to find a signal's position, so even one byte there must match.
     */
    GHashTable *edges;
    bool has_prefix[1 << 16]; /* by a fragment's first two bytes */
};

struct redactor *redactor_new(struct secret **secrets, size_t count);
void redactor_free(struct redactor *redactor);

/*
 * Overwrites in `output`, a copy of `input`, each secret that occurs in `input`, and each part of
 * one that has at least `min_fragment` bytes. Returns whether there was any.
 */
bool redact_bytes(const struct redactor *redactor, const void *input, void *output, size_t size,
                  size_t min_fragment);
