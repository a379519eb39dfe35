/*
 * The output log: the most recent bytes that a rank wrote to stdout and stderr, which rr's trace
 * does not store. Each write is a struct output_record, followed by its bytes.
 */
#pragma once

#include <stdint.h>

/* When OUTPUT_LOG_FILE reaches OUTPUT_LOG_SIZE bytes, it replaces OLD_OUTPUT_LOG_FILE. */
#define OUTPUT_LOG_FILE "rrmpi-output"
#define OLD_OUTPUT_LOG_FILE "rrmpi-output.old"
enum { OUTPUT_LOG_SIZE = 512 << 10 };

struct output_record {
    uint32_t size, fd;
    uint64_t journal_length; /* in words, at the time of the write; 0 before MPI_Init */
};

/*
 * rr does not stop for the writes of a burst, so the shim appends their records to this file. At
 * the next traced write, the observer moves those from `begin` to `end` into OUTPUT_LOG_FILE.
 */
#define PENDING_OUTPUT_FILE "rrmpi-output.pending"
struct pending_output {
    volatile uint32_t begin, end;
    char records[OUTPUT_LOG_SIZE / 2];
};

/* The shim calls this function after each such write, with the arguments that write had. */
#define ECHO_OUTPUT_SYMBOL "rrmpi_echo_output"
