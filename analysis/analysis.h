/*
 * A job's MPI calls, with each receive paired with its send. Ranks are the recording's: world
 * ranks, with spawned ones numbered on. Strings and arrays live as long as the analysis.
 */
#pragma once

#include "common/call_kinds.h"
#include "recording/recording.h"

struct analysis;

/* Calls are numbered from 1 in each rank, in order of entry. Number 0 means no call. */
struct call_id {
    int rank;
    uint32_t number;
};

/* The bytes of element i start at address + i * extent + offset. datatypes.h has their order. */
struct buffer {
    uint64_t address; /* 0 if there is none, for MPI_IN_PLACE, or for MPI_BOTTOM */
    int64_t count;    /* as passed, so per rank in a gather; -1 if it varies by rank */
    int64_t type_size, extent, offset;
    struct datatype *type; /* NULL if there is none, it is invalid, or the count is 0 */
    bool in_place;
};

struct call {
    struct call_id id;
    const char *function; /* "MPI_Send" */
    enum call_kind kind;
    uint32_t traits;  /* enum trait flags, as stored in the journal */
    bool nonblocking; /* it starts an operation that a later call completes */
    bool polls;       /* MPI_Test, MPI_Iprobe and their variants */
    bool empty;       /* a poll that completed or matched nothing */
    uint64_t repeats; /* further empty polls that this entry represents */
    bool returned;
    int error;
    int thread;                  /* 0 initialised MPI; others are in order of first call */
    const char *communicator;    /* its name, or the window's or file's; NULL if none */
    uint32_t context;            /* the same number on all its members; 0 if not known */
    int root;                    /* of a collective, or a window's target; else PEER_NONE */
    struct buffer send, receive; /* of a collective or a one-sided call */
    uint32_t site;               /* for analysis_get_stack */
    double start, end;           /* see analysis_get_epoch; the rank's end if it never returned */
    uint32_t transfers, completions; /* the number of each, for the getters below */
};

enum direction { DIRECTION_SEND, DIRECTION_RECEIVE, DIRECTION_PROBE, DIRECTION_COLLECTIVE };

enum pairing {
    PAIRING_NONE,      /* no counterpart: never received, never sent, or cancelled */
    PAIRING_EXACT,     /* see `match` */
    PAIRING_AMBIGUOUS, /* MPI does not define the order: see analysis_get_candidates */
    PAIRING_UNKNOWN,   /* the other side has no journal, or a wildcard never completed */
};

/* One message sent, received or probed for, or one non-blocking collective. */
struct transfer {
    struct call_id call;   /* the call that started it */
    uint32_t index;        /* among that call's transfers */
    uint32_t completed_by; /* the same call if it blocks, or a wait or test; 0 if none did */
    enum direction direction;
    const char *communicator;
    uint32_t context;
    int peer, tag; /* as matched, once known; else as requested, possibly PEER_ANY or TAG_ANY */
    bool any_source, any_tag, cancelled;
    int64_t bytes; /* sent or received; the buffer's capacity until a receive completes */
    struct buffer buffer;
    enum pairing pairing;
    struct call_id match;
    uint32_t match_index; /* among the transfers of `match` */
};

struct frame {
    const char *function, *file; /* NULL where there are no symbols, or no line table */
    int line;
    const char *module;   /* the program or library */
    uint64_t address;     /* the return address, in the recorded process; 0 unless of a call site */
    const char *location; /* "solver.c:12"; without a line "solve (app)", or "app+0x11a9" */
    bool is_user;         /* it is not in a library: see analysis/user_frames.h */
    bool is_python;
    bool follows_gap; /* frames between it and the previous one were not recorded */
};

/* Frames, innermost first. A call site has none of MPI, its bindings or PMPI tools. */
struct stack {
    const struct frame *frames; /* at least one */
    size_t count;
};

struct members {
    const int *ranks; /* by rank in the communicator; PEER_UNKNOWN for one outside the recording */
    int size;         /* of the local group */
    const int *remote;
    int remote_size; /* 0 unless it is an intercommunicator */
};

/* Reads and indexes every rank's journal. Fails if a rank is still being recorded. */
struct analysis *analysis_open(struct recording *recording, GError **error);

/* Why the journal of `rank` cannot be read, or NULL. Such a rank has no calls. */
const char *analysis_get_journal_error(const struct analysis *analysis, int rank);

/* 0 for a rank that has no journal, or is not in the recording. */
uint32_t analysis_get_call_count(const struct analysis *analysis, int rank);

/* Fails, with the range of valid numbers, unless call `id` exists. Use it for a user's input. */
bool analysis_check_call(const struct analysis *analysis, struct call_id id, GError **error);

/* This function and those below assert that `id`, `index` and `site` exist. */
struct call analysis_get_call(struct analysis *analysis, struct call_id id);

/* A transfer that `id` started. MPI_Sendrecv has its send, then its receive; MPI_Startall many. */
struct transfer analysis_get_transfer(struct analysis *analysis, struct call_id id, uint32_t index);

/* A transfer that the wait or test `id` completed, and that an earlier call started. */
struct transfer analysis_get_completion(struct analysis *analysis, struct call_id id,
                                        uint32_t index);

/* Stores up to `capacity` possible matches of an ambiguous transfer. Returns their total count. */
size_t analysis_get_candidates(struct analysis *analysis, const struct transfer *transfer,
                               struct transfer *candidates, size_t capacity);

/* The members of a call's or a transfer's `context`, with the group of `rank` as the local one. */
struct members analysis_get_members(const struct analysis *analysis, uint32_t context, int rank);

/* The call of `rank` in the same collective as `id`. Its number is 0 if `rank` never made it. */
struct call_id analysis_find_collective_call(struct analysis *analysis, struct call_id id,
                                             int rank);

/* The stack of a call site: frames[0] made the call. See also analysis_get_user_location. */
struct stack analysis_get_stack(struct analysis *analysis, int rank, uint32_t site);

/*
 * Call times are seconds since this epoch, which is in Unix time. They are sampled on each host's
 * clock: within a rank they never decrease, but between ranks a receive can appear to end before
 * its send starts, by about a millisecond plus the clock offset.
 */
double analysis_get_epoch(const struct analysis *analysis);
