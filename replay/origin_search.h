/* The state of origin_find. origin.c follows messages, and local_flow.c a rank's instructions. */
#pragma once

#include "replay/last_store.h"
#include "replay/origin.h"

struct origin_search {
    struct analysis *analysis;
    struct replay_process *start;
    struct replay_process *current; /* `start`, and later a sender's */
    struct origin_query query;      /* its location is where the value is now */
    struct value value;             /* a narrower copy tracks only a part of this, */
    size_t part_offset;             /* from this byte on */
    struct origin *origin;
    /* The earliest store of the value so far on this rank, that is not a saved argument. */
    struct {
        struct position *after;
        uint64_t address; /* of its instruction; 0 if there is none */
        struct stack stack;
    } store;
    GHashTable *visited_loads;       /* their addresses */
    GHashTable *visited_operations;  /* since the last skip of a loop */
    struct value_location last_load; /* of size 0 if there was none since follow_input */
    bool is_load_repeated;           /* the search is going round a loop of the program */
};

/* The parts of origin_find. origin_search_run returns once the origin has a stop reason. */
bool origin_search_init(struct origin_search *search, struct analysis *analysis,
                        struct replay_process *start, const struct origin_query *query,
                        struct origin *origin, GError **error);
bool origin_search_run(struct origin_search *search, GError **error);
void origin_search_clear(struct origin_search *search);

/* Makes the search go on with `value`, which is at `location` before the current instruction. */
void follow_input(struct origin_search *search, struct value_location location,
                  const struct value *value);
/* Makes `location` the one that is traced. It holds the bytes from `offset` on of the previous. */
void move_to_location(struct origin_search *search, struct value_location location, size_t offset);
/* Reports search->store as a copy, since the search goes on from elsewhere. */
void pass_store(struct origin_search *search);
/* Goes on from `store` to a load from memory, or sets the stop reason. */
bool follow_store(struct origin_search *search, const struct last_store *store, bool is_inside_call,
                  GError **error);
/* The same from a register, or from an instruction that trapped. */
bool follow_register(struct origin_search *search, GError **error);
/* Completes the origin once it has a stop reason. */
bool finish_search(struct origin_search *search, GError **error);
