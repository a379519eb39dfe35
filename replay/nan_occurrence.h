/* The points at which a NaN or an infinity leaves a rank: a message, its output, or its failure. */
#pragma once

#include "analysis/analysis.h"
#include "replay/process.h"
#include "replay/value.h"

enum occurrence_kind { OCCURRENCE_MESSAGE, OCCURRENCE_OUTPUT, OCCURRENCE_FAILURE };

struct occurrence {
    enum occurrence_kind kind;
    struct call_id call; /* that sends it, or else the last that had begun */
    double time;         /* of that call */
    struct value_location location;
    bool is_nan;
    bool is_trapped; /* as in struct origin_query */
    /* Unless it is a message, the replay that is stopped at it. The receiver releases it. */
    struct replay_process *process;
};

/* The state that the threads of one search share. */
struct occurrence_search {
    GMutex lock; /* for `analysis` and `occurrences` */
    struct analysis *analysis;
    GArray *occurrences;
    _Atomic double first_nan_time; /* INFINITY until there is one; later calls need no search */
    _Atomic uint64_t unread_count; /* of the messages whose contents are not known */
};

/* These search `rank`, and add to search->occurrences. */
bool search_messages(struct occurrence_search *search, struct replay_engine *engine, int rank,
                     GError **error);
bool search_output_and_failure(struct occurrence_search *search, struct replay_engine *engine,
                               int rank, GError **error);

/* Sets the time of `occurrence`, and adds it. */
void add_occurrence(struct occurrence_search *search, struct occurrence occurrence);
/* Looks at `size` bytes of floats or doubles. Prefers a NaN. Returns `size` if all are finite. */
size_t find_non_finite(const uint8_t *bytes, size_t size, size_t element_size);
