/* A row of functions.def, and access to a call's arguments by role. */
#pragma once

#include "common/journal_format.h"
#include "shim/pmpi/pmpi.h"

/* The characters of a signature. A dot is an argument that the journal ignores. */
enum role {
    SEND_BUFFER = 'b',
    SEND_COUNT = 'n',
    SEND_COUNTS = 'v', /* an array, by rank */
    SEND_TYPE = 't',
    DESTINATION = 'd', /* or a window's target */
    SEND_TAG = 'g',
    RECEIVE_BUFFER = 'B',
    RECEIVE_COUNT = 'N',
    RECEIVE_COUNTS = 'V',
    RECEIVE_TYPE = 'T',
    SOURCE = 's',
    RECEIVE_TAG = 'G',
    ROOT = 'r',
    SEND_DISPLACEMENTS = '1',
    RECEIVE_DISPLACEMENTS = '2',
    SEND_TYPES = '3', /* an array, by rank */
    RECEIVE_TYPES = '4',
    OPERATION = 'p',
    PARTITIONS = 'm',

    TARGET_DISPLACEMENT = 'K',
    TARGET_COUNT = 'L',
    TARGET_TYPE = 'M',
    ASSERTION = 'A',
    WINDOW_BASE = 'X',
    ALLOCATED_BASE = 'R', /* the address at which the call stores the window's base */
    WINDOW_SIZE = 'Y',
    DISPLACEMENT_UNIT = 'U',

    COMM = 'c',
    WINDOW = 'w',
    FILE_HANDLE = 'f',
    NEW_COMM = 'C',
    NEW_WINDOW = 'W',
    NEW_FILE = 'H',
    COPIED = 'D',  /* NEW_COMM, with the same members */
    JOINED = 'J',  /* NEW_COMM, an intercommunicator between unrelated groups */
    SPAWNED = 'P', /* NEW_COMM, to new processes */
    SESSION = 'Z', /* the address of a session handle */
    GROUP = 'u',   /* of a window's epoch, or of a new communicator */
    REMOTE_GROUP = 'O',
    PEER_COMM = 'E',
    NEW_TAG = 'j',        /* distinguishes concurrent creations */
    NEW_STRING_TAG = 'x', /* the same, as a string */
    HINTS = 'z',          /* an MPI_Info for a communicator */
    NAME = 'a',
    CODE = 'e',
    LOCK_TYPE = 'l',

    /* The address of a handle. */
    NEW_TYPE = '5',
    COMMITTED_TYPE = '0',
    FREED_TYPE = 'y',
    NEW_GROUP = '6',
    FREED_GROUP = '8',
    NEW_OPERATION = '7',
    FREED_OPERATION = '9',

    NEW_REQUEST = 'Q', /* or a new message */
    REQUESTS = 'q',    /* the address of 1 or REQUEST_COUNT requests, or of a message */
    REQUEST = 'h',     /* by value */
    REQUEST_COUNT = 'k',
    FLAG = 'F',
    INDEX = 'i',
    COMPLETED_COUNT = 'o',
    INDICES = 'I',
    STATUS = 'S', /* or one for each request that may complete */
};

enum { FIRST_ROLE = '0', LAST_ROLE = 'z' };

/* The argument positions of a call's send or receive side. An argument at position 0 is 0. */
struct side_positions {
    bool is_present, has_int_arrays; /* the latter: one count and one displacement for each rank */
    uint8_t buffer, count, type, peer, tag, counts, displacements, types;
    int8_t implicit_count, implicit_peer; /* added to the arguments, so 0 where those exist */
};

struct function {
    const char *name, *signature;
    int count; /* number of arguments */
    enum call_kind kind;
    unsigned traits;
    pmpi_handler *handler;
    void *_Atomic next[2]; /* the next definitions of the MPI_ and PMPI_ names */

    /* Set on the first call. */
    uint8_t details;                               /* enum detail flags: see details.h */
    bool has_requests;                             /* or a status */
    uint8_t context_class, context_position;       /* see contexts.h */
    struct side_positions sides[2];                /* send, receive */
    uint8_t positions[LAST_ROLE - FIRST_ROLE + 1]; /* 1-based argument position of each role */
};

/* Sets the fields that derive from the signature. */
void function_index_arguments(struct function *function);

static inline int get_position(const struct pmpi_call *call, enum role role)
{
    return call->function->positions[role - FIRST_ROLE];
}

static inline bool has_arg(const struct pmpi_call *call, enum role role)
{
    return get_position(call, role) != 0;
}

/* Returns 0 if the function has no argument with this `role`. */
static inline mpi_word get_arg(const struct pmpi_call *call, enum role role)
{
    return call->by_position[get_position(call, role)];
}

static inline int get_int_arg(const struct pmpi_call *call, enum role role)
{
    return (int)get_arg(call, role);
}

static inline void *get_pointer_arg(const struct pmpi_call *call, enum role role)
{
    return (void *)get_arg(call, role);
}

/* An argument that is an MPI_Count or MPI_Aint in the large-count variant, and otherwise an int. */
static inline int64_t get_count_arg(const struct pmpi_call *call, enum role role)
{
    return call->function->traits & LARGE_COUNTS ? (int64_t)get_arg(call, role)
                                                 : get_int_arg(call, role);
}
