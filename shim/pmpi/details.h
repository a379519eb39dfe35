/* Encodes what some calls need beyond their transfer records. Needs the writer's lock. */
#pragma once

#include "shim/pmpi/contexts.h"
#include "shim/pmpi/layouts.h"
#include "shim/pmpi/transfers.h"

enum detail { DETAIL_LAYOUTS = 1, DETAIL_TARGET = 2, DETAIL_OTHER = 4 };

/* A RECORD_CALL, two transfers, a target, some values and the arguments. */
enum { MAX_CALL_WORDS = 32 };

/* Returns enum detail flags. */
uint8_t list_function_details(const struct function *function);

/*
 * These append to the transfer records in [`transfers`, `end`), and return the new end. The last
 * one is also for a call on an unknown context.
 */
uint64_t *encode_target(uint64_t *end, const struct pmpi_call *call);
uint64_t *encode_other_details(uint64_t *transfers, uint64_t *end, const struct pmpi_call *call,
                               const struct context *context);

/* The count is -1 for a buffer that has arrays and is significant on this rank. */
static inline bool has_negative_count(const uint64_t *transfer, enum record_type type)
{
    return (int64_t)transfer[TRANSFER_WORDS - 1] < 0 && *transfer % encode_record(0, 1, 0) == type;
}

__attribute__((always_inline)) static inline uint64_t *
encode_layouts(const uint64_t *transfers, uint64_t *end, const struct pmpi_call *call,
               const struct handle_info *context)
{
    bool receives = has_negative_count(end - TRANSFER_WORDS, RECORD_RECEIVE);
    uint32_t id;

    if (has_negative_count(transfers, RECORD_SEND) && (id = get_layout_id(call, context, false)))
        *end++ = encode_record(RECORD_VALUE, VALUE_SEND_LAYOUT, id);
    if (receives && (id = get_layout_id(call, context, true)))
        *end++ = encode_record(RECORD_VALUE, VALUE_RECEIVE_LAYOUT, id);
    return end;
}
