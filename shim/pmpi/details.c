/* The definitions that a call's details refer to are written before its RECORD_CALL. */
#include "shim/pmpi/details.h"

#include <string.h>

static bool has_raw_arguments(const struct function *function)
{
    return function->kind == KIND_MANAGE ||
           (function->kind == KIND_LOCAL && function->traits & PARTITIONED);
}

uint8_t list_function_details(const struct function *function)
{
    static const char layout_roles[] = {SEND_COUNTS, RECEIVE_COUNTS, '\0'},
                      other_roles[] = {PARTITIONS, ASSERTION, CODE, '\0'};

    return (strpbrk(function->signature, layout_roles) ? DETAIL_LAYOUTS : 0) |
           (strchr(function->signature, TARGET_DISPLACEMENT) ? DETAIL_TARGET : 0) |
           (strpbrk(function->signature, other_roles) || has_raw_arguments(function) ? DETAIL_OTHER
                                                                                     : 0);
}

uint64_t *encode_target(uint64_t *end, const struct pmpi_call *call)
{
    /* MPI_Fetch_and_op and MPI_Compare_and_swap move one element of their only datatype. */
    bool is_single = !has_arg(call, TARGET_COUNT);
    int64_t count = is_single ? 1 : get_count_arg(call, TARGET_COUNT);
    mpi_word type = abi_get_handle(get_arg(call, is_single ? SEND_TYPE : TARGET_TYPE));

    *end++ = encode_record(RECORD_TARGET, count ? get_datatype_id(type) : 0,
                           sizeof(struct target_record) / sizeof(uint64_t));
    *end++ = get_arg(call, TARGET_DISPLACEMENT);
    *end++ = count;
    return end;
}

/* Replaces the count of one partition with that of the whole buffer. */
static void multiply_by_partitions(uint64_t *transfer, const struct pmpi_call *call)
{
    struct transfer_record record;

    memcpy(&record, transfer, sizeof record);
    uint64_t count = get_arg(call, record.head.type == RECORD_SEND ? SEND_COUNT : RECEIVE_COUNT);

    pack_transfer(transfer, *transfer, record.tag, (int64_t)(count * get_int_arg(call, PARTITIONS)),
                  record.address);
}

static bool is_null_context(const struct context *context)
{
    return !context->handle || (context->class == CLASS_COMM && context->handle == abi.comm_null) ||
           (context->class == CLASS_WINDOW && context->handle == abi.window_null);
}

uint64_t *encode_other_details(uint64_t *transfers, uint64_t *end, const struct pmpi_call *call,
                               const struct context *context)
{
    const struct function *function = call->function;

    if (has_arg(call, PARTITIONS)) {
        multiply_by_partitions(transfers, call);
        *end++ = encode_record(RECORD_VALUE, VALUE_PARTITIONS, get_int_arg(call, PARTITIONS));
    }
    if (has_arg(call, CODE))
        *end++ = encode_record(RECORD_VALUE, VALUE_CODE, get_int_arg(call, CODE));
    if (has_arg(call, LOCK_TYPE))
        *end++ = encode_record(RECORD_VALUE, VALUE_CODE,
                               get_int_arg(call, LOCK_TYPE) == abi.lock_exclusive);
    if (get_int_arg(call, ASSERTION))
        *end++ = encode_record(RECORD_VALUE, VALUE_ASSERTION,
                               abi_decode_assertion(get_int_arg(call, ASSERTION)));
    if (has_arg(call, PEER_COMM))
        *end++ =
            encode_record(RECORD_VALUE, VALUE_PEER_CONTEXT,
                          handle_find(CLASS_COMM, abi_get_handle(get_arg(call, PEER_COMM))).id);
    if (context->class && is_null_context(context))
        *end++ = encode_record(RECORD_VALUE, VALUE_NULL_CONTEXT, true);
    if (!has_raw_arguments(function))
        return end;
    *end++ = encode_record(RECORD_ARGUMENTS, 0, function->count);
    return mempcpy(end, call->arguments, function->count * sizeof *call->arguments);
}
