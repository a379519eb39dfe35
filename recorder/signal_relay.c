/* Matches the wrapper's signals with rr's reports, which may arrive in either order. */
#include "recorder/signal_relay.h"

#include <unistd.h>

#include "common/mappings.h"

/* The seconds that a signal waits for its report, and a report for its signal. */
static const double SIGNAL_TIMEOUT = 0.25, REPORT_TIMEOUT = 1;

struct pending_signal {
    int signal;
    double time;
};

struct delivery {
    pid_t rr;
    int signal;
};

/* Launchers signal a process group. rr is in the program's, so tracees are signalled one by one. */
static bool signal_tracee(pid_t pid, void *context)
{
    const struct delivery *delivery = context;

    if ((delivery->signal == SIGKILL || getpgid(pid) == getpgrp()) &&
        get_tracer_pid(pid) == delivery->rr)
        kill(pid, delivery->signal);
    return false;
}

void signal_tracees(pid_t rr, int signal)
{
    find_process(signal_tracee, &(struct delivery){rr, signal});
}

void relay_add_signal(struct signal_relay *relay, int signal)
{
    struct pending_signal pending = {signal, get_monotonic_seconds()};

    if (pending.time > relay->report_times[signal] + REPORT_TIMEOUT)
        g_queue_push_tail(&relay->pending, g_memdup2(&pending, sizeof pending));
    relay->report_times[signal] = 0;
}

void relay_add_report(struct signal_relay *relay, int signal)
{
    for (GList *link = relay->pending.tail; link; link = link->prev) {
        if (((struct pending_signal *)link->data)->signal == signal) {
            g_free(link->data);
            g_queue_delete_link(&relay->pending, link);
            return;
        }
    }
    if (signal > 0 && signal < NSIG)
        relay->report_times[signal] = get_monotonic_seconds();
}

void relay_forward_signals(struct signal_relay *relay, bool is_last)
{
    for (struct pending_signal *next; (next = g_queue_peek_head(&relay->pending));) {
        if (!is_last && get_monotonic_seconds() < next->time + SIGNAL_TIMEOUT)
            return;
        signal_tracees(relay->rr, next->signal);
        g_free(g_queue_pop_head(&relay->pending));
    }
}

bool is_notification_signal(int signal)
{
    return signal == SIGUSR1 || signal == SIGUSR2 || signal == SIGXCPU || signal == SIGURG ||
           signal == SIGALRM || signal == SIGPROF || signal >= SIGRTMIN;
}
