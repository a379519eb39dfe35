/* Records the calls that have no number: those that name, create, commit or free a local object. */
#pragma once

#include "shim/pmpi/function.h"

/* Called once, after abi_select. */
void add_predefined_operations(void);

/* Whether `call` invalidates a handle that the shim may have cached. */
static inline bool frees_object(const struct pmpi_call *call)
{
    return has_arg(call, FREED_TYPE) || has_arg(call, FREED_OPERATION);
}

/* Runs the handler of `call`, which is KIND_UNLISTED. */
int run_unlisted_call(struct pmpi_call *call);
