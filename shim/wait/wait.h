/*
 * The wait policy: spin, yield the core, then sleep. Under rr a sleep costs as much as a few
 * hundred polls, so only long waits sleep. The backoff state is per thread.
 */
#pragma once

#include <stdint.h>

#include "shim/shim.h"

#define MILLISECOND INT64_C(1000000)

/* Sleeps are bounded: a library may be waiting for a timer, which no descriptor signals. */
enum { MAX_SLEEP_MS = 100 };

/*
 * Called around each wrapped MPI call. `polls` is true for nonblocking calls such as MPI_Test.
 * Returns true if the caller must wake other threads: one may be asleep holding the library's lock.
 */
__attribute__((warn_unused_result)) bool wait_enter_call(bool polls);
void wait_leave_call(void);
bool wait_is_in_call(void);

/* A yield can cost a whole time slice, so a rank with a dedicated core spins longer first. */
void wait_set_dedicated_core(bool is_dedicated);

/* Reset the backoff of all threads, and of the calling thread only. */
void wait_note_progress(void);
void wait_reset_backoff(void);

/* Call after each poll that returned ready descriptors. */
void wait_note_ready(void);

/* Call after each empty poll with timeout 0. Returns the milliseconds to sleep. */
int wait_back_off(void);

/* The number of times that wait_back_off has told this thread to sleep. */
unsigned wait_count_sleeps(void);

/* Whether a poll with timeout 0 may return 0 unchecked, which keeps the recording small. */
bool wait_should_skip_poll(void);

/* Whether a poll may check only the rings, if the kernel has only rare events such as a close. */
bool wait_should_skip_kernel(void);

/* Call when a read or write would block. Returns whether the library retries without polling. */
bool wait_is_spinning(void);

/* Call after an empty poll with a nonzero timeout. Returns whether to retry before sleeping. */
bool wait_should_spin(void);

/* chaos.c: under --chaos, may delay the call or the send that follows. */
void chaos_inject_delay(void);

int64_t get_monotonic_ns(void);

/* sleep_loop.c: while enabled, the short sleeps that one `caller` repeats grow with its wait. */
void sleep_loop_set_backoff(bool is_enabled);
int64_t sleep_loop_extend(int64_t nanoseconds, const void *caller);

/* yield.c: the first yields to other processes; the second also lets rr switch threads. */
void yield_to_processes(void);
void yield_to_threads(void);

/* Whether rr's page has the layout that the shim relies on. */
bool has_record_only_stub(void);

/* Yields to make at the next mutex unlocks: polling holds the library's lock, blocking others. */
extern THREAD_LOCAL unsigned pending_yields;

/* Whether more than one thread has called MPI. */
bool wait_has_concurrent_threads(void);
