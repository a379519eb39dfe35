/* The policy of --payloads: when a rank stops storing what it receives. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether the budget is 0 from the start, so that senders need not wait for a request. */
bool budget_is_zero(void);

/* Counts `size` stored bytes. Returns whether the rank or its host has exceeded its budget. */
bool budget_add_stored_bytes(size_t size);
