/* poll and epoll for tracked descriptors: adds ring readiness, and applies the wait policy. */
#include "shim/libc.h"
#include "shim/transport/transport.h"
#include "shim/wait/wait.h"

ssize_t transport_send_probe(int fd, int flags)
{
    return get_libc()->send(fd, "", 1, MSG_DONTWAIT | (flags & MSG_NOSIGNAL));
}

ssize_t transport_discard_probes(int fd)
{
    return get_libc()->recv(fd, NULL, USHRT_MAX, MSG_DONTWAIT | MSG_TRUNC);
}

/* One call of poll or of epoll_wait. */
struct query {
    int (*check)(struct query *query); /* returns the ready count without blocking */
    struct pollfd *kernel;             /* the array for the kernel; capacity is count + 1 */
    nfds_t count;
    bool has_rings, skips_kernel;

    struct pollfd *polled;
    struct epoll_event *events;
    int max_events;
};

/* Returns the `requested` events that are ready in user space. poll and epoll share these bits. */
static unsigned get_buffered_events(const struct tracked_file *file, unsigned requested,
                                    bool *has_rings)
{
    unsigned ready = 0;

    if (!file)
        return 0;
    if (file->read_ahead)
        ready = POLLIN;
    if (file->ring) {
        if (!*has_rings)
            ring_refresh_all();
        *has_rings = true;
        ready = (ring_count_readable(file->ring) ? POLLIN : 0) |
                (ring_count_writable(file->ring) ? POLLOUT : 0);
    }
    for (size_t i = 0; i < file->member_count; i++)
        if (get_buffered_events(transport_find_file(file->members[i].fd),
                                file->members[i].event.events, has_rings))
            ready = POLLIN;
    return ready & requested;
}

/* A ring's socket is always writable. */
static unsigned get_kernel_events(const struct tracked_file *file, unsigned requested)
{
    return file && file->ring ? requested & ~POLLOUT : requested;
}

/* Clears POLLIN if only a probe arrived: UCX crashes if a read after POLLIN finds no data. */
static unsigned filter_probe_event(const struct tracked_file *file, unsigned events)
{
    if (file && file->ring && (events & (POLLIN | POLLERR | POLLHUP)) == POLLIN &&
        transport_discard_probes(file->fd) != 0)
        return events & ~POLLIN;
    return events;
}

static int check_poll(struct query *query)
{
    int ready = 0;

    if (!query->skips_kernel && get_libc()->poll(query->kernel, query->count, 0) < 0)
        return -1;
    transport_lock();
    query->has_rings = false;
    for (nfds_t i = 0; i < query->count; i++) {
        struct pollfd *polled = &query->polled[i];
        const struct tracked_file *file = transport_find_file(polled->fd);

        polled->revents = (short)(filter_probe_event(file, query->kernel[i].revents) |
                                  get_buffered_events(file, polled->events, &query->has_rings));
        ready += polled->revents != 0;
    }
    transport_unlock();
    return ready;
}

/* Removes the events caused only by probes. Returns the new `count`. */
static int filter_probe_events(const struct tracked_file *epoll, struct epoll_event *events,
                               int count)
{
    for (int index = count; index-- > 0;) {
        for (size_t i = 0; i < epoll->member_count; i++)
            if (epoll->members[i].event.data.u64 == events[index].data.u64)
                events[index].events = filter_probe_event(transport_find_file(epoll->members[i].fd),
                                                          events[index].events);
        if (!events[index].events)
            events[index] = events[--count];
    }
    return count;
}

static int check_epoll(struct query *query)
{
    int fd = query->kernel->fd, from_kernel = 0;

    if (!query->skips_kernel)
        from_kernel = get_libc()->epoll_wait(fd, query->events, query->max_events, 0);
    transport_lock();
    struct tracked_file *epoll = from_kernel < 0 ? NULL : transport_find_file(fd);
    if (epoll)
        from_kernel = filter_probe_events(epoll, query->events, from_kernel);
    int ready = from_kernel;
    query->has_rings = false;
    for (size_t i = 0; epoll && i < epoll->member_count; i++) {
        struct epoll_member *member =
            &epoll->members[(epoll->scan_start + i) % epoll->member_count];
        unsigned events = get_buffered_events(transport_find_file(member->fd), member->event.events,
                                              &query->has_rings);
        int index = 0;

        if (!events)
            continue;
        while (index < from_kernel && query->events[index].data.u64 != member->event.data.u64)
            index++;
        if (index < from_kernel)
            query->events[index].events |= events;
        else if (ready < query->max_events)
            query->events[ready++] = (struct epoll_event){events, member->event.data};
    }
    if (epoll && ready == query->max_events)
        epoll->scan_start += ready;
    transport_unlock();
    return ready;
}

/* Without a probe, a writer blocked on a full ring would not detect its peer's exit. */
static void probe_stalled_rings(void)
{
    struct tracked_file *file;

    LIST_FOREACH (file, &tracked_files, link)
        if (file->is_stalled && !ring_count_writable(file->ring))
            transport_send_probe(file->fd, MSG_NOSIGNAL);
}

