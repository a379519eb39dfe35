/* Derives from a function's signature what each of its calls would otherwise have to look up. */
#include "shim/pmpi/function.h"

#include "shim/pmpi/details.h"
#include "shim/pmpi/handles.h"

static uint8_t find_position(const struct function *function, enum role role)
{
    return function->positions[role - FIRST_ROLE];
}

static uint8_t find_either_position(const struct function *function, enum role role,
                                    enum role fallback)
{
    return find_position(function, find_position(function, role) ? role : fallback);
}

/* Reductions, MPI_Bcast and MPI_Sendrecv_replace describe both sides with the same arguments. */
static struct side_positions index_side(const struct function *function, bool receives)
{
    bool has_own_count = receives && find_either_position(function, RECEIVE_COUNT, RECEIVE_COUNTS);
    struct side_positions side = {
        .is_present = receives ? find_either_position(function, RECEIVE_BUFFER, SOURCE)
                               : find_either_position(function, SEND_BUFFER, DESTINATION),
        .buffer =
            find_either_position(function, receives ? RECEIVE_BUFFER : SEND_BUFFER, SEND_BUFFER),
        .count = find_position(function, has_own_count ? RECEIVE_COUNT : SEND_COUNT),
        .type = find_position(function, has_own_count ? RECEIVE_TYPE : SEND_TYPE),
        .peer = find_either_position(function, receives ? SOURCE : DESTINATION, DESTINATION),
        .tag = find_position(function, receives ? RECEIVE_TAG : SEND_TAG),
        .counts = find_position(function, has_own_count ? RECEIVE_COUNTS : SEND_COUNTS),
        .displacements =
            find_position(function, receives ? RECEIVE_DISPLACEMENTS : SEND_DISPLACEMENTS),
        .types = find_position(function, receives ? RECEIVE_TYPES : SEND_TYPES),
    };

    /* MPI_Fetch_and_op and MPI_Compare_and_swap move one element. */
    side.implicit_count = (int8_t)(side.count ? 0 : side.counts ? -1 : side.type != 0);
    side.implicit_peer = side.peer ? 0 : PEER_NONE;
    side.has_int_arrays =
        side.displacements && !side.types && !(function->traits & (LARGE_COUNTS | NEIGHBORS));
    return side;
}

void function_index_arguments(struct function *function)
{
    for (int i = 0; i < function->count; i++)
        if (function->signature[i] != '.')
            function->positions[function->signature[i] - FIRST_ROLE] = i + 1;
    enum role context = find_position(function, COMM)     ? COMM
                        : find_position(function, WINDOW) ? WINDOW
                                                          : FILE_HANDLE;

    function->context_position = find_position(function, context);
    function->context_class = context == COMM     ? CLASS_COMM
                              : context == WINDOW ? CLASS_WINDOW
                                                  : CLASS_FILE;
    function->sides[0] = index_side(function, false);
    function->sides[1] = index_side(function, true);
    function->has_requests =
        find_either_position(function, REQUESTS, REQUEST) || find_position(function, STATUS);
    function->details = list_function_details(function);
}
