/* rrmpi run --until-failure */
#pragma once

#include "cli/launch.h"

/* Records the job up to `max_runs` times. Keeps and explains the first failed run, and exits. */
_Noreturn void run_until_failure(const struct job_run *job, long max_runs);
