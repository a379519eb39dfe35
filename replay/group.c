/* The broker of a group replay. */
#include "replay/group.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "replay/group_member.h"
#include "support/memory.h"

enum {
    MAX_BUFFERED_SIZE = 1 << 20, /* of a stream, unless no replay could continue */
    STEP_TIMEOUT_MS = 100,
};

/* The bytes that a sender has regenerated, and that its receiver has yet to read. */
struct stream_buffer {
    uint64_t begin, needed_end; /* `begin` is the position of bytes->data[head] */
    GByteArray *bytes;
    size_t head;
};

struct group {
    GPtrArray *members;    /* the requested ones first */
    GHashTable *by_number; /* struct member by rank number */
    size_t requested_count;
    payload_sink *sink;
    void *context;
    int exit_fd;
    bool has_sink_progress; /* in this step */
};

#define FOR_EACH_MEMBER(member, group)                                                             \
    for (struct member **next = (struct member **)(group)->members->pdata, *member;                \
         next < (struct member **)(group)->members->pdata + (group)->members->len &&               \
         (member = *next);                                                                         \
         next++)

static size_t get_buffered_size(const struct stream_buffer *stream)
{
    return stream->bytes->len - stream->head;
}

static void discard_before(struct stream_buffer *stream, uint64_t position)
{
    if (position <= stream->begin)
        return;
    stream->head += MIN(position - stream->begin, get_buffered_size(stream));
    stream->begin = position;
    if (stream->head >= get_buffered_size(stream)) {
        g_byte_array_remove_range(stream->bytes, 0, stream->head);
        stream->head = 0;
    }
}

static void free_stream(void *stream)
{
    g_byte_array_unref(((struct stream_buffer *)stream)->bytes);
    g_free(stream);
}

static void add_member(struct group *group, struct member *member)
{
    member->streams = g_hash_table_new_full(NULL, NULL, NULL, free_stream);
    g_ptr_array_add(group->members, member);
    g_hash_table_insert(group->by_number, GINT_TO_POINTER(member->target.rank->number), member);
}

static struct member *find_sender(const struct group *group, struct stream_id id)
{
    return g_hash_table_lookup(group->by_number, GINT_TO_POINTER((int)id.sender));
}

static struct stream_buffer *find_stream(const struct member *sender, struct stream_id id)
{
    return sender ? g_hash_table_lookup(sender->streams, GUINT_TO_POINTER(id.serial)) : NULL;
}

static void add_senders(struct group *group, const struct member *receiver)
{
    const GArray *missing = receiver->target.payloads.missing;

    for (guint i = 0; !receiver->error && i < missing->len; i++) {
        const struct stream_range *range = &g_array_index(missing, struct stream_range, i);
        struct stream_buffer stream = {range->begin, range->end, g_byte_array_new(), 0};

        if (!find_sender(group, range->id))
            add_member(group, member_new_sender(&receiver->target, (int)range->id.sender));
        struct member *sender = find_sender(group, range->id);

        sender->needs_replay = true;
        g_hash_table_insert(sender->streams, GUINT_TO_POINTER(range->id.serial),
                            g_memdup2(&stream, sizeof stream));
    }
}

static void handle_record(const struct chunk *header, const char *bytes, void *context)
{
    struct member *member = context;
    struct stream_buffer *stream = find_stream(member, header->stream);

    if (!header->stream.serial)
        member->requested_end = header->position + header->size;
    if (!stream)
        return;
    uint64_t begin = stream->begin + get_buffered_size(stream);
    uint64_t end = MIN(header->position + header->size, stream->needed_end);

    if (header->position <= begin && begin < end)
        g_byte_array_append(stream->bytes, (uint8_t *)bytes + (begin - header->position),
                            end - begin);
    if (get_buffered_size(stream) > MAX_BUFFERED_SIZE)
        member->full_stream = stream;
}

/* Whether its replay is blocked on bytes that the broker has not sent. */
static bool is_starved(const struct member *member)
{
    return member->requested_end > member->index.offset + member->entry_sent_size;
}

