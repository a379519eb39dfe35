/* The arguments that struct call omits, and the lifetimes of a rank's MPI objects. */
#pragma once

#include "analysis/analysis.h"
#include "analysis/containers.h"

/* A call's argument registers, in the order of its C prototype. An int's upper half is undefined.
 */
struct raw_arguments {
    const uint64_t *values;
    size_t count;
};

/* A field is 0 if the call has no such argument, or if the journal is of version 1. */
struct call_arguments {
    /* As passed, so a rank in the communicator. MPI's special values are PEER_ and TAG_ values. */
    int destination, send_tag, source, receive_tag;
    /* Whether that is instead a negative number that is no special value. */
    bool is_destination_invalid, is_send_tag_invalid, is_source_invalid, is_receive_tag_invalid;
    bool has_null_context; /* MPI_COMM_NULL, MPI_WIN_NULL or MPI_FILE_NULL */
    uint32_t reduction;    /* enum reduction */
    uint32_t assertion;    /* enum assertion flags */
    bool is_exclusive_lock;
    int partition_count;
    struct raw_arguments raw; /* of KIND_MANAGE calls and of MPI_Pready and its variants */
};

/* A collective's root and a one-sided call's target are in `destination` or `source`. */
struct call_arguments analysis_get_arguments(const struct analysis *analysis, struct call_id id);

/*
 * The call that has the buffers of `transfer`: the one that created its persistent request, or
 * else transfer->call. Its traits give the send mode.
 */
struct call_id analysis_get_defining_call(const struct analysis *analysis,
                                          const struct transfer *transfer);

typedef ARRAY(int) rank_set;

/* The ranks in the group arguments of MPI_Win_post, MPI_Comm_create_group and similar calls. */
rank_set analysis_get_group(const struct analysis *analysis, struct call_id id);

/* A call that has no number: KIND_UNLISTED in common/functions.def. */
struct unlisted_call {
    const char *function; /* NULL for OBJECT_USED, which belongs to call last_call + 1 */
    uint32_t site;        /* for analysis_get_stack; 0 if `function` is NULL */
    uint32_t last_call;   /* the last numbered call that had begun, or 0 */
    uint32_t context;     /* of MPI_Win_attach and similar calls */
    struct raw_arguments raw;

    /* OBJECT_NONE if it has no such argument, or failed to create one. */
    enum object_class object_class;
    enum object_action action;
    uint64_t handle;    /* reused after it is freed. A library may count references to one group */
    uint32_t reduction; /* of a created operation */
};

uint32_t analysis_get_unlisted_count(const struct analysis *analysis, int rank);
struct unlisted_call analysis_get_unlisted_call(const struct analysis *analysis, int rank,
                                                uint32_t index);

/* One rank's view of a communicator, window or file. */
struct context_info {
    uint32_t context;
    const char *name;
    enum context_origin origin;
    uint32_t created_by, freed_by;      /* calls; the first is MPI_Init for a predefined one */
    const struct window_record *window; /* NULL unless it is a window */
    bool has_topology;
};

uint32_t analysis_get_context_count(const struct analysis *analysis, int rank);
struct context_info analysis_get_context_info(const struct analysis *analysis, int rank,
                                              uint32_t index);

/* The lifetime of the request, or the matched probe's message, that a call created. */
struct request_info {
    uint32_t completed_by; /* for a request that is not persistent; else see its transfers */
    uint32_t freed_by;     /* a call to MPI_Request_free */
    bool is_live;          /* it still existed when the rank terminated */
    uint32_t active_since; /* if so, the call that started its incomplete operation, or 0 */
};

struct request_info analysis_get_request_info(const struct analysis *analysis, struct call_id id);

/* The calls that created the requests that are live at the end, in ascending order. */
uint32_t analysis_get_live_request_count(const struct analysis *analysis, int rank);
struct call_id analysis_get_live_request(const struct analysis *analysis, int rank, uint32_t index);
