/* A rank's role in a rooted collective determines which of its buffers are significant. */
#include "shim/pmpi/transfers.h"

uint64_t *encode_rooted_transfers(uint64_t *words, const struct pmpi_call *call,
                                  const struct handle_info *context)
{
    int root = abi_decode_peer(get_int_arg(call, ROOT)), reduction = get_reduction(call);
    bool is_root = context->is_inter ? root == PEER_ROOT : root == context->rank;
    /* The root of MPI_Bcast has no receive buffer. */
    bool is_leaf = context->is_inter ? root >= 0 : !is_root || has_arg(call, RECEIVE_BUFFER);
    unsigned traits = context->id ? call->function->traits : 0;
    uint64_t *end = words;

    if ((traits & FROM_ROOT && is_root) || (traits & TO_ROOT && is_leaf))
        end = encode_transfer(end, call, false, root, reduction);
    if ((traits & FROM_ROOT && is_leaf) || (traits & TO_ROOT && is_root))
        end = encode_transfer(end, call, true, root, reduction);
    return end > words ? end
                       : pack_transfer(words, encode_record(RECORD_SEND, 0, root), reduction, 0, 0);
}
