/*
 * Declarations common to librrmpi.so, and the rules for code that runs in the application:
 *
 * - Any hook can run before the constructor, on any thread. State is zero-initialised or built
 *   under pthread_once.
 * - A hook that does not apply forwards at once, takes no lock and allocates nothing, so it is
 *   as async-signal-safe as the call that it wraps. The shim installs no signal handler.
 * - The errno of the wrapped call is preserved.
 * - Only libc is linked. MPI, UCX and libfabric are found at run time, perhaps after a dlopen.
 * - Recording and replay run the same instructions: nothing may depend on which one this is.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/differences.h"
#include "common/interpose.h"

#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#define CALLER() __builtin_return_address(0)

/* Whether RRMPI_NO_SHM selects avoiding replay-unsafe memory in this process. */
bool shim_is_active(void);

/* Whether the shim is active and rr is recording, or replaying, this process. */
bool shim_is_recorded(void);

/* False if rr runs without its syscall buffer, which makes each system call a ptrace stop. */
bool shim_has_syscall_buffer(void);

/* Returns the path of the executable or library that contains `address`. */
const char *shim_get_library_path(const void *address);

/* Whether that file's base name matches any of the NULL-terminated glob `patterns`. */
bool shim_is_in_library(const void *address, const char *const *patterns);

/* Whether `address` is in an MPI library or in a network library that MPI uses. */
bool shim_is_mpi_code(const void *address);

/* Tells the supervisor, once, that the program has observed `difference`. */
void shim_report_difference(enum difference difference);
bool shim_has_reported(enum difference difference);

/* Prints a message and exits with status 1, for errors that would invalidate the recording. */
_Noreturn void shim_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Like reallocarray, but calls shim_fail if out of memory. */
void *shim_realloc_array(void *array, size_t count, size_t size) __attribute__((returns_nonnull));
