/* A lock file is one line that identifies its holder, and is empty once it is released. */
#include "recording/rank_lock.h"

#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/support.h"

/* The timeout allows for a slow file server, and for a difference between the hosts' clocks. */
enum { HEARTBEAT_INTERVAL_SECONDS = 4, HEARTBEAT_TIMEOUT_SECONDS = 30 };

enum { RETRY_INTERVAL_US = 50000 };

struct rank_lock {
    int fd, stop_fd;
    GThread *thread;
    GPtrArray *paths; /* to remove on release: those of terminated holders, then its own */
};

struct holder {
    char boot_id[40];
    unsigned long pid_namespace, process_group;
    unsigned long inode; /* of the lock file: a copy of it has no holder */
};

static struct holder identify_self(int fd)
{
    g_autoptr(FILE) boot_id = fopen("/proc/sys/kernel/random/boot_id", "re");
    struct holder self = {.process_group = getpgrp()};
    struct stat file;

    if (!boot_id || fscanf(boot_id, "%39s", self.boot_id) != 1)
        g_strlcpy(self.boot_id, g_get_host_name(), sizeof self.boot_id);
    self.pid_namespace = stat("/proc/self/ns/pid", &file) == 0 ? file.st_ino : 0;
    self.inode = fstat(fd, &file) == 0 ? file.st_ino : 0;
    return self;
}

static bool read_holder(int fd, struct holder *holder)
{
    unsigned long *numbers[] = {&holder->pid_namespace, &holder->process_group, &holder->inode};
    char text[128] = "";

    if (pread(fd, text, sizeof text - 1, 0) <= 0)
        return false;
    g_auto(GStrv) fields = g_strsplit(text, " ", -1);

    if (g_strv_length(fields) != 1 + G_N_ELEMENTS(numbers))
        return false;
    g_strlcpy(holder->boot_id, fields[0], sizeof holder->boot_id);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        *numbers[i] = strtoul(fields[1 + i], NULL, 10);
    return true;
}

/* Has its own thread, because finalizing a large trace blocks the holder's. */
static void *run_heartbeat_thread(void *context)
{
    const struct rank_lock *lock = context;
    struct pollfd stop = {lock->stop_fd, POLLIN, 0};

    while (poll(&stop, 1, HEARTBEAT_INTERVAL_SECONDS * 1000) <= 0)
        futimens(lock->fd, NULL);
    return NULL;
}

struct rank_lock *rank_lock_start_heartbeat(int fd)
{
    struct rank_lock *lock = g_new(struct rank_lock, 1);
    struct holder self = identify_self(fd);

    dprintf(fd, "%s %lu %lu %lu\n", self.boot_id, self.pid_namespace, self.process_group,
            self.inode);
    /* An NFS client writes a file back when any descriptor of it is closed. */
    close(dup(fd));
    *lock = (struct rank_lock){fd, eventfd(0, EFD_CLOEXEC),
                               .paths = g_ptr_array_new_with_free_func(g_free)};
    lock->thread = start_thread(run_heartbeat_thread, lock);
    return lock;
}

/*
 * Links `source` to the first free name. A terminated holder's file is skipped, because two
 * processes that both replaced it would both have the lock.
 */
static bool link_to_free_name(struct rank_lock *lock, const char *source, const char *prefix)
{
    for (;;) {
        char *path = g_strdup_printf("%s-%u", prefix, lock->paths->len);

        g_ptr_array_add(lock->paths, path);
        if (link(source, path) == 0)
            return true;
        bool is_taken = errno == EEXIST;
        struct stat file;

        if (is_taken && !rank_lock_is_held(path) && lstat(path, &file) == 0)
            continue;
        g_ptr_array_set_size(lock->paths, 0);
        if (!is_taken)
            return false;
        usleep(RETRY_INTERVAL_US);
    }
}

struct rank_lock *rank_lock_acquire(const char *prefix)
{
    g_autofree char *temporary = g_strconcat(prefix, ".XXXXXX", NULL);
    int fd = mkostemp(temporary, O_CLOEXEC);

    if (fd < 0)
        return NULL;
    flock(fd, LOCK_EX);
    struct rank_lock *lock = rank_lock_start_heartbeat(fd);
    int error = link_to_free_name(lock, temporary, prefix) ? 0 : errno;

    unlink(temporary);
    if (error)
        rank_lock_release(g_steal_pointer(&lock));
    errno = error;
    return lock;
}

void rank_lock_release(struct rank_lock *lock)
{
    eventfd_write(lock->stop_fd, 1);
    g_thread_join(lock->thread);
    for (guint i = 0; i < lock->paths->len; i++)
        unlink(lock->paths->pdata[i]);
    if (ftruncate(lock->fd, 0) != 0)
        print_debug_message("cannot truncate a lock file: %m");
    close(lock->stop_fd);
    close(lock->fd);
    g_ptr_array_unref(lock->paths);
    g_free(lock);
}

static bool is_holder_alive(int fd, bool has_flock)
{
    struct holder holder;
    struct stat file;

    if (!read_holder(fd, &holder) || fstat(fd, &file) != 0 ||
        fabs(get_wall_seconds() - timespec_to_seconds(file.st_mtim)) > HEARTBEAT_TIMEOUT_SECONDS)
        return false;
    struct holder self = identify_self(fd);

    if (holder.inode != self.inode)
        return false;
    if (!g_str_equal(holder.boot_id, self.boot_id))
        return true;
    return !has_flock && (holder.pid_namespace != self.pid_namespace ||
                          kill(-(pid_t)holder.process_group, 0) == 0 || errno != ESRCH);
}

bool rank_lock_is_held(const char *path)
{
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;

    if (fd < 0)
        return false;
    bool has_flock = flock(fd, LOCK_SH | LOCK_NB) == 0;
    bool is_held = (!has_flock && errno == EWOULDBLOCK) || is_holder_alive(fd, has_flock);

    close(fd);
    return is_held;
}
