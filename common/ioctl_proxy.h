/*
 * Makes a rank's ioctl in the supervisor, outside rr. The rank gets the result and the output from
 * a socket, so rr records them. The argument must be the address of a buffer with no pointers.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Sets `result` and errno as ioctl does. Returns false if there is no supervisor. */
bool ioctl_proxy_call(int fd, unsigned request, void *buffer, int *result);

/* In the supervisor: handles the rest of a SUPERVISOR_IOCTL `connection` from process `pid`. */
void ioctl_proxy_serve(int connection, pid_t pid);
