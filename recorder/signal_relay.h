/*
 * Forwards the wrapper's signals to the program. A signal to a whole process tree reaches the
 * program directly too. rr reports those, and they are not forwarded.
 */
#pragma once

#include <signal.h>

#include "support/support.h"

struct signal_relay {
    pid_t rr;
    GQueue pending;
    double report_times[NSIG]; /* of rr's last report that matched no signal, or 0 */
};

void relay_add_signal(struct signal_relay *relay, int signal);
void relay_add_report(struct signal_relay *relay, int signal);

/* Forwards the signals for which no report is to be expected any more, or all if `is_last`. */
void relay_forward_signals(struct signal_relay *relay, bool is_last);

/* SIGKILL goes to every tracee of `rr`. Any other signal goes only to the program's group. */
void signal_tracees(pid_t rr, int signal);

/* Whether programs commonly handle `signal` and continue, as with a batch system's warning. */
bool is_notification_signal(int signal);
