/*
 * One running `rr replay`. Any number of them can run concurrently. To resume one and keep track of
 * its position, see execution.h.
 */
#pragma once

#include <poll.h>

#include "common/replay_control.h"
#include "replay/engine.h"
#include "replay/rsp_connection.h"

/* The addresses of the variables that common/journal_format.h describes; 0 until markers_locate. */
struct marker_addresses {
    uint64_t call, begun, returned;
};

/* A stopped copy of the replay. */
struct checkpoint {
    struct position *position;
    uint64_t handle; /* 0 for rr's own checkpoint at the program's start */
    int pid;
    uint32_t call; /* the last MPI call that had begun */
};

/* The measurements from which checkpoints.c decides when the next checkpoint is due. */
struct checkpoint_schedule {
    double fork_seconds, fault_seconds; /* the costs of the last one */
    double previous_seconds;            /* the replay time of the last one, made or restored */
    uint64_t previous_fault_count;
    uint32_t previous_call;
};

struct replay_process {
    struct replay_engine *engine;
    const struct replay_target *target;
    int pid;                /* the rank's, as recorded */
    struct stop_event stop; /* the most recent */
    breakpoint_set *breakpoints;
    struct position *position; /* the last that was identified; NULL without `control` */
    double seconds;            /* an estimate of the replay time since the start */
    /* NULL if rr's own timeline is used, or if this build of rr lacks a function that is needed. */
    struct replay_control *control;
    GArray *checkpoints; /* of struct checkpoint; the first is at the start */
    struct checkpoint_schedule schedule;
    GArray *used_ranges;         /* see probe.c */
    struct position *start_mark; /* with ticks, a checkpoint at the start */
    struct marker_addresses markers;
    bool is_broken;             /* rr has failed or was terminated, so every request fails */
    bool has_faulted_in_probe;  /* so the program counter is not the recorded one */
    bool has_missed_final_kill; /* it is broken, since the kill's position was not found */
    bool is_idle;               /* see replay_release */
    /* Set by the client: */
    bool survives_interrupt; /* otherwise an interrupt breaks it, without waiting for a stop */
    bool forwards_output;    /* otherwise on_output receives only rr's errors */
    bool is_diverted;        /* rr runs a temporary copy, for a function call from gdb */
    uint32_t goal_call;      /* checkpoints become denser towards this MPI call; or 0 */
    /* Private to process.c: */
    GPid rr_pid;
    int memory_fd;
    struct rsp_connection connection;
    int output_fds[2];             /* rr's stdout and stderr */
    GString *startup_output;       /* rr's stderr, until it announces its port */
    struct resume_request request; /* the most recent */
    bool is_interrupted;           /* by the client; cleared when a move begins */
    bool has_rr_exited;            /* only a restart is possible */
    double interrupt_time;         /* see replay_resume_once */
    double progress_time;
    int selected_tid;     /* whose registers rr reads; 0 if that is not known */
    uint64_t selected_pc; /* of that thread; 0 until it is read */
};

/* Starts a replay of `rank`, stopped at the program's first instruction. */
struct replay_process *replay_start(struct replay_engine *engine, int rank, GError **error);
void replay_free(struct replay_process *process);
/* An idle replay of `rank`, at any position and with its checkpoints; or else a new one. */
struct replay_process *replay_acquire(struct replay_engine *engine, int rank, GError **error);
/* Keeps `process`, which may be NULL, idle for replay_acquire, as long as memory allows. */
void replay_release(struct replay_process *process);
void replay_free_all(struct replay_engine *engine);
#define replay_get_rank(process) ((process)->target->rank->number)

/* Sets "The replay of rank N `predicate`.", and returns false. */
bool replay_set_error(const struct replay_process *process, GError **error, const char *predicate);

/* Fails if the process is broken or was interrupted. */
bool replay_check_status(const struct replay_process *process, GError **error);

bool replay_insert_breakpoint(struct replay_process *process, const struct breakpoint *breakpoint);
bool replay_remove_breakpoint(struct replay_process *process, const struct breakpoint *breakpoint);
void replay_remove_breakpoints_at(struct replay_process *process, uint64_t address);
/* Makes `set` the only breakpoints and watchpoints. */
bool replay_set_breakpoints(struct replay_process *process, const breakpoint_set *set,
                            GError **error);

