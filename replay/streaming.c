/*
 * Each request names its offset and has its own connection. A checkpoint shares its descriptors
 * with the replay that it was made from, so it could otherwise read a reply that was meant for that
 * one.
 */
#include "replay/streaming.h"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/settings.h"
#include "replay/broker_socket.h"
#include "replay/group.h"
#include "support/files.h"
#include "support/memory.h"

enum { MIN_WINDOW_SIZE = 4 * MAX_CHUNK_SIZE, MAX_WINDOW_SIZE = 1 << 30, MEMORY_SHARE = 8 };
enum { SEND_TIMEOUT_SECONDS = 10 };

struct server {
    struct replay_target target;
    struct rank rank;
    struct broker_socket broker;
    unavailable_callback *on_unavailable;
    int epoll_fd;
    struct group *group; /* NULL once it is complete */
    GError *error;       /* why the bytes after `end` are unavailable */
    char *window;        /* circular; holds the bytes from `begin` to `end` */
    bool has_reported;
    size_t capacity;
    uint64_t begin, end, requested_end;
};

/* Three quarters of the window are left for moves backwards. */
static bool add_to_window(G_GNUC_UNUSED size_t index, uint64_t offset, const void *bytes,
                          size_t size, void *context)
{
    struct server *server = context;
    size_t start = offset % server->capacity, first_size = MIN(size, server->capacity - start);

    if (offset >= server->requested_end + server->capacity / 4)
        return false;
    memcpy(server->window + start, bytes, first_size);
    memcpy(server->window, (const char *)bytes + first_size, size - first_size);
    server->end = offset + size;
    if (server->end - server->begin > server->capacity)
        server->begin = server->end - server->capacity;
    return true;
}

static void restart_group(struct server *server)
{
    g_clear_pointer(&server->group, group_free);
    g_clear_error(&server->error);
    server->begin = server->end = server->target.payloads.restored_size;
    server->group = group_start(&(struct replay_target *){&server->target}, 1, add_to_window,
                                server, &server->error);
}

static void step_group(struct server *server, int wakeup_fd)
{
    if (group_step(server->group, wakeup_fd))
        return;
    group_get_result(server->group, 0, &server->error);
    g_clear_pointer(&server->group, group_free);
}

static bool send_all(int fd, const char *bytes, size_t size)
{
    return !size || TEMP_FAILURE_RETRY(send(fd, bytes, size, MSG_NOSIGNAL)) == (ssize_t)size;
}

/* Returns false if it sent no complete reply. */
static bool serve_request(struct server *server, int fd)
{
    struct chunk request;

    if (recv(fd, &request, sizeof request, MSG_WAITALL) != sizeof request ||
        request.size > MAX_CHUNK_SIZE)
        return false;
    server->requested_end = request.position + request.size;
    if (request.position < server->begin)
        restart_group(server);
    while (server->group && server->end < server->requested_end)
        step_group(server, -1);
    if (server->end < server->requested_end || request.position < server->begin) {
        if (server->error && !server->has_reported)
            server->on_unavailable(&server->rank, server->error);
        server->has_reported = true;
        return false;
    }
    size_t start = request.position % server->capacity;
    size_t first_size = MIN(request.size, server->capacity - start);

    /* The replay may be stopped, and must not block the server. */
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){2 * MAX_CHUNK_SIZE}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = SEND_TIMEOUT_SECONDS},
               sizeof(struct timeval));
    return send_all(fd, server->window + start, first_size) &&
           send_all(fd, server->window, request.size - first_size);
}

static void watch_descriptor(const struct server *server, int fd)
{
    epoll_ctl(server->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}});
}

static void *run_server(void *context)
{
    struct server *server = context;
    struct epoll_event event;

    for (;;) {
        if (server->group)
            step_group(server, server->epoll_fd);
        if (epoll_wait(server->epoll_fd, &event, 1, server->group ? 0 : -1) != 1)
            continue;
        if (event.data.fd == server->broker.listener) {
            watch_descriptor(server, accept4(event.data.fd, NULL, NULL, SOCK_CLOEXEC));
        } else {
            serve_request(server, event.data.fd);
            /* A child that has yet to exec may hold the descriptor too. */
            epoll_ctl(server->epoll_fd, EPOLL_CTL_DEL, event.data.fd, NULL);
            close(event.data.fd);
        }
    }
    return NULL;
}

static size_t choose_window_size(void)
{
    const char *budget = getenv(ENV_PAYLOAD_BUDGET);
    uint64_t size = budget ? strtoull(budget, NULL, 10) : get_available_memory() / MEMORY_SHARE;

    return CLAMP(size, MIN_WINDOW_SIZE, MAX_WINDOW_SIZE);
}

bool start_streaming(struct replay_target *target, unavailable_callback *on_unavailable,
                     GError **error)
{
    struct server *server = g_new0(struct server, 1);
    g_autofree char *directory = g_path_get_dirname(target->rank->trace);

    /* The thread outlives the client's structs. */
    rank_init(&server->rank, directory, target->rank->number);
    server->on_unavailable = on_unavailable;
    server->capacity = choose_window_size();
    if (!replay_open_target(&server->target, &server->rank, &target->rr, error) ||
        !broker_socket_open(&server->broker, &server->target, false, error))
        return false;
    server->window = g_malloc(server->capacity);
    restart_group(server);
    if (!server->group)
        return set_error(error, "%s", server->error->message);
    server->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    watch_descriptor(server, server->broker.listener);
    target->trace = server->broker.directory;
    target->is_streamed = true;
    g_thread_unref(start_thread(run_server, server));
    return true;
}
