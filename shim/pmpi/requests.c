/*
 * The shim keeps no request table: it records handles, and the analysis tracks them. Libraries
 * return one shared handle for all sends that complete immediately, so the address of the handle's
 * variable is recorded too.
 */
#include "shim/pmpi/requests.h"

#include <stdlib.h>

#include "shim/pmpi/writer.h"
#include "shim/ucx/ucx.h"

/* Longer request arrays are not recorded: an MPI_Waitany loop would fill the journal with them. */
enum { MAX_WAITANY_REQUESTS = 64 };

void requests_capture(struct requests *requests, struct pmpi_call *call)
{
    const char *variables = get_pointer_arg(call, REQUESTS);
    int count = has_arg(call, REQUEST_COUNT) ? get_int_arg(call, REQUEST_COUNT) : 1;
    void *own_statuses = requests->inline_statuses;

    if (count < 0 || !(variables || has_arg(call, REQUEST)))
        count = 0;
    requests->count = count;
    requests->variables = variables;
    requests->handles = requests->inline_handles;
    if (count > INLINE_REQUESTS) {
        requests->handles = shim_realloc_array(NULL, count, sizeof(mpi_word) + MAX_STATUS_SIZE);
        own_statuses = requests->handles + count;
    }
    for (int i = 0; i < count; i++)
        requests->handles[i] =
            variables ? abi_read_handle(variables, i) : abi_get_handle(get_arg(call, REQUEST));
    if (has_arg(call, STATUS) && get_arg(call, STATUS) == abi.status_ignore)
        call->arguments[get_position(call, STATUS) - 1] = (mpi_word)own_statuses;
    requests->statuses = get_pointer_arg(call, STATUS);
}

void requests_release(struct requests *requests)
{
    if (requests->handles != requests->inline_handles)
        free(requests->handles);
}

static int get_output(const struct pmpi_call *call, enum role role, int index)
{
    return ((const int *)get_pointer_arg(call, role))[index];
}

bool requests_is_empty_poll(const struct requests *requests, const struct pmpi_call *call)
{
    if (has_arg(call, COMPLETED_COUNT))
        return get_output(call, COMPLETED_COUNT, 0) <= 0;
    if (!get_output(call, FLAG, 0) || (has_arg(call, INDEX) && get_output(call, INDEX, 0) < 0))
        return true;
    /* Testing only null requests always succeeds, so it counts as an empty poll. */
    for (int i = 0; i < requests->count; i++)
        if (requests->handles[i] != abi.request_null)
            return false;
    return call->function->kind == KIND_WAIT;
}

static void write_handle(enum record_type type, mpi_word handle, const char *variables, int index)
{
    mpi_word address = variables ? (mpi_word)variables + index * abi.handle_size : 0;

    write_record(type, address / sizeof(int), handle + (handle >> 32) * 0x9e3779b1);
}

void requests_write_used(const struct requests *requests, const struct pmpi_call *call)
{
    if (call->function->traits & WAITS_FOR_ANY && requests->count > MAX_WAITANY_REQUESTS)
        return;
    for (int i = 0; i < requests->count; i++)
        if (requests->handles[i] != abi.request_null)
            write_handle(RECORD_USES, requests->handles[i], requests->variables, i);
}

static void write_completion(const struct requests *requests, int index, int status_index,
                             bool failed)
{
    if (index < 0 || index >= requests->count || requests->handles[index] == abi.request_null)
        return;
    /* After an error, only a request that has been freed is known to be complete. */
    if (failed &&
        (!requests->variables || abi_read_handle(requests->variables, index) != abi.request_null))
        return;
    struct status_record status = abi_read_status(requests->statuses, status_index);
    write_handle(RECORD_COMPLETED, requests->handles[index], requests->variables, index);
    write_bytes(&status, sizeof status);
}

void requests_write_completed(const struct requests *requests, const struct pmpi_call *call,
                              bool failed)
{
    if (!requests->statuses)
        return;
    if (has_arg(call, INDEX)) {
        if (get_arg(call, INDEX))
            write_completion(requests, get_output(call, INDEX, 0), 0, failed);
    } else if (has_arg(call, INDICES)) {
        int count = get_arg(call, COMPLETED_COUNT) && get_arg(call, INDICES)
                        ? get_output(call, COMPLETED_COUNT, 0)
                        : 0;

        for (int i = 0; i < count && i < requests->count; i++)
            write_completion(requests, get_output(call, INDICES, i), i, failed);
    } else {
        for (int i = 0; i < requests->count; i++)
            write_completion(requests, i, i, failed);
    }
}

void requests_write_created(const struct pmpi_call *call)
{
    const char *variable = get_pointer_arg(call, NEW_REQUEST);

    if (variable)
        write_handle(RECORD_CREATED, abi_read_handle(variable, 0), variable, 0);
}

int PMPI_Request_get_status(mpi_word request, int *flag, void *status);

/* Delivers deferred receive completions before MPICH cancels a request: see ucx/wildcard.c. */
int pmpi_cancel(struct pmpi_call *call)
{
    const void *variable = get_pointer_arg(call, REQUESTS);
    uint64_t status[MAX_STATUS_SIZE / sizeof(uint64_t)];
    int flag;

    if (ucx_has_deferred_receives() && variable)
        NEXT(PMPI_Request_get_status)(abi_read_handle(variable, 0), &flag, status);
    return pmpi_forward(call);
}
