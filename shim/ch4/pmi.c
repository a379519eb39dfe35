/* Intercepts reads of the PMI socket, which the MPI library makes from a single thread. */
#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "common/launcher.h"
#include "shim/ch4/ch4.h"
#include "shim/libc.h"
#include "shim/ucx/ucx.h"

static int pmi_fd = -1;
static bool flatten_node_map, progress_ucx;

/* One complete reply, which the library may consume in several reads. */
static char reply[4096];
static size_t reply_length, reply_offset;

void pmi_hide_local_peers(void)
{
    pmi_fd = launcher_get_pmi_fd();
    flatten_node_map = true;
}

void pmi_set_ucx_progress(bool enabled)
{
    pmi_fd = launcher_get_pmi_fd();
    progress_ucx = enabled;
}

bool pmi_is_intercepted(int fd)
{
    return fd == pmi_fd && (flatten_node_map || progress_ucx);
}

static bool is_reply_complete(void)
{
    char prefix[7] = "";

    if (!reply_length)
        return false;
    if (!isdigit((unsigned char)*reply) && *reply != ' ')
        return reply[reply_length - 1] == '\n' || strncmp(reply, "cmd=", MIN(reply_length, 4)) != 0;
    memcpy(prefix, reply, sizeof prefix - 1);
    return reply_length >= sizeof prefix - 1 + strtoul(prefix, NULL, 10);
}

static ssize_t read_flat_reply(int fd, void *buffer, size_t size)
{
    enum { MAX_GROWTH = 32 }; /* bytes reserved for a longer node map */

    if (reply_offset == reply_length) {
        size_t capacity = sizeof reply - MAX_GROWTH;

        reply_length = reply_offset = 0;
        while (!is_reply_complete() && reply_length < capacity) {
            ssize_t count = TEMP_FAILURE_RETRY(
                get_libc()->read(fd, reply + reply_length, capacity - reply_length));

            if (count <= 0)
                return count;
            reply_length += count;
        }
        reply[reply_length] = 0;
        if (strlen(reply) == reply_length) {
            pmi_flatten_reply(reply, sizeof reply, launcher_get_info().size);
            flatten_node_map = !strstr(reply, "finalize");
            reply_length = strlen(reply);
        }
    }
    size = MIN(size, reply_length - reply_offset);
    memcpy(buffer, reply + reply_offset, size);
    reply_offset += size;
    return (ssize_t)size;
}

ssize_t pmi_read(int fd, void *buffer, size_t size)
{
    /*
     * In MPI_Finalize, MPICH 4.0 enters a PMI barrier as soon as its own endpoints are closed. Over
     * TCP, its peers still need a response from it to close theirs.
     */
    while (progress_ucx && ucx_progress_workers() &&
           get_libc()->poll(&(struct pollfd){fd, POLLIN, 0}, 1, 1) <= 0)
        continue;
    return flatten_node_map ? read_flat_reply(fd, buffer, size)
                            : get_libc()->read(fd, buffer, size);
}
