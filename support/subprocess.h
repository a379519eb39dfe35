/* Runs a subprocess with an inactivity timeout, and captures its output. */
#pragma once

#include "support/support.h"

struct subprocess {
    char **argv;
    char **environment; /* the whole environment, or NULL to inherit it */
    double timeout_seconds;
    /* Optional. Returning true restarts the timeout and omits the line from `output`. */
    bool (*on_line)(const char *line, void *context);
    void *context;
    /* Optional. Called ten times a second: returns the monotonic time at which it times out. */
    double (*adjust_deadline)(double deadline, void *context);

    /* Results */
    int status; /* as from waitpid */
    bool timed_out;
    char *output; /* the first 64 KiB of stdout and stderr, or the spawn error; caller frees */
};

/* Returns whether the subprocess exited with status 0. */
bool subprocess_run(struct subprocess *subprocess);

/* A GSpawnChildSetupFunc: unblocks signals, makes a process group, and dies with the parent. */
void isolate_subprocess(void *unused);
