/*
 * The call journal's file format, shared by the shim and the analysis (see docs/journal.md): a
 * header followed by records, each a whole number of 8-byte words.
 */
#pragma once

#include <stdint.h>

#include "common/call_kinds.h"

#define JOURNAL_FILE "rrmpi-journal"
/* Has only the call site of a second process that initialised MPI as this rank. */
#define CHILD_JOURNAL_FILE "rrmpi-journal-child"
#define JOURNAL_MAGIC "rrmpijnl"
enum { JOURNAL_VERSION = 2 };

/*
 * For debuggers, librrmpi.so exports three uint32_t call markers. Calls are numbered from 1.
 *
 *     rrmpi_call                                the number of the last call entered
 *     rrmpi_begun[N % JOURNAL_MARKER_COUNT]     set to N on entry to call N
 *     rrmpi_returned[N % JOURNAL_MARKER_COUNT]  set to N when call N returns
 *
 * The calling thread makes the stores, so a hardware watchpoint on one element stops it inside that
 * call, and triggers once per JOURNAL_MARKER_COUNT calls. A poll (MPI_Test, MPI_Iprobe, ...) is
 * numbered only once its result is known: both stores happen after the library has returned.
 */
enum { JOURNAL_MARKER_COUNT = 1 << 16 };

/*
 * `commit` and `polls` are each updated by a single store, so SIGKILL cannot tear them. Each holds
 * a number in its high bits and a checksum in its low CHECK_BITS bits.
 */
struct journal_header {
    char magic[8];
    uint64_t version;
    uint64_t commit; /* word count, including the header; the checksum covers the records */
    uint64_t polls;  /* empty polls not yet in a record; the checksum covers that count */

    /* For monitoring a running rank. `inside` is the number of calls in progress. */
    uint32_t pid;
    uint16_t inside;
    uint8_t kind, on_file : 1, threaded : 1;
};

enum { HEADER_WORDS = sizeof(struct journal_header) / 8, CHECK_BITS = 28 };

/*
 * JOURNAL_FILE has the first JOURNAL_HEAD_SIZE bytes. The rest is in segments, which are numbered
 * from 0. Each is a file of its own, until the supervisor moves it to a file of zstd frames.
 */
#define JOURNAL_SEGMENT_FORMAT "-%u"
#define JOURNAL_FRAMES_SUFFIX ".zst"
enum { JOURNAL_HEAD_SIZE = (1 << 20) - (64 << 10), JOURNAL_SEGMENT_SIZE = 4 << 20 };

/* The segments that a journal of `word_count` words uses. The last one may be incomplete. */
static inline unsigned journal_count_segments(uint64_t word_count)
{
    return (word_count * sizeof(uint64_t) + JOURNAL_SEGMENT_SIZE - 1 - JOURNAL_HEAD_SIZE) /
           JOURNAL_SEGMENT_SIZE;
}

static inline uint64_t journal_hash(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15 + 1;
    return hash ^ hash >> 32;
}

/* A NULL `text` hashes as the empty string. */
static inline uint64_t journal_hash_text(uint64_t hash, const char *text)
{
    while (text && *text)
        hash = journal_hash(hash, *text++);
    return hash;
}

static inline uint64_t journal_pack_checked(uint64_t number, uint64_t hash)
{
    return number << CHECK_BITS | journal_hash(hash, number) >> (64 - CHECK_BITS);
}

/* Objects of each type are defined before use and numbered from 1. Id 0 means none or unknown. */
enum record_type {
    /* Call entry, and the detail records that may follow it. */
    RECORD_CALL = 1, /* id: site; value: context */
    RECORD_SEND,     /* struct transfer_record */
    RECORD_RECEIVE,  /* struct transfer_record */
    RECORD_USES,     /* a request or message; id: bits of its variable's address; value: handle */
    RECORD_VALUE,    /* id: enum value_type. After a return, `value` is the error */

    /* Return of the thread's innermost open call, and its detail records. */
    RECORD_RETURN,    /* id: RETURN_ flags; value: the call's number */
    RECORD_RECEIVED,  /* the same, followed by a struct status_record */
    RECORD_CREATED,   /* like RECORD_USES */
    RECORD_COMPLETED, /* like RECORD_USES, followed by a struct status_record */

    RECORD_THREAD,    /* value: the thread that writes the following records */
    RECORD_REPEATS,   /* id and value: high and low bits of the thread's further empty polls */
    RECORD_EXIT,      /* the process called exit. id: site; value: status */
    RECORD_UNORDERED, /* id: a context that has mpi_assert_allow_overtaking */

    /* For the remaining types, `value` is the number of payload words. */
    RECORD_MODULE,
    RECORD_SITE,
    RECORD_DATATYPE, /* struct datatype_record, and since version 2 struct type_map_record */
    RECORD_CONTEXT,
    RECORD_NAME,  /* id: context; text */
    RECORD_GROUP, /* the group argument of the call that just began: runs of ranks in its context */
    RECORD_TIME,  /* of the RECORD_EXIT before it: a struct timespec, since 1970 */

    /* Since version 2. */
    RECORD_LAYOUT,    /* struct layout_record */
    RECORD_TOPOLOGY,  /* id: context; struct topology_record */
    RECORD_WINDOW,    /* id: context; struct window_record */
    RECORD_TARGET,    /* a detail of a one-sided call. id: datatype; struct target_record */
    RECORD_ARGUMENTS, /* a detail: the argument registers. An int's upper half is undefined */
    RECORD_UNLISTED,  /* entry to a KIND_UNLISTED call. id: site; its arguments in the same way */
    RECORD_OBJECT,    /* struct object_record, of the thread's last RECORD_UNLISTED or next call */

