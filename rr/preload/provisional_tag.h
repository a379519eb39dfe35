/* rr records a preemption only if it then runs another thread. If not, the tag must be undone. */
#pragma once

#include "rr/preload/tracee.h"

/* Call it when reporting a preemption at a new position. */
void provisional_tag_start(pid_t thread, uint64_t previous_tag);

/* Restores the previous tag, also in `registers`, if rr has recorded no event since then. */
void provisional_tag_before_resume(pid_t thread, struct user_regs_struct *registers);
