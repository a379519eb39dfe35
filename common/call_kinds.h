/* The kinds of MPI call, and ABI-independent values for special ranks and tags. */
#pragma once

enum call_kind {
    KIND_INIT,
    KIND_FINALIZE,
    KIND_ABORT,
    KIND_SEND,
    KIND_RECEIVE,
    KIND_SENDRECV,
    KIND_PROBE,
    KIND_PREPARE, /* creates a persistent request */
    KIND_START,
    KIND_WAIT, /* MPI_Wait* and MPI_Test* */
    KIND_COLLECTIVE,
    KIND_MANAGE, /* creates or frees a communicator, window or file */
    KIND_WINDOW, /* window synchronisation, except MPI_Win_fence, which is a collective */
    KIND_ONE_SIDED,
    KIND_LOCAL,    /* MPI_Cancel, MPI_Request_free and similar */
    KIND_UNLISTED, /* wrapped, but not counted as a call */
};

/* Flags that distinguish functions of one kind. Journals store both traits and kinds. */
enum trait {
    NONBLOCKING = 1 << 0,
    POLLS = 1 << 1,
    WAITS_FOR_ANY = 1 << 2,
    KEEPS_REQUEST = 1 << 3, /* MPI_Request_get_status */
    MATCHES = 1 << 4,       /* a probe that removes the message from the queue */
    MATCHED = 1 << 5,       /* the receive of such a message */
    BUFFERED = 1 << 6,
    CANCELS = 1 << 7,
    FREES = 1 << 8,
    COLLECTIVE = 1 << 9, /* all members must call these in the same order */
    TO_ROOT = 1 << 10,
    FROM_ROOT = 1 << 11,
    UNIFORM = 1 << 12, /* every member passes the same number of bytes */
    LARGE_COUNTS = 1 << 13,

    /* Journal version 1 has none of the following. */
    SYNCHRONOUS = 1 << 14, /* MPI_Ssend and its variants */
    READY = 1 << 15,       /* MPI_Rsend and its variants */
    PARTITIONED = 1 << 16, /* prepares a partitioned transfer, or marks partitions as ready */
    NEIGHBORS = 1 << 17,   /* a collective on the edges of a topology */
};

/* The MPI_Op of a reduction or an accumulation. */
enum reduction {
    REDUCTION_NONE, /* the call has no such argument */
    REDUCTION_NULL, /* MPI_OP_NULL */
    REDUCTION_MAX,
    REDUCTION_MIN,
    REDUCTION_SUM,
    REDUCTION_PROD,
    REDUCTION_LAND,
    REDUCTION_BAND,
    REDUCTION_LOR,
    REDUCTION_BOR,
    REDUCTION_LXOR,
    REDUCTION_BXOR,
    REDUCTION_MINLOC,
    REDUCTION_MAXLOC,
    REDUCTION_REPLACE,
    REDUCTION_NO_OP,
    REDUCTION_UNKNOWN, /* a handle that MPI_Op_create did not return, or that was freed */
    REDUCTION_USER,    /* plus the number of operations that the rank had created before it */
};

/* The `assert` argument of a window synchronisation. */
enum assertion {
    ASSERT_NOCHECK = 1 << 0,
    ASSERT_NOSTORE = 1 << 1,
    ASSERT_NOPUT = 1 << 2,
    ASSERT_NOPRECEDE = 1 << 3,
    ASSERT_NOSUCCEED = 1 << 4,
    ASSERT_INVALID = 1 << 5, /* any other bit */
};

enum object_class { OBJECT_NONE, OBJECT_DATATYPE, OBJECT_GROUP, OBJECT_OPERATION };

enum object_action {
    OBJECT_CREATED,
    OBJECT_COMMITTED,
    OBJECT_FREED,
    OBJECT_USED, /* a derived datatype's first use in a call since its creation */
};

enum {
    PEER_ANY = -1,
    PEER_NULL = -2,    /* MPI_PROC_NULL */
    PEER_NONE = -3,    /* the call has no such argument */
    PEER_UNKNOWN = -4, /* a process outside the recording */
    PEER_INVALID = -5, /* not a rank of the communicator */
    PEER_ROOT = -6,    /* MPI_ROOT; in the journal only */
};

enum { TAG_ANY = -1, TAG_INVALID = -2 };
