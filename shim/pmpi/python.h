/*
 * Reads the calling thread's Python stack from CPython's data structures. mpi4py releases the GIL
 * around a call, so these functions neither allocate nor change a reference count.
 */
#pragma once

#include <stdint.h>

/* Returns an address in the interpreter's code, or NULL. It takes the dynamic linker's lock. */
const void *python_find_interpreter(void);

/* The functions below require that python_find_interpreter has found one. */

/* A hash of the stack, and of the exception that is being handled. */
uint64_t python_hash_stack(void);

/* Writes them as extensions of the site that was just written. Needs the writer's lock. */
void python_write_stack(void);
