/* The MPICH-family back end: its settings, and a filter on its process manager (PMI) socket. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

void ch4_apply_policy(void);

/* Rewrites every later node map that the library reads to have one rank per node. */
void pmi_hide_local_peers(void);

/* While `enabled`, UCX workers are progressed whenever the library blocks on the PMI socket. */
void pmi_set_ucx_progress(bool enabled);

/* Whether reads of `fd` must go through pmi_read. */
bool pmi_is_intercepted(int fd);
ssize_t pmi_read(int fd, void *buffer, size_t size);

/*
 * If `reply` is a PMI-1 or PMI-2 reply with a node map, rewrites it in place to `rank_count` nodes
 * of one rank each. `size` is the capacity of the buffer.
 */
void pmi_flatten_reply(char *reply, size_t size, int rank_count);
