/* Turns a failed write to stdout into an error message and exit status 1, for every command. */
#pragma once

/* Replaces stdout with a stream that is checked at exit. It has no fileno: use STDOUT_FILENO. */
void monitor_standard_output(void);
