/*
 * The types and payloads of RECORD_EXTENSION. The analysis indexes these records without decoding
 * them, so a new type needs no change to the reader or to JOURNAL_VERSION. Values are stored in
 * journals: append only.
 */
#pragma once

#include <stdint.h>

enum extension_type {
    EXTENSION_NONE,
    /*
     * These two directly follow the RECORD_SITE that they belong to. Each is a series of
     * NUL-terminated strings: a title, and the file, function and line of each frame, innermost
     * first.
     */
    EXTENSION_PYTHON_STACK,     /* title: not empty if this build of Python is not supported */
    EXTENSION_PYTHON_EXCEPTION, /* that is being handled. Title: its type; frames: its traceback */
    EXTENSION_THROW,            /* struct throw_record; precedes the first call from a site */
    EXTENSION_ERROR_TEXT,       /* MPI_Error_string of the error in the thread's last call */
};

/* The thread's last C++ exception. The mangled name of its type follows. */
struct throw_record {
    uint64_t journal_length; /* in words, when it was thrown */
    uint32_t site;
    uint32_t is_active; /* an exception is being handled, or is unwinding the stack */
};
