/* The ranks that have not entered a collective that another rank is blocked in. */
#pragma once

#include "analysis/arguments.h"
#include "analysis/index.h"

/* A key that is equal for all participants in `call`, or in its `transfer` if that is not 0. */
uint64_t get_collective_instance(const struct analysis *analysis, const struct journal *journal,
                                 uint32_t call, uint32_t transfer);

/* `call` may also be MPI_Finalize, or create a communicator from a group. */
rank_set find_absent_ranks(const struct analysis *analysis, const struct journal *journal,
                           uint32_t call, uint32_t transfer);

/* Whether `call` is collective over its group argument, like MPI_Comm_create_group. */
static inline bool is_group_collective(const struct journal *journal, uint32_t call)
{
    return get_call_site(journal, call)->record->kind == KIND_MANAGE &&
           find_pair(&journal->groups, call);
}
