/* The data that a call sends or receives, and when it is in the rank's memory. */
#pragma once

#include "analysis/containers.h"
#include "analysis/datatypes.h"

/* The begin or the return of one of a rank's calls. */
struct call_moment {
    uint32_t call;
    bool is_return;
};

/* A point-to-point message, a block of a collective, or the data of a window or file access. */
struct message {
    enum direction direction; /* DIRECTION_SEND or DIRECTION_RECEIVE */
    int peer;                 /* PEER_ANY for several ranks, PEER_NONE for a file */
    int tag;                  /* negative if it has none */
    struct buffer buffer;     /* see buffer_has_type_map; zeroed if even its size is unknown */
    int64_t size;             /* in packed bytes; -1 if it is unknown */
    struct call_moment moment;
};

typedef ARRAY(struct message) message_list;

/*
 * Appends the messages that `call` starts to send, or else those that it finishes receiving. A
 * partitioned send belongs to the call that completes it. Each moment is one of `call`, except for
 * a one-sided read, whose data is valid when a later call returns.
 */
void list_call_messages(struct analysis *analysis, const struct call *call,
                        enum direction direction, message_list *messages);

/* Whether the contents of `message` can be read from a replay. */
static inline bool is_message_readable(const struct message *message)
{
    return message->size > 0 && buffer_has_type_map(&message->buffer);
}