    /* id: a type in common/journal_extensions.h. It must not precede a call's detail records. */
    RECORD_EXTENSION = 31,
};

struct record {
    uint32_t type : 5, id : 27;
    uint32_t value;
};

static inline uint64_t encode_record(enum record_type type, uint32_t id, uint32_t value)
{
    return type | id << 5 | (uint64_t)value << 32;
}

enum {
    RETURN_EMPTY = 1, /* a poll that completed nothing */
    RETURN_VOID = 2,  /* the call failed without sending or receiving */
};

enum value_type {
    VALUE_CODE,           /* MPI_Abort's code, or 1 for an exclusive lock */
    VALUE_ASSERTION,      /* enum assertion flags */
    VALUE_SEND_LAYOUT,    /* the id of a RECORD_LAYOUT */
    VALUE_RECEIVE_LAYOUT, /* the same */
    VALUE_PARTITIONS,     /* the transfer's count covers all of them */
    VALUE_PEER_CONTEXT,   /* MPI_Intercomm_create's peer_comm, at a leader */
    VALUE_NULL_CONTEXT,   /* the communicator, window or file is a null handle */
    VALUE_CONTEXT,        /* of a RECORD_UNLISTED */
};

/* An invalid negative rank or tag is stored minus this, which distinguishes it from PEER_ values.
 */
enum { INVALID_VALUE_BIAS = 16 };

struct transfer_record {
    struct record head; /* id: datatype; value: peer, root or target, or a PEER_ value */
    int32_t tag;        /* of a message; in a collective or one-sided call, an enum reduction */
    uint32_t count_low;
    uint64_t address : 48;
    int64_t count_high : 16;
};

enum { ADDRESS_IN_PLACE = 1 };

/* `source`, `tag` and `bytes` are meaningful only for a receive. */
struct status_record {
    int32_t source, tag;
    int64_t bytes;
};

enum { BYTES_CANCELLED = -1, BYTES_UNKNOWN = -2 };

/* A program or library. */
struct module_record {
    uint64_t bias, size, modified;
    char path[];
};

struct frame_record {
    uint64_t address : 48, module : 16;
};

/* A call site: an MPI function and its caller's stack frames. */
struct site_record {
    char function[40];
    uint32_t kind, traits;
    struct frame_record frames[];
};

struct datatype_record {
    int64_t size, extent, true_offset, true_extent;
};

/*
 * If `block_count` is 0, a basic datatype's null-terminated name follows. Otherwise each block is
 * five varints, the fields of a type_block. A datatype whose type map is unknown has no such
 * record.
 */
struct type_map_record {
    uint64_t block_count;
};

/* `count` runs, `stride` bytes apart from `displacement`, each of `length` elements of a type. */
struct type_block {
    int64_t datatype, displacement, length, count, stride;
};

/*
 * The per-rank arrays of a collective. Each entry is three varints: the count; the displacement,
 * minus the previous entry's displacement and count; and the datatype, or 0 for the transfer's.
 */
struct layout_record {
    uint32_t entry_count;
    uint32_t has_datatypes; /* MPI_Alltoallw, whose displacements are in bytes */
};

/* The ranks of the sources follow, and then those of the destinations, or PEER_NULL. */
struct topology_record {
    int32_t source_count, destination_count, is_cartesian, unused;
    int32_t ranks[];
};

/* A dynamic window has base 0, size -1 and displacement unit 1. */
struct window_record {
    uint64_t base;
    int64_t size, displacement_unit;
};

struct target_record {
    int64_t displacement, count;
};

struct object_record {
    uint16_t object_class, action;
    uint32_t id; /* a created operation's enum reduction, or a used datatype's id */
    uint64_t handle;
};

enum context_origin {
    ORIGIN_WORLD,
    ORIGIN_SELF,
    ORIGIN_PARENT,  /* MPI_Comm_get_parent */
    ORIGIN_SPAWN,   /* the parent's side of that intercommunicator */
    ORIGIN_DERIVED, /* all members created it from the same parent, or from none */
    ORIGIN_JOINED,  /* its two groups created it from different parents */
    ORIGIN_COPY,    /* this and the following origins inherit the parent's members */
    ORIGIN_WINDOW,
    ORIGIN_FILE,
    ORIGIN_COUNT
};

/*
 * A run of `count` members, from `first` in steps of `stride`. A value >= 0 is a rank in this
 * process's MPI_COMM_WORLD. MEMBER_OF_PARENT - i is index i in the parent's local members followed
 * by its remote members.
 */
struct run_record {
    int32_t first, stride, count, unused;
};

enum { MEMBER_UNKNOWN = -1, MEMBER_OF_PARENT = -2 };

/* A communicator, window or file. Runs follow: the local members, and then the remote ones. */
struct context_record {
    uint32_t origin, parent;
    uint32_t tag; /* distinguishes concurrent creations; ORIGIN_WORLD: 1 if MPI_THREAD_MULTIPLE */
    int32_t rank, size, remote_size;
};

/* Returns the length of `record` in words, including its payload. */
static inline uint64_t count_record_words(struct record record)
{
    enum {
        LONG = 1 << RECORD_SEND | 1 << RECORD_RECEIVE | 1 << RECORD_RECEIVED | 1 << RECORD_COMPLETED
    };

    return record.type >= RECORD_MODULE ? 1 + (uint64_t)record.value
                                        : 1 + 2 * (LONG >> record.type & 1UL);
}
