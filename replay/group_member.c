/* Runs each member's rr in a thread, on a view of its trace. */
#include "replay/group_member.h"

#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum { READ_SIZE = 512 << 10 };

static struct member *create_member(void)
{
    struct member *member = g_new0(struct member, 1);

    member->fd = -1;
    member->input = g_byte_array_new();
    return member;
}

static void seek_to_missing_bytes(struct member *member)
{
    read_index_open(&member->index, member->target.rank->trace);
    while (member->index.entry.size && member->index.offset < member->target.payloads.restored_size)
        read_index_advance(&member->index);
}

struct member *member_new_requested(const struct replay_target *target)
{
    struct member *member = create_member();

    member->is_requested = true;
    member->target = *target;
    seek_to_missing_bytes(member);
    return member;
}

struct member *member_new_sender(const struct replay_target *sibling, int number)
{
    g_autofree char *directory = g_path_get_dirname(sibling->rank->trace);
    struct member *member = create_member();

    rank_init(&member->own_rank, directory, number);
    if (replay_open_target(&member->target, &member->own_rank, &sibling->rr, &member->error))
        seek_to_missing_bytes(member);
    return member;
}

static void *run_replay(void *context)
{
    struct member *member = context;

    replay_run_to_end(&member->target, &member->error);
    member->has_exited = true;
    eventfd_write(member->exit_fd, 1);
    return NULL;
}

void member_start_replay(struct member *member, int exit_fd)
{
    if (member->error)
        return;
    if (!member->target.payloads.restored_path)
        set_error(&member->error, "%s/" TRAMPOLINE_FILE " is missing", member->target.rank->trace);
    if (member->error ||
        !broker_socket_open(&member->broker, &member->target, true, &member->error))
        return;
    member->target.trace = member->broker.directory;
    member->exit_fd = exit_fd;
    member->is_live = true;
    member->thread = start_thread(run_replay, member);
}

bool member_read_records(struct member *member, record_visitor *visit)
{
    GByteArray *input = member->input;
    guint old_length = input->len;

    if (member->fd < 0) {
        member->fd = accept4(member->broker.listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        setsockopt(member->fd, SOL_SOCKET, SO_SNDBUF, &(int){READ_SIZE}, sizeof(int));
    }
    if (member->fd < 0)
        return false;
    g_byte_array_set_size(input, old_length + READ_SIZE);
    ssize_t count = recv(member->fd, input->data + old_length, READ_SIZE, 0);

    member->is_input_closed = count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
    g_byte_array_set_size(input, old_length + MAX(count, 0));
    g_byte_array_remove_range(input, 0,
                              parse_records((char *)input->data, input->len, visit, member));
    return count > 0;
}

void member_end_replay(struct member *member)
{
    g_clear_pointer(&member->thread, g_thread_join);
    if (member->fd >= 0)
        close(member->fd);
    member->fd = -1;
    member->is_live = false;
    broker_socket_close(&member->broker);
}

void member_free(struct member *member)
{
    member_end_replay(member);
    if (!member->is_requested) {
        payloads_clear(&member->target.payloads);
        rank_clear(&member->own_rank);
    }
    read_index_close(&member->index);
    g_clear_pointer(&member->streams, g_hash_table_unref);
    g_byte_array_unref(member->input);
    g_clear_error(&member->error);
    g_free(member->unavailable_cause);
    g_free(member);
}