static bool is_throttled(const struct member *member)
{
    return member->full_stream && get_buffered_size(member->full_stream) > MAX_BUFFERED_SIZE;
}

static bool is_receiving(const struct group *group, const struct member *member)
{
    return member->index.entry.size && !member->unavailable_cause &&
           (member->is_live || (member->is_requested && group->sink));
}

/* Lets the senders of `receiver` run on without it. */
static void drop_incoming_streams(const struct group *group, const struct member *receiver)
{
    const GArray *missing = receiver->target.payloads.missing;

    for (guint i = 0; missing && i < missing->len; i++) {
        struct stream_id id = g_array_index(missing, struct stream_range, i).id;
        struct stream_buffer *stream = find_stream(find_sender(group, id), id);

        if (stream)
            discard_before(stream, stream->needed_end);
    }
}

static void finish_sender(const struct group *group, struct member *member)
{
    while (member->is_live && member_read_records(member, handle_record))
        continue;
    member_end_replay(member);
    read_send_log(member->target.rank->trace, handle_record, member);
    member->is_exhausted = true;
    if (!is_receiving(group, member))
        drop_incoming_streams(group, member);
}

/* Takes ownership of `cause`. */
static void mark_unavailable(const struct group *group, struct member *receiver, char *cause)
{
    receiver->unavailable_cause = cause;
    drop_incoming_streams(group, receiver);
}

static char *describe_exhaustion(const struct member *sender)
{
    int number = sender->target.rank->number;

    if (sender->unavailable_cause && is_starved(sender))
        return g_strdup(sender->unavailable_cause);
    if (sender->error)
        return g_strdup_printf("rank %d cannot be replayed: %s", number, sender->error->message);
    return g_strdup_printf("the replay of rank %d ends before it sends them", number);
}

/* Returns the bytes of the receiver's current entry, or NULL if they are not available yet. */
static const char *get_entry_bytes(const struct group *group, struct member *receiver)
{
    const struct chunk *entry = &receiver->index.entry;
    const struct member *sender = find_sender(group, entry->stream);
    struct stream_buffer *stream = find_stream(sender, entry->stream);

    if (stream)
        discard_before(stream, entry->position);
    if (!stream || stream->begin != entry->position) {
        mark_unavailable(group, receiver, g_strdup("its read index is damaged"));
        return NULL;
    }
    if (get_buffered_size(stream) < entry->size) {
        if (sender->is_exhausted)
            mark_unavailable(group, receiver, describe_exhaustion(sender));
        return NULL;
    }
    const char *bytes = (char *)stream->bytes->data + stream->head;

    if (receiver->is_entry_accepted || chunk_matches_digest(entry, bytes))
        return bytes;
    mark_unavailable(group, receiver,
                     g_strdup_printf("the replay of rank %u sends other bytes than it did when it "
                                     "was recorded",
                                     entry->stream.sender));
    return NULL;
}

/* Returns whether the receiver's replay has all of the entry's `bytes`, or no longer needs them. */
static bool send_entry(struct member *receiver, const char *bytes)
{
    if (!receiver->is_live || receiver->is_input_closed)
        return true;
    if (receiver->fd < 0)
        return false;
    ssize_t count = send(receiver->fd, bytes + receiver->entry_sent_size,
                         receiver->index.entry.size - receiver->entry_sent_size, MSG_NOSIGNAL);

    if (count < 0 && errno != EAGAIN && errno != EINTR)
        return true;
    if (count > 0)
        receiver->target.last_activity = get_monotonic_seconds();
    receiver->entry_sent_size += MAX(count, 0);
    receiver->is_output_full = receiver->entry_sent_size < receiver->index.entry.size;
    return !receiver->is_output_full;
}

