/* The socket is in a private directory, so only this user can connect to it. */
#include "replay/broker_socket.h"

#include <sys/socket.h>
#include <unistd.h>

#include "rr/payload_maps.h"
#include "support/files.h"

/* It holds all views, so that those in use at exit are removed too. */
static char *views_directory;

static void remove_views(void)
{
    remove_tree(views_directory);
}

static char *make_directory(char *template, GError **error)
{
    if (!template || mkdtemp(template))
        return template;
    set_error(error, "cannot make %s: %m", template);
    g_free(template);
    return NULL;
}

static char *create_view_directory(GError **error)
{
    static GMutex mutex;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);

    if (!views_directory) {
        if (!(views_directory = make_directory(get_host_path("views-XXXXXX", error), error)))
            return NULL;
        atexit(remove_views);
    }
    return make_directory(g_build_filename(views_directory, "XXXXXX", NULL), error);
}

bool broker_socket_open(struct broker_socket *broker, const struct replay_target *target,
                        bool sends, GError **error)
{
    struct sockaddr_un address = {AF_UNIX, ""};

    *broker = (struct broker_socket){create_view_directory(error), -1};
    if (!broker->directory)
        return false;
    g_autofree char *page_path = g_build_filename(broker->directory, ".page", NULL);
    g_autofree char *socket_path = g_build_filename(broker->directory, ".socket", NULL);
    struct trampoline_settings settings = {target->payloads.restored_size, socket_path, sends,
                                           "the replays of its senders cannot supply its payloads"};

    if (g_strlcpy(address.sun_path, socket_path, sizeof address.sun_path) >=
        sizeof address.sun_path)
        return set_error(error, "%s is too long for a socket's path", socket_path);
    broker->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (bind(broker->listener, &address, sizeof address) || listen(broker->listener, SOMAXCONN))
        return set_error(error, "cannot listen on %s: %m", socket_path);
    return write_trampoline_page(page_path, target->rank, settings, error) &&
           create_trace_view(target->rank->trace, broker->directory, page_path,
                             target->payloads.restored_path, error);
}

void broker_socket_close(struct broker_socket *broker)
{
    if (!broker->directory)
        return;
    close(broker->listener);
    remove_tree(broker->directory);
    g_clear_pointer(&broker->directory, g_free);
}
