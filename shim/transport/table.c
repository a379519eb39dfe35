/* The table of tracked descriptors, the transport lock, and the fork handlers. */
#include <sys/stat.h>

#include "shim/libc.h"
#include "shim/log/log_file.h"
#include "shim/log/payload_log.h"
#include "shim/log/send_log.h"
#include "shim/policy.h"
#include "shim/transport/transport.h"

enum { MAX_DESCRIPTORS = 1 << 20 }; /* the kernel's default for fs.nr_open */

struct tracked_files tracked_files;
static struct tracked_file *_Atomic table[MAX_DESCRIPTORS];
static pid_t owner_pid;
static bool is_child;
static atomic_uint socket_count;

/* Recursive: a signal handler for a fault in the caller's buffer may call MPI_Abort. */
static const pthread_mutex_t unlocked = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

bool transport_is_enabled(void)
{
    /* A rank excluded by --ranks still communicates with the recorded ranks. */
    return policy.mpi.family != FAMILY_UNKNOWN && (shim_is_recorded() || getenv(ENV_COMMAND));
}

bool transport_uses_rings(void)
{
    return setting_get_choice(SETTING_LOCAL) == LOCAL_RING &&
           (!shim_is_recorded() || log_file_is_available());
}

bool transport_is_inherited(void)
{
    return is_child;
}

bool transport_has_sockets(void)
{
    return socket_count;
}

void transport_lock(void)
{
    pthread_mutex_lock(&lock);
}

void transport_unlock(void)
{
    get_libc()->pthread_mutex_unlock(&lock);
}

void transport_wake_sleepers(void)
{
    transport_lock();
    doorbell_wake_sleepers();
    transport_unlock();
}

static void prepare_fork(void)
{
    transport_lock();
    remote_share_buffers();
}

static void finish_fork_in_parent(void)
{
    doorbell_handle_fork(false);
    transport_unlock();
}

static void finish_fork_in_child(void)
{
    memcpy(&lock, &unlocked, sizeof lock);
    owner_pid = getpid();
    is_child = true;
    doorbell_handle_fork(true);
    log_reset_after_fork();
    send_log_reset_after_fork();
}

/* The receiver of a socket's stream cannot be told to store it, so that needs the log until it
 * ends. */
__attribute__((destructor)) static void close_send_log(void)
{
    struct tracked_file *file;

    if (!owner_pid || pthread_mutex_trylock(&lock) != 0)
        return;
    LIST_FOREACH (file, &tracked_files, link)
        if (file->sent.id.serial)
            break;
    if (!file)
        send_log_close();
    transport_unlock();
}

static ino_t get_inode(int fd)
{
    struct stat status;
    int saved_errno = errno;
    ino_t inode = fstat(fd, &status) == 0 ? status.st_ino : 0;

    errno = saved_errno;
    return inode;
}

struct tracked_file *transport_find_file(int fd)
{
    struct tracked_file *file = fd >= 0 && fd < MAX_DESCRIPTORS ? table[fd] : NULL;

    /* A child may close all descriptors in one unhooked call, then reuse their numbers. */
    return file && is_child && file->inode != get_inode(fd) ? NULL : file;
}

struct tracked_file *transport_track_fd(int fd, enum tracked_kind kind)
{
    struct tracked_file *file = shim_realloc_array(NULL, 1, sizeof *file);

    if (fd >= MAX_DESCRIPTORS)
        shim_fail("MPI uses descriptor %d, but the limit is %d.", fd, MAX_DESCRIPTORS - 1);
    if (!owner_pid) {
        owner_pid = getpid();
        pthread_atfork(prepare_fork, finish_fork_in_parent, finish_fork_in_child);
    }
    *file = (struct tracked_file){kind, fd, get_inode(fd), .handshake_listener = -1};
    file->may_omit = kind == TRACKED_SOCKET && socket_stream_is_enabled();
    LIST_INSERT_HEAD(&tracked_files, file, link);
    table[fd] = file;
    socket_count += kind == TRACKED_SOCKET;
    return file;
}

static void free_tracked_file(struct tracked_file *file)
{
    struct tracked_file *epoll;

    table[file->fd] = NULL;
    socket_count -= file->kind == TRACKED_SOCKET;
    LIST_REMOVE(file, link);
    LIST_FOREACH (epoll, &tracked_files, link)
        readiness_remove_member(epoll, file->fd);
    if (file->ring) {
        /* Closing with unread probes would reset the connection. */
        transport_discard_probes(file->fd);
        ring_close(file->ring);
    }
    handshake_close_listener(file);
    remote_free_buffer(file);
    free(file->members);
    free(file);
}

void transport_untrack_fd(int fd)
{
    /* The child of a vfork shares our memory, but not our descriptors. */
    if (!transport_find_file(fd) || getpid() != owner_pid)
        return;
    int saved_errno = errno;

    transport_lock();
    if (table[fd])
        free_tracked_file(table[fd]);
    transport_unlock();
    errno = saved_errno;
}
