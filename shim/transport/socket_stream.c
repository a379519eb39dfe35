/*
 * Omits payloads on connections that have no ring, for `--payloads none`. Before its first byte, a
 * sender announces the stream by a symbolic link in the recording, named after the connection's
 * addresses. A receiver that finds no link stores the bytes: the peer may not be recorded.
 */
#include <sys/stat.h>

#include "common/settings.h"
#include "common/supervisor_message.h"
#include "shim/libc.h"
#include "shim/log/log_file.h"
#include "shim/log/send_log.h"
#include "shim/log/trampoline.h"
#include "shim/transport/transport.h"

/* A send that would block has copied this many bytes in vain. */
enum { MAX_SEND_SIZE = 128 << 10 };

bool socket_stream_is_enabled(void)
{
    return setting_get_choice(SETTING_PAYLOADS) == PAYLOADS_NONE && log_file_is_available() &&
           getenv(ENV_JOB);
}

static bool format_link_path(char path[PATH_MAX], int fd, bool sending)
{
    struct sockaddr_in source = get_socket_address(fd, !sending);
    struct sockaddr_in destination = get_socket_address(fd, sending);

    snprintf(path, PATH_MAX, "%s/" STREAMS_DIRECTORY "/%08x:%u-%08x:%u", getenv(ENV_JOB),
             source.sin_addr.s_addr, source.sin_port, destination.sin_addr.s_addr,
             destination.sin_port);
    return source.sin_port && destination.sin_port;
}

static void announce_stream(struct tracked_file *file)
{
    char path[PATH_MAX], target[32];

    if (!format_link_path(path, file->fd, true))
        return;
    struct stream_id stream = send_log_add_stream();
    char *separator = strrchr(path, '/');

    *separator = 0;
    mkdir(path, 0700);
    *separator = '/';
    unlink(path);
    snprintf(target, sizeof target, "%u %u", stream.sender, stream.serial);
    if (stream.serial && symlink(target, path) == 0)
        file->sent.id = stream;
}

static void find_announced_stream(struct tracked_file *file)
{
    char path[PATH_MAX], target[32] = "", *serial;

    if (!format_link_path(path, file->fd, false) || readlink(path, target, sizeof target - 1) <= 0)
        return;
    unlink(path);
    uint32_t sender = strtoul(target, &serial, 10);

    if (trampoline_open())
        file->received.id = (struct stream_id){sender, strtoul(serial, NULL, 10)};
}

/* The parent's positions in the streams do not count the bytes that its child transfers. */
static void report_use_by_child(void)
{
    static bool is_reported;
    struct supervisor_message message = {.kind = SUPERVISOR_UNSAFE};

    if (is_reported || !transport_is_inherited())
        return;
    is_reported = true;
    snprintf(message.text, sizeof message.text,
             "a child process of rank %u used MPI's TCP connection.\n"
             "       Its payloads cannot be regenerated. Record with --payloads remote.",
             log_file_get_rank());
    supervisor_send(&message);
}

/* Returns as send does, after sending at most MAX_SEND_SIZE bytes. */
static ssize_t send_chunk(struct tracked_file *file, struct buffers *buffers, int flags)
{
    static char unlogged[MAX_SEND_SIZE];
    bool is_logged = file->sent.id.serial && !transport_is_inherited();
    size_t size = MIN(buffers->remaining, MAX_SEND_SIZE);
    char *bytes = is_logged ? send_log_reserve(file->sent.id, file->sent.position, size) : unlogged;
    struct buffers advanced = *buffers;

    buffers_copy(&advanced, bytes, size, false);
    if (is_logged)
        send_log_publish();
    ssize_t sent = get_libc()->send(file->fd, bytes, size, flags | MSG_DONTWAIT);

    if (is_logged)
        send_log_finish(MAX(sent, 0));
    if (sent == (ssize_t)size)
        *buffers = advanced;
    else if (sent > 0)
        buffers_copy(buffers, bytes, sent, false);
    return sent;
}

int socket_stream_send(struct tracked_file *file, struct buffers *buffers, int flags)
{
    report_use_by_child();
    if (!file->sent.position && !file->sent.id.serial)
        announce_stream(file);
    while (buffers->remaining) {
        ssize_t sent = send_chunk(file, buffers, flags);

        if (sent < 0)
            return errno;
        file->sent.position += sent;
    }
    return 0;
}

void socket_stream_count_received(int fd, size_t size)
{
    int saved_errno = errno;

    transport_lock();
    report_use_by_child();
    struct tracked_file *file = transport_find_file(fd);
    if (file && !file->received.position)
        find_announced_stream(file);
    if (file)
        file->received.position += size;
    transport_unlock();
    errno = saved_errno;
}
