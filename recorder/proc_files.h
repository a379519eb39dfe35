/* Reads the text files in /proc/PID. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* Returns the contents of /proc/`pid`/`name` as a new string, which is empty on failure. */
char *read_proc_file(pid_t pid, const char *name);

/* Returns the number after `key` in `text`, or 0. */
uint64_t parse_status_field(const char *text, const char *key);

/* Returns the field of /proc/`pid`/stat that has this `number` in proc(5), or 0. */
uint64_t read_stat_field(pid_t pid, unsigned number);
