/*
 * Applies the eager limit of shared memory where no setting of the library can, as in a job on
 * several hosts: a larger send to a rank on this host is made in synchronous mode.
 */
#include <stdio.h>
#include <string.h>

#include "shim/pmpi/abi.h"
#include "shim/pmpi/function.h"
#include "shim/pmpi/journal.h"
#include "shim/pmpi/local_peers.h"
#include "shim/policy.h"

int PMPI_Type_size_x(mpi_word type, int64_t *size);

static bool exceeds_limit(const struct pmpi_call *call)
{
    mpi_word type = abi_get_handle(get_arg(call, SEND_TYPE));
    int64_t type_size, count = call->function->traits & LARGE_COUNTS
                                   ? (int64_t)get_arg(call, SEND_COUNT)
                                   : get_int_arg(call, SEND_COUNT);

    return count > 0 && abi_is_valid_handle(type, abi.type_null) &&
           NEXT(PMPI_Type_size_x)(type, &type_size) == 0 &&
           type_size > policy.local_eager_limit / count;
}

/* Returns the next definition of the synchronous function with the same arguments and prefix. */
static void *find_synchronous_function(const struct pmpi_call *call)
{
    static const char *const names[] = {"Ssend", "Issend", "Ssend_init"};
    static void *_Atomic functions[3][2][2];
    const struct function *function = call->function;
    int form = function->kind == KIND_PREPARE ? 2 : (function->traits & NONBLOCKING) != 0;
    bool is_profiling = call->next != function->next[0], is_large = function->traits & LARGE_COUNTS;
    void *_Atomic *cached = &functions[form][is_profiling][is_large];
    char name[32];

    if (!*cached) {
        snprintf(name, sizeof name, "%sMPI_%s%s", is_profiling ? "P" : "", names[form],
                 is_large ? "_c" : "");
        *cached = find_next_symbol(name);
    }
    return *cached;
}

int pmpi_standard_send(struct pmpi_call *call)
{
    if (policy.local_eager_limit && exceeds_limit(call) &&
        is_local_peer(abi_get_handle(get_arg(call, COMM)), get_int_arg(call, DESTINATION)))
        call->next = find_synchronous_function(call);
    return pmpi_forward(call);
}
