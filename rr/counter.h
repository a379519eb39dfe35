/* Probes the host's perf events, and decides which of rr's modes replay reliably with them. */
#pragma once

#include "recording/metadata.h"

/* Every member is an int, so that the struct has no padding and can be hashed. */
struct counter_probe {
    int setting;              /* RRMPI_COUNTER */
    int paranoid_level;       /* kernel.perf_event_paranoid */
    int has_perf_events;      /* perf_event_open gives this user a software event */
    int has_branch_counter;   /* and a hardware one */
    int has_context_switches; /* and the kernel-mode event that rr's syscall buffer uses */
    int has_speclockmap;      /* AMD Zen's speculative locking, which makes the counts vary */
    int has_efficiency_cores; /* hybrid Intel: rr 5.9 counts only on the performance cores */
};

struct counter_probe probe_counter(void);

/* Why the hardware counter cannot be used, and how to change that. `cause` is NULL if it can. */
struct counter_obstacle {
    const char *cause, *fix;
};

struct counter_obstacle find_counter_obstacle(const struct counter_probe *probe);

bool is_mode_allowed(const struct counter_probe *probe, enum rr_mode mode);

/* Whether the ticks of a recording in `mode` may differ in replay. RRMPI_COUNTER can allow that. */
bool is_counter_unreliable(const struct counter_probe *probe, enum rr_mode mode);

#define PERF_PERMISSION_FIX                                                                        \
    "As root: sysctl kernel.perf_event_paranoid=1. In a container, also start it with "            \
    "--security-opt seccomp=unconfined."