static void deliver_entries(struct group *group, size_t index)
{
    struct member *receiver = group->members->pdata[index];
    const struct chunk *entry = &receiver->index.entry;
    const char *bytes;

    receiver->is_output_full = receiver->is_sink_full = false;
    while (is_receiving(group, receiver) && (bytes = get_entry_bytes(group, receiver))) {
        receiver->is_sink_full =
            !receiver->is_entry_accepted && receiver->is_requested && group->sink &&
            !group->sink(index, receiver->index.offset, bytes, entry->size, group->context);
        group->has_sink_progress |= !receiver->is_entry_accepted && !receiver->is_sink_full &&
                                    receiver->is_requested && group->sink;
        receiver->is_entry_accepted = !receiver->is_sink_full;
        if (receiver->is_sink_full || !send_entry(receiver, bytes))
            break;
        discard_before(find_stream(find_sender(group, entry->stream), entry->stream),
                       entry->position + entry->size);
        receiver->is_entry_accepted = false;
        receiver->entry_sent_size = 0;
        read_index_advance(&receiver->index);
    }
    /* At the end of its input, the replay fails. */
    if (receiver->fd >= 0 && is_starved(receiver) && !is_receiving(group, receiver))
        shutdown(receiver->fd, SHUT_WR);
}

/* Whether the member waits for another member, and not for a processor or for the client. */
static bool is_blocked(const struct group *group, const struct member *member)
{
    return is_throttled(member) ||
           (is_starved(member) && is_receiving(group, member) && !member->is_output_full);
}

/* Only a replay that has diverged can wait for bytes that are sent after its own. */
static void resolve_deadlock(const struct group *group)
{
    bool has_throttled = false;

    FOR_EACH_MEMBER(member, group)
    {
        if (member->is_sink_full || (member->is_live && !is_blocked(group, member)))
            return;
        has_throttled |= member->is_live && is_throttled(member);
    }
    FOR_EACH_MEMBER(member, group)
    {
        member->full_stream = NULL;
        if (!has_throttled && member->is_live)
            mark_unavailable(group, member,
                             g_strdup_printf("the replay of rank %u waits instead of sending them",
                                             member->index.entry.stream.sender));
    }
}

static bool is_complete(const struct group *group)
{
    for (size_t i = 0; i < group->requested_count; i++) {
        const struct member *member = group->members->pdata[i];

        if (group->sink ? is_receiving(group, member) : member->is_live)
            return false;
    }
    return true;
}

static void read_members(struct group *group, int wakeup_fd)
{
    size_t count = group->members->len;
    g_autofree struct pollfd *polled = g_new(struct pollfd, count + 2);

    for (size_t i = 0; i < count; i++) {
        const struct member *member = group->members->pdata[i];
        short events = (is_throttled(member) ? 0 : POLLIN) | (member->is_output_full ? POLLOUT : 0);
        int fd = member->fd < 0 ? member->broker.listener : member->fd;

        polled[i] = (struct pollfd){member->is_live && events && !member->is_input_closed ? fd : -1,
                                    events, 0};
    }
    polled[count] = (struct pollfd){group->exit_fd, POLLIN, 0};
    polled[count + 1] = (struct pollfd){wakeup_fd, POLLIN, 0};
    poll(polled, count + 2, group->has_sink_progress ? 0 : STEP_TIMEOUT_MS);
    if (polled[count].revents)
        eventfd_read(group->exit_fd, &(eventfd_t){0});
    for (size_t i = 0; i < count; i++) {
        struct member *member = group->members->pdata[i];

        if (member->is_live && member->has_exited)
            finish_sender(group, member);
        else if (polled[i].revents & ~POLLOUT && member_read_records(member, handle_record))
            member->target.last_activity = get_monotonic_seconds();
    }
}

bool group_step(struct group *group, int wakeup_fd)
{
    group->has_sink_progress = false;
    for (size_t i = 0; i < group->members->len; i++)
        deliver_entries(group, i);
    if (is_complete(group))
        return false;
    resolve_deadlock(group);
    FOR_EACH_MEMBER(member, group)
    if (is_blocked(group, member))
        member->target.last_activity = get_monotonic_seconds();
    read_members(group, wakeup_fd);
    return true;
}

