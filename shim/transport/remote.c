/* Receives from sockets with no ring. Large payloads go to the log, bypassing rr's compressor. */
#include "shim/libc.h"
#include "shim/log/payload_log.h"
#include "shim/transport/transport.h"

struct read_ahead_buffer {
    size_t offset, end;
    bool is_shared;
    char bytes[];
};

void remote_free_buffer(struct tracked_file *file)
{
    if (file->read_ahead && file->read_ahead->is_shared)
        munmap(file->read_ahead, sizeof *file->read_ahead + file->read_ahead->end);
    else
        free(file->read_ahead);
    file->read_ahead = NULL;
}

/* Moves read-ahead buffers to shared memory, so parent and child never read the same bytes. */
void remote_share_buffers(void)
{
    struct tracked_file *file;

    LIST_FOREACH (file, &tracked_files, link) {
        if (!file->read_ahead || file->read_ahead->is_shared)
            continue;
        size_t size = sizeof *file->read_ahead + file->read_ahead->end;
        void *shared =
            get_libc()->mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

        if (shared == MAP_FAILED)
            shim_fail("out of memory.");
        memcpy(shared, file->read_ahead, size);
        free(file->read_ahead);
        file->read_ahead = shared;
        file->read_ahead->is_shared = true;
    }
}

static void read_buffered(struct tracked_file *file, struct buffers *buffers, bool peek)
{
    struct read_ahead_buffer *buffer = file->read_ahead;

    buffers_copy(buffers, buffer->bytes + buffer->offset,
                 MIN(buffers->remaining, buffer->end - buffer->offset), true);
    buffer->offset += peek ? 0 : buffers->transferred;
    if (buffer->offset == buffer->end)
        remote_free_buffer(file);
}

static void receive_through_log(struct tracked_file *file, struct buffers *buffers, size_t *size)
{
    const struct stream_cursor *stream = &file->received;
    char *copy = NULL;

    if (stream->id.serial)
        copy = (char *)log_omit_socket_bytes(stream->id, stream->position, file->fd, size);
    if (!copy && !(copy = (char *)log_socket_bytes(file->fd, size)))
        return;
    buffers_copy(buffers, copy, MIN(*size, buffers->remaining), true);
    size_t excess = *size - buffers->transferred;
    if (excess) {
        file->read_ahead = shim_realloc_array(NULL, 1, sizeof *file->read_ahead + excess);
        *file->read_ahead = (struct read_ahead_buffer){.end = excess};
        memcpy(file->read_ahead->bytes, copy + buffers->transferred, excess);
    }
}

static void receive_remaining(int fd, struct buffers *buffers, int flags)
{
    char chunk[4096];

    for (ssize_t size; buffers->remaining; buffers_copy(buffers, chunk, size, true))
        if ((size = get_libc()->recv(fd, chunk, MIN(sizeof chunk, buffers->remaining), flags)) <= 0)
            break;
}

ssize_t remote_receive(int fd, struct msghdr *message, struct buffers *buffers, int flags)
{
    size_t size = buffers->remaining;

    transport_lock();
    struct tracked_file *file = transport_find_file(fd);
    if (file && file->read_ahead)
        read_buffered(file, buffers, flags & MSG_PEEK);
    else if (file && !transport_is_inherited() && !(flags & ~(MSG_DONTWAIT | MSG_NOSIGNAL)))
        receive_through_log(file, buffers, &size);
    transport_unlock();
    if (buffers->transferred && (flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL)
        receive_remaining(fd, buffers, flags);
    if (buffers->transferred)
        return (ssize_t)buffers->transferred;
    if (size && message->msg_iov->iov_len >= size)
        return get_libc()->recv(fd, message->msg_iov->iov_base, size, flags);
    return get_libc()->recvmsg(fd, message, flags);
}
