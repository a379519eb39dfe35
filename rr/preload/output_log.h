/* Writes the output log (common/output_format.h), from inside rr. */
#pragma once

#include <sys/types.h>
#include <sys/user.h>

/* If thread `tid` is returning from a write to the rank's stdout or stderr, logs the bytes. */
void log_written_output(pid_t tid, const struct user_regs_struct *registers);
