/*
 * Identifies call sites. A stack is unwound on first use, and afterwards recognised by its return
 * addresses, which takes a few loads.
 */
#pragma once

#include "shim/pmpi/call_stack.h"

/* Returns the site id of `call`. Needs the writer's lock, which it releases while unwinding. */
uint32_t get_site_id(const struct pmpi_call *call);

/* If set, is called with the writer's lock after a new site of `function` has been written. */
extern void (*site_observer)(const struct function *function);
