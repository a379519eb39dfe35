/* The memory of this host. */
#pragma once

#include <stdint.h>

/* The decimal number after `label` in the file at `path`, such as /proc/PID/status; or 0. */
uint64_t read_labeled_number(const char *path, const char *label);

/*
 * The bytes that can be allocated without swapping, and at most the control group's limit.
 * UINT64_MAX if the kernel reports neither.
 */
uint64_t get_available_memory(void);
