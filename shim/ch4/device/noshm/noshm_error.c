/* Formats error messages without allocating, so that no failure path has anything to free. */
#include "noshm_error.h"

#include <stdarg.h>
#include <stdio.h>

const char *noshm_errorf(const char *format, ...)
{
    /* MPICH's error stack truncates a message to this length. */
    static _Thread_local char message[256];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    return message;
}
