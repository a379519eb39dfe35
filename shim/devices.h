/* The devices that are hidden from the program, because they write to its memory. */
#pragma once

#include <stdbool.h>

/* Whether `path` is a GPU's device file, which a recorded process must not open. */
bool is_gpu_device(const char *path);

/* Whether this host has a GPU, and this process keeps it because it is not recorded. */
bool can_use_gpu(void);

/* Reports DIFFERENCE_HIDDEN_RDMA if this host has an RDMA device. */
void report_rdma_devices(void);
