/* Replays a rank up to its fatal signal, and unwinds the stopped thread with libdw. */
#include "replay/backtrace.h"

#include <signal.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "replay/execution.h"
#include "replay/modules.h"

enum { FAST_SECONDS = 20, FAST_CALL_COUNT = 100000, MIN_TIMEOUT_SECONDS = 60, SLOWDOWN = 5 };

#define get_duration(rank) ((rank)->metadata.ended - (rank)->metadata.started)

bool backtrace_is_fast(const struct analysis *analysis, const struct rank *rank)
{
    return get_duration(rank) < FAST_SECONDS &&
           analysis_get_call_count(analysis, rank->number) < FAST_CALL_COUNT;
}

/* A handler may turn a fault into another signal, so this stops at the first of either. */
static bool run_to_signal(struct replay_process *process, int signal)
{
    const int signals[] = {signal, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGINT, SIGTRAP};

    while (replay_continue(process, process->breakpoints, NULL))
        for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
            if (process->stop.signal == rsp_encode_signal(signals[i]))
                return true;
    return false;
}

struct stack backtrace_unwind_at_signal(struct analysis *analysis, struct rank *rank, int signal,
                                        GError **error)
{
    struct replay_engine engine = {&(struct recording){.ranks = rank, .rank_count = 1},
                                   .interrupt_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)};
    time_t timeout = MIN_TIMEOUT_SECONDS + (time_t)(SLOWDOWN * MAX(get_duration(rank), 0));
    struct stack stack = {0};

    /* Restoring the rank's payloads has its own timeouts. */
    bool is_prepared =
        rr_require(&engine.rr, NULL) && engine_get_target(&engine, rank->number, NULL);

    timerfd_settime(engine.interrupt_fd, 0, &(struct itimerspec){.it_value.tv_sec = timeout}, NULL);
    struct replay_process *process = is_prepared ? replay_start(&engine, rank->number, NULL) : NULL;
    if (process && run_to_signal(process, signal))
        stack = replay_unwind_stack(analysis, process, 0);
    replay_free(process);
    close(engine.interrupt_fd);
    g_free(engine.targets);
    if (!stack.count)
        set_error(error, "the replay of rank %d gave no backtrace. 'rrmpi replay' will show why.",
                  rank->number);
    return stack;
}
