/* Runs one recorded job under its launcher, to its end. */
#pragma once

#include <stdbool.h>

enum { EXIT_TIMEOUT = 124 }; /* as timeout(1) */

enum stop_reason { NOT_STOPPED, STOPPED_BY_TIMEOUT, STOPPED_AS_HUNG };

struct job_run {
    char **argv;
    const char *directory;
    double timeout;
    int output; /* the descriptor for the job's stdout and stderr */
    /* Called several times a second, unless it is NULL. Returning true stops the job as hung. */
    bool (*is_hung)(void *context);
    void *context;

    /* Results */
    int status; /* the launcher's, as from waitpid */
    enum stop_reason stop;
    int interrupt; /* the signal that interrupted this process, or 0 */
    bool recorded; /* false if no rank started */
};

/* Returns once all traces are closed. The signals that stop a job stay blocked from then on. */
void launch_job(struct job_run *run);

/* Exits with the launcher's status, or with EXIT_TIMEOUT if the job was stopped. */
_Noreturn void exit_with_job_status(const struct job_run *run);
