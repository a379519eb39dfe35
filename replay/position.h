/*
 * Breakpoints, stops, and positions in a rank's execution. rr numbers the events of a trace, and
 * within one event a single thread runs. So with no branch counter, a position is an event and a
 * deterministic way to run within it: to a breakpoint's Nth hit, for example.
 */
#pragma once

#include "support/support.h"

struct memory_range {
    uint64_t address;
    size_t size;
};

/* As recorded. A `tid` below 1 means any thread. */
struct thread_id {
    int pid, tid;
};

/* Breakpoint types and signals have the remote protocol's numbers: see rsp_encode_signal. */
enum breakpoint_type { BREAK_SOFTWARE, BREAK_HARDWARE, WATCH_WRITE, WATCH_READ, WATCH_ACCESS };
enum { SIGNAL_NUMBER_LIMIT = 192 };

struct breakpoint {
    enum breakpoint_type type;
    struct memory_range range;
    GQuark conditions; /* ";X" and gdb's agent expressions, as in a Z packet; or 0 */
};

#define is_watchpoint(breakpoint) ((breakpoint)->type >= WATCH_WRITE)

/* An array of struct breakpoint, with at most one for each type and range. */
typedef GArray breakpoint_set;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(breakpoint_set, g_array_unref)
#define breakpoint_set_new() g_array_new(false, false, sizeof(struct breakpoint))
#define breakpoint_set_get(set, index) (&g_array_index(set, struct breakpoint, index))

/* The element with the type and range of `key`, or NULL. */
struct breakpoint *breakpoint_set_find(const breakpoint_set *set, const struct breakpoint *key);
/* Whether `set` has `breakpoint` with the same conditions. */
bool breakpoint_set_contains(const breakpoint_set *set, const struct breakpoint *breakpoint);
bool breakpoint_set_has_watchpoint(const breakpoint_set *set);
void breakpoint_set_remove(breakpoint_set *set, const struct breakpoint *key);
/* Adds or replaces `breakpoint`, and returns `set`. */
breakpoint_set *breakpoint_set_add(breakpoint_set *set, struct breakpoint breakpoint);

struct resume_request {
    enum { RESUME_CONTINUE, RESUME_STEP, RESUME_REVERSE_CONTINUE, RESUME_REVERSE_STEP } action;
    int signal;              /* to deliver, or 0 */
    struct thread_id thread; /* the one to step or signal; the others continue */
    uint8_t passed_signals[SIGNAL_NUMBER_LIMIT / 8]; /* a bitmap of signals that cause no stop */
};

enum stop_kind {
    STOP_SIGNAL, /* also a completed step, or an interrupt (signal 0) */
    STOP_SOFTWARE_BREAKPOINT,
    STOP_HARDWARE_BREAKPOINT,
    STOP_WATCHPOINT,
    STOP_HISTORY_START,
    STOP_EXITED,
    STOP_FAILED,
};

struct stop_event {
    enum stop_kind kind;
    int signal;
    struct thread_id thread;
    uint64_t watched_address; /* 0 unless `kind` is STOP_WATCHPOINT */
};

#define stop_is_breakpoint(stop)                                                                   \
    ((stop)->kind == STOP_SOFTWARE_BREAKPOINT || (stop)->kind == STOP_HARDWARE_BREAKPOINT)

enum position_kind {
    POSITION_EVENT, /* the start of `event` */
    POSITION_CALL,  /* `breakpoint`, which watches a call marker, has the value `count` */
    POSITION_STATE, /* at `breakpoint`, with the same memory as the position's checkpoint */
    POSITION_END,   /* the end of the recording */
    POSITION_MARK,  /* rr's own checkpoint number `count`, in a trace with ticks */
    /* These are relative to `parent`, or else to the start of `event`: */
    POSITION_HIT,  /* hit number `count` of `breakpoint` */
    POSITION_STEP, /* one instruction later */
};

/* The stopped thread's state, as far as a debugger needs it for a step. */
struct stop_snapshot {
    uint64_t pc, stack_top; /* `stack_top` is the word at the stack pointer, or 0 */
    uint64_t stack_address;
    size_t stack_size;
    uint8_t stack[4096];
    char registers[]; /* in the protocol's encoding */
};

/* Reference-counted. Its representation can change, but it always denotes the same instant. */
struct position {
    enum position_kind kind;
    uint64_t event;
    struct position *parent; /* an earlier position in `event`, or NULL */
    struct breakpoint breakpoint;
    uint64_t count;
    struct stop_event stop;
    double seconds;                 /* an estimate of the replay time since the start */
    struct stop_snapshot *snapshot; /* or NULL */
    unsigned reference_count;
    unsigned pin_count; /* the references that need to find it again */
};

#define position_is_relative(position) ((position)->kind >= POSITION_HIT)

/* Copies `fields`. The parent is dropped unless it is inside the same event. */
struct position *position_new(struct position fields);
/* These accept NULL. */
struct position *position_ref(struct position *position);
void position_unref(struct position *position);
typedef struct position replay_position;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(replay_position, position_unref)
/* Replaces the reference in `*variable` with a new one to `position`. */
void position_assign(struct position **variable, struct position *position);
/* Whether they are known to be the same instant. */
bool position_is_same(const struct position *left, const struct position *right);
/* Changes the representation of `position`. */
void position_rebase(struct position *position, enum position_kind kind, struct position *parent,
                     uint64_t count);
