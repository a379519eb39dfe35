/* A debugging session: one gdb, which is attached to the replay of one rank at a time. */
#pragma once

#include "analysis/analysis.h"
#include "cli/gdb/binaries.h"
#include "replay/process.h"

struct saved_position {
    struct position *position; /* NULL if the replay cannot return to it */
    GPid rr_pid;               /* of the replay that it was saved from */
    struct call_id call;       /* the call that it is at, or else the last that has begun */
    bool is_at_call;
};

/* One of gdb's `checkpoint` command. */
struct bookmark {
    unsigned long number;
    struct saved_position saved;
};

struct session;

/* An operation that the next resume request performs instead of resuming. */
struct move {
    bool (*perform)(struct session *session, const struct move *move);
    struct call_id call;
    struct memory_range range;
    const struct saved_position *saved;
    size_t batch_index; /* see cut_commands.h */
};

struct session {
    struct recording *recording;
    struct replay_engine engine;
    struct analysis *analysis; /* see session_get_analysis */
    struct binaries binaries;
    struct rsp_connection gdb;
    struct replay_process *process;
    uint64_t journal_size;        /* see session_get_final_call */
    bool is_process_new;          /* `process` was replaced since the last stop reply */
    uint32_t at_call;             /* the call that a move stopped at; 0 once the rank has resumed */
    GArray *history;              /* of struct saved_position */
    GArray *bookmarks;            /* of struct bookmark */
    unsigned long bookmark_count; /* including deleted ones */
    int selected_tid;             /* gdb's current thread, if it has said so since the last stop */
    bool has_no_breakpoints;      /* gdb has said so since the last stop */
    bool has_unreported_stop;     /* gdb's next resume request only reports it */
    double progress_start;        /* when to begin showing progress; 0 while none is shown */
    struct move move;
    struct session_cut *cut;             /* see cut_commands.c; NULL until it is needed */
    breakpoint_set *compiled_conditions; /* see inspection.h; may be NULL */
    /* Pending until gdb's next monitor request: */
    json_t *lines;
    GError *error;
    bool is_at_output;   /* the session started in the call that printed a text */
    bool is_after_store; /* the last move ended just after the store that `mpi origin` found */
};

void session_open(struct session *session, struct recording *recording);
void session_close(struct session *session);
struct analysis *session_get_analysis(struct session *session);

/* Queues a line for the user, and frees `line`. */
void session_add_line(struct session *session, char *line);
#define session_print(session, ...) session_add_line(session, g_strdup_printf(__VA_ARGS__))

/* Clears session->error, and returns its address. The functions below set it on failure. */
GError **session_reset_error(struct session *session);
#define session_set_error(session, ...) set_error(session_reset_error(session), __VA_ARGS__)
#define session_get_target(session, rank)                                                          \
    engine_get_target(&(session)->engine, rank, session_reset_error(session))

/* Makes `process` the replay that gdb debugs, and keeps the previous one idle. */
void session_set_process(struct session *session, struct replay_process *process, uint32_t at_call);

/* Brackets an operation that shows its progress on the terminal if it takes long. */
void session_begin_progress(struct session *session);
void session_end_progress(struct session *session);

/* The number of the current rank's last MPI call, for checkpoints; or 0 if it is slow to find. */
uint32_t session_get_final_call(struct session *session);

/* Moves to call `id`, or for number 0 to the rank's start. */
bool session_seek(struct session *session, struct call_id id);

/* The call that the session is at, or else the last that has begun. */
struct call_id session_get_call(struct session *session);
bool session_is_inside_call(struct session *session, struct call_id id);
struct saved_position session_save_position(struct session *session);
bool session_restore(struct session *session, const struct saved_position *saved);
