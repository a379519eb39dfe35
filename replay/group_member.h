/* One rank of a group replay: its replay process, and its socket to the broker. For group.c only.
 */
#pragma once

#include "replay/broker_socket.h"

struct member {
    struct replay_target target; /* a copy of the client's, or the member's own */
    struct rank own_rank;        /* for a sender that the client did not request */
    GError *error;               /* why its replay failed; the thread owns it until has_exited */
    bool is_requested;

    /* The replay, if it has one. */
    bool needs_replay, is_live;
    struct broker_socket broker;
    GThread *thread;
    int exit_fd;       /* an eventfd that the thread signals */
    int fd;            /* -1 until the replay connects */
    GByteArray *input; /* the start of an incomplete record */
    bool is_input_closed;
    atomic_bool has_exited;

    /* As a sender. */
    GHashTable *streams;               /* struct stream_buffer by serial number */
    struct stream_buffer *full_stream; /* the socket is not read while this is too long */
    bool is_exhausted;                 /* all bytes that it can supply are in the streams */

    /* As a receiver. */
    struct read_index index;
    uint64_t requested_end; /* the offset up to which its replay waits or has waited */
    size_t entry_sent_size;
    bool is_entry_accepted; /* the current entry is checked, and has gone to the sink */
    bool is_output_full, is_sink_full;
    char *unavailable_cause; /* set if the current entry cannot be regenerated */
};

/* These return members with no replay. The second opens the rank `number` of `sibling`'s job. */
struct member *member_new_requested(const struct replay_target *target);
struct member *member_new_sender(const struct replay_target *sibling, int number);

/* Starts the replay, which signals `exit_fd` when it ends. On failure, sets member->error. */
void member_start_replay(struct member *member, int exit_fd);

/* Passes what the replay has written to `visit`. Returns whether there was anything. */
bool member_read_records(struct member *member, record_visitor *visit);

/* Waits for the replay to end, and closes its socket. */
void member_end_replay(struct member *member);
void member_free(struct member *member);