static int sleep_and_check(struct query *query, int milliseconds)
{
    struct pollfd *wakeup = &query->kernel[query->count];
    bool armed = query->has_rings || wait_is_in_call();

    *wakeup = (struct pollfd){-1, POLLIN, 0};
    if (armed) {
        transport_lock();
        wakeup->fd = doorbell_arm();
        if (milliseconds == MAX_SLEEP_MS)
            probe_stalled_rings();
        transport_unlock();
    }
    int ready = query->check(query);
    if (ready == 0)
        ready = get_libc()->poll(query->kernel, query->count + 1, milliseconds);
    if (armed) {
        int saved_errno = errno;

        transport_lock();
        doorbell_disarm(wakeup->revents);
        transport_unlock();
        errno = saved_errno;
    }
    return ready > 0 ? query->check(query) : ready;
}

/* An MPI progress loop polls repeatedly with a timeout of 0. */
static int run_nonblocking_query(struct query *query)
{
    query->skips_kernel = query->has_rings && !transport_has_sockets() && wait_should_skip_kernel();
    int ready = wait_should_skip_poll() ? 0 : query->check(query), milliseconds;

    query->skips_kernel = false;
    if (ready == 0 && (milliseconds = wait_back_off()))
        ready = MAX(sleep_and_check(query, milliseconds), 0);
    return ready;
}

static int run_blocking_query(struct query *query, int timeout)
{
    int64_t deadline = timeout < 0 ? INT64_MAX : get_monotonic_ns() + timeout * MILLISECOND;
    int ready;

    wait_reset_backoff();
    while ((ready = query->check(query)) == 0) {
        if (wait_should_spin())
            continue;
        int64_t remaining = timeout < 0 ? INT64_MAX : deadline - get_monotonic_ns();

        if (remaining <= 0 ||
            (ready = sleep_and_check(query, (int)MIN(remaining / MILLISECOND + 1, MAX_SLEEP_MS))))
            break;
    }
    return ready;
}

static int run_query(struct query *query, int timeout)
{
    int ready = timeout ? run_blocking_query(query, timeout) : run_nonblocking_query(query);

    if (ready > 0)
        wait_note_ready();
    return ready;
}

int readiness_poll(struct pollfd *polled, nfds_t count, int timeout)
{
    struct pollfd kernel[count + 1];
    struct query query = {check_poll, kernel, count, .polled = polled};

    transport_lock();
    for (nfds_t i = 0; i < count; i++) {
        const struct tracked_file *file = transport_find_file(polled[i].fd);

        query.has_rings |= file && file->ring;
        polled[i].revents = 0;
        kernel[i] = polled[i];
        kernel[i].events = (short)get_kernel_events(file, polled[i].events);
    }
    transport_unlock();
    return run_query(&query, timeout);
}

int readiness_epoll_wait(int fd, struct epoll_event *events, int max_events, int timeout)
{
    struct pollfd kernel[2] = {{fd, POLLIN, 0}};
    struct query query = {check_epoll, kernel, 1, .events = events, .max_events = max_events};

    transport_lock();
    query.has_rings = transport_find_file(fd) && transport_find_file(fd)->member_count;
    transport_unlock();
    return run_query(&query, timeout);
}

static struct epoll_member *find_member(const struct tracked_file *epoll, int fd)
{
    for (size_t i = 0; epoll && i < epoll->member_count; i++)
        if (epoll->members[i].fd == fd)
            return &epoll->members[i];
    return NULL;
}

void readiness_remove_member(struct tracked_file *epoll, int fd)
{
    struct epoll_member *member = find_member(epoll, fd);

    if (member)
        *member = epoll->members[--epoll->member_count];
}

int readiness_epoll_ctl(int epoll_fd, int operation, int fd, struct epoll_event *event)
{
    struct tracked_file *epoll = transport_find_file(epoll_fd), *file = transport_find_file(fd);
    struct epoll_member *member = find_member(epoll, fd);
    struct epoll_event filtered = {0};

    if (operation != EPOLL_CTL_DEL)
        filtered = (struct epoll_event){get_kernel_events(file, event->events), event->data};
    /* Libraries toggle EPOLLOUT for each large message, and each epoll_ctl is a ptrace stop. */
    if (operation == EPOLL_CTL_MOD && member && member->event.data.u64 == filtered.data.u64 &&
        get_kernel_events(file, member->event.events) == filtered.events) {
        member->event = *event;
        return 0;
    }
    if (get_libc()->epoll_ctl(epoll_fd, operation, fd, &filtered) != 0)
        return -1;
    if (!epoll)
        epoll = transport_track_fd(epoll_fd, TRACKED_EPOLL);
    readiness_remove_member(epoll, fd);
    if (operation != EPOLL_CTL_DEL && file && file->kind != TRACKED_LISTENER) {
        epoll->members =
            shim_realloc_array(epoll->members, epoll->member_count + 1, sizeof *member);
        epoll->members[epoll->member_count++] = (struct epoll_member){fd, *event};
    }
    return 0;
}