/*
 * To run several processes, resume each, poll their descriptors, and call replay_poll_stop for the
 * ready ones. Once it returns true, replay_wait returns the result without waiting for execution.
 */
enum { REPLAY_POLL_FD_COUNT = 4 };
void replay_resume(struct replay_process *process, const struct resume_request *request);
void replay_get_poll_fds(const struct replay_process *process, struct pollfd *fds);
bool replay_poll_stop(struct replay_process *process);
/* Updates `stop`, but not `position`. Fails if the process is broken or was interrupted. */
bool replay_wait(struct replay_process *process, GError **error);

/*
 * replay_resume and replay_wait, for a process with `control`. It also stops, with signal 0, at the
 * start of `stop_event` and after `timeout_seconds`; either may be 0. Returns false if it broke.
 */
bool replay_resume_once(struct replay_process *process, const struct resume_request *request,
                        uint64_t stop_event, double timeout_seconds);
/* Executes `command` inside rr, and returns its operand. Thread `tid` must exist afterwards. */
uint64_t replay_execute_command(struct replay_process *process, enum control_command command,
                                uint64_t operand, int tid);
/* With ticks, one of rr's own checkpoints. NULL if rr refuses. */
struct position *replay_create_mark(struct replay_process *process);
/* rr's own restart. `argument` is "", or with ticks an event number or a checkpoint. */
void replay_restart(struct replay_process *process, const char *argument);
/* rr's `run EVENT` and `seek-ticks`. With `control`, it continues to the start of an event. */
void replay_restart_at(struct replay_process *process, const char *argument);
/* Makes rr resumable again after a checkpoint was restored at the end of the recording. */
void replay_leave_end_state(struct replay_process *process);

/* At the SIGKILL that rr synthesizes when the last thread exits, or after it. */
bool replay_is_at_end(const struct replay_process *process);
#define replay_is_alive(process) (!(process)->is_broken && (process)->stop.kind < STOP_EXITED)

/* Makes the stopped thread the one whose registers are read. */
void replay_select_stopped_thread(struct replay_process *process);
/* The stopped thread's general registers and program counter, in DWARF order. */
enum { REGISTER_RSP = 7, REGISTER_RIP = 16, REGISTER_COUNT };
bool replay_read_registers(struct replay_process *process, uint64_t registers[REGISTER_COUNT]);
/* Also selects `thread`. */
bool replay_read_thread_registers(struct replay_process *process, struct thread_id thread,
                                  uint64_t registers[REGISTER_COUNT]);
/* replay_read_registers, which also gives process->position a snapshot. */
bool replay_take_snapshot(struct replay_process *process, uint64_t registers[REGISTER_COUNT]);
/* The low 8 bytes of the selected thread's register `number`, in gdb's numbering. */
uint64_t replay_read_register(struct replay_process *process, unsigned number);
bool replay_read_register_bytes(struct replay_process *process, unsigned number, void *bytes,
                                size_t size);
#define replay_read_pc(process) replay_read_register(process, REGISTER_RIP)
bool replay_read_memory(struct replay_process *process, uint64_t address, void *bytes, size_t size);
/* A descriptor of /proc/PID/mem for the real process, which bypasses rr. It needs `control`. */
int replay_get_memory_fd(struct replay_process *process);
int open_process_memory(int pid);
/* Returns the raw siginfo_t of the last stop. Reading it makes rr begin a diversion. */
GString *replay_read_siginfo(struct replay_process *process);
uint64_t replay_read_entry_point(struct replay_process *process);
/* These return new strings: the rank's /proc/PID/maps, and the path of its executable. */
char *replay_read_maps(struct replay_process *process);
char *replay_read_executable_path(struct replay_process *process);

/*
 * For a protocol server: forwards a packet that neither resumes nor sets breakpoints. The reply is
 * valid until the next request, and is "E01" if the process is broken.
 */
const GString *replay_forward_packet(struct replay_process *process, const char *packet,
                                     size_t size);
#define RSP_FEATURE_QUERY "qSupported:multiprocess+;swbreak+;hwbreak+"