static bool check_memory(const struct group *group, GError **error)
{
    uint64_t needed_size = 0, available_size = get_available_memory();
    size_t count = 0;

    FOR_EACH_MEMBER(member, group)
    {
        if (member->needs_replay) {
            needed_size += estimate_replay_memory(member->target.rank);
            count++;
        }
    }
    return needed_size <= available_size ||
           set_error(error,
                     "replaying %zu ranks together needs %.1f GB of memory, and %.1f GB are "
                     "available. Use a host with more memory",
                     count, (double)needed_size / 1e9, (double)available_size / 1e9);
}

static void start_replays(struct group *group)
{
    struct rlimit files;

    /* Each member takes several descriptors. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    FOR_EACH_MEMBER(member, group)
    {
        /* rr replays on the recorded CPU, which the ranks of several hosts may now share. */
        member->target.cpu_sharer_count = 0;
        for (guint i = 0; i < group->members->len; i++) {
            const struct member *other = group->members->pdata[i];

            member->target.cpu_sharer_count +=
                other != member && other->target.summary.cpu == member->target.summary.cpu;
        }
        if (member->needs_replay)
            member_start_replay(member, group->exit_fd);
    }
    FOR_EACH_MEMBER(member, group)
    if (!member->is_live)
        finish_sender(group, member);
}

struct group *group_start(struct replay_target *const *targets, size_t count, payload_sink *sink,
                          void *context, GError **error)
{
    struct group *group = g_new(struct group, 1);

    *group = (struct group){g_ptr_array_new_with_free_func((GDestroyNotify)member_free),
                            g_hash_table_new(NULL, NULL),
                            count,
                            sink,
                            context,
                            .exit_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    for (size_t i = 0; i < count; i++) {
        struct member *member = member_new_requested(targets[i]);

        member->needs_replay = !sink;
        add_member(group, member);
    }
    for (guint i = 0; i < group->members->len; i++)
        add_senders(group, group->members->pdata[i]);
    if (check_memory(group, error))
        start_replays(group);
    else
        g_clear_pointer(&group, group_free);
    return group;
}

double group_get_progress(const struct group *group)
{
    double sum = 0;

    for (size_t i = 0; i < group->requested_count; i++) {
        const struct member *member = group->members->pdata[i];
        uint64_t omitted_size = member->target.payloads.omitted_size;

        if (group->sink)
            sum += omitted_size ? (double)member->index.offset / (double)omitted_size : 1;
        else
            sum += member->is_live ? replay_get_progress(&member->target) : 1;
    }
    return MIN(sum / (double)group->requested_count, 0.99);
}

bool group_get_result(const struct group *group, size_t index, GError **error)
{
    const struct member *member = group->members->pdata[index];

    if (member->unavailable_cause && (group->sink || is_starved(member)))
        return set_error(error,
                         "bytes that it received from rank %u are unavailable, after %.1f of %.1f "
                         "MB: %s",
                         member->index.entry.stream.sender, (double)member->index.offset / 1e6,
                         (double)member->target.payloads.omitted_size / 1e6,
                         member->unavailable_cause);
    return group->sink || !member->error || set_error(error, "%s", member->error->message);
}

void group_free(struct group *group)
{
    FOR_EACH_MEMBER(member, group)
    member->target.is_cancelled = true;
    g_ptr_array_unref(group->members);
    g_hash_table_unref(group->by_number);
    close(group->exit_fd);
    g_free(group);
}

void group_replay_to_end(struct replay_target *const *targets, size_t count,
                         void (*on_progress)(double fraction, void *context), void *context,
                         GError **errors)
{
    g_autoptr(GError) error = NULL;
    struct group *group = group_start(targets, count, NULL, NULL, &error);

    for (double report_time = 0; group && group_step(group, -1);) {
        if (on_progress && get_monotonic_seconds() > report_time + STEP_TIMEOUT_MS / 1e3) {
            report_time = get_monotonic_seconds();
            on_progress(group_get_progress(group), context);
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (group)
            group_get_result(group, i, &errors[i]);
        else
            errors[i] = g_error_copy(error);
    }
    g_clear_pointer(&group, group_free);
}
