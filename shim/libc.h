/*
 * The libc functions that the shim wraps. All are resolved together, no later than in the
 * constructor, because dlsym is not async-signal-safe.
 */
#pragma once

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "shim/shim.h"

/* clang-format off */
#define LIBC_FUNCTIONS(X)                                                                          \
    X(getenv) X(mmap) X(shmat) X(process_vm_writev) X(open) X(openat) X(fopen)                     \
    X(bind) X(listen) X(connect) X(accept) X(accept4) X(close) X(shutdown) X(dup2) X(ioctl)        \
    X(read) X(readv) X(recv) X(recvmsg) X(write) X(writev) X(send) X(sendmsg)                      \
    X(poll) X(epoll_ctl) X(epoll_wait) X(nanosleep) X(clock_gettime)                               \
    X(pthread_mutex_unlock) X(pthread_spin_lock) X(dlclose) X(usleep)
/* clang-format on */

struct libc {
#define X(function) __typeof__(function) *(function);
    LIBC_FUNCTIONS(X)
#undef X
    atomic_bool is_resolved;
};

extern struct libc libc_next;
void libc_resolve(void);

/* Returns the next definitions in symbol lookup order: libc's, or another preloaded library's. */
static inline const struct libc *get_libc(void)
{
    if (!libc_next.is_resolved)
        libc_resolve();
    return &libc_next;
}
