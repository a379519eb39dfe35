/* A process that replays one rank under a gdb of its own, which runs rrmpi_print.py. */
#pragma once

#include <stdatomic.h>

#include "cli/cli.h"

struct worker {
    struct rank *rank;
    pid_t pid;      /* 0 until it starts */
    int fd;         /* delivers the records that rrmpi_print.py describes; -1 after its end */
    GString *input; /* what was read from `fd`, and is not yet printed */
    _Atomic double *progress; /* from 0 to 1, in shared memory */
};

/* `request` has "location", "condition" and "expressions". The worker ends with its parent. */
void worker_start(struct worker *worker, struct recording *recording, json_t *request);
