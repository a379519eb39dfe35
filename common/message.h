/* User messages on stderr, for both the shim and the command. */
#pragma once

#include <stdarg.h>

#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

/* Prints "rrmpi: ..." in one write, so that the output of ranks does not interleave. */
void print_message(const char *format, ...) PRINTF_LIKE;
void print_message_v(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));

/* Prints a job-wide message: only on the reporting rank, and not if RRMPI_LOG is quiet. */
void print_job_message(const char *format, ...) PRINTF_LIKE;

/* Printed only if RRMPI_LOG is debug. */
void print_debug_message(const char *format, ...) PRINTF_LIKE;
