/* Stores and loads positions, and computes the fingerprint that identifies one. */
#pragma once

#include "common/position_format.h"
#include "rr/preload/tracee.h"

/* Opens a file of the trace that rr is recording or replaying. */
int open_in_trace(const char *name, int flags);

/* Returns the descriptor of the trace's POSITIONS_FILE, or -1. The first call opens it. */
int positions_open(int flags);

/* Returns the position that has `tag`, to be freed with free(), or NULL. */
struct position *position_load(uint64_t tag);

struct memory_block *position_get_blocks(struct position *position);
size_t position_get_size(const struct position *position);

/* Reads the thread's vector registers into `position`. */
void position_read_vector_registers(pid_t thread, struct position *position);

/* For position.cpu_identity. It is 0 if rr, and so the thread, is not bound to one CPU. */
uint64_t get_cpu_identity(void);

/* Hashes the block's current contents. Sets `has_redacted_text` unless that is NULL. */
uint64_t position_hash_block(pid_t thread, const struct position *position,
                             const struct memory_block *block, bool *has_redacted_text);
