/* The options that `record` and `run` have in common. */
#pragma once

#include "cli/cli.h"

struct record_options {
    const char *directory, *fabric, *payloads, *ranks;
    bool chaos;
};

/* clang-format off */
#define RECORD_OPTIONS(o)                                                                          \
    {"output", 'o', "DIR", "record into DIR, which must be new or empty", .text = &(o).directory}, \
    {"fabric", 0, "NAME", "auto, ofi, ucx or tcp", .text = &(o).fabric},                           \
    {"payloads", 0, "WHICH", "store auto, all, remote or none of the received bytes",              \
     .text = &(o).payloads},                                                                       \
    {"ranks", 0, "LIST", "record only these ranks, as in 0,5-7", .text = &(o).ranks},              \
    {"chaos", 0, NULL, "vary the timing of messages and threads", .flag = &(o).chaos}
/* clang-format on */

/* Exports the options to the environment, and exits if they or the settings are invalid. */
void apply_record_options(const struct record_options *options, int job_size, bool warn_on_typos);
