/* The doorbell uses only stores and fences: a read-modify-write would load shared memory. */
#include "shim/transport/doorbell.h"

#include <sys/eventfd.h>
#include <sys/param.h>

#include "shim/libc.h"
#include "shim/log/payload_log.h"

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): peers only read is_armed's line
struct doorbell {
    volatile union polled_flag is_pending;
    volatile uint8_t slots[DOORBELL_SLOTS];
    _Alignas(128) volatile uint8_t is_armed;
    volatile uint8_t is_shared_after_fork;
};

static struct doorbell *own;
static struct doorbell_handle own_handle;
static unsigned slot_count, sleeper_count;
static bool has_forked, is_child;

int shared_memory_create(size_t size)
{
    int fd = memfd_create("rrmpi-wire", MFD_CLOEXEC);

    if (fd >= 0 && ftruncate(fd, (off_t)size) != 0) {
        get_libc()->close(fd);
        return -1;
    }
    return fd;
}

void *shared_memory_map(int fd, size_t size)
{
    void *start = get_libc()->mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    return start == MAP_FAILED ? NULL : start;
}

bool doorbell_allocate_slot(struct doorbell_handle *handle)
{
    if (!own) {
        own_handle.page = shared_memory_create(sizeof *own);
        own_handle.wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        if (own_handle.wakeup_fd < 0 || !(own = shared_memory_map(own_handle.page, sizeof *own))) {
            get_libc()->close(own_handle.page);
            get_libc()->close(own_handle.wakeup_fd);
            return false;
        }
    }
    *handle = own_handle;
    handle->slot = (int)(slot_count++ % DOORBELL_SLOTS);
    return true;
}

bool doorbell_open_peer(struct doorbell_peer *peer, const struct doorbell_handle *handle)
{
    *peer = (struct doorbell_peer){shared_memory_map(handle->page, sizeof *peer->page),
                                   handle->wakeup_fd, handle->slot & (DOORBELL_SLOTS - 1)};
    get_libc()->close(handle->page);
    return peer->page;
}

void doorbell_close_peer(struct doorbell_peer *peer)
{
    if (!peer->page)
        return;
    munmap(peer->page, sizeof *peer->page);
    get_libc()->close(peer->wakeup_fd);
}

static void wake_if_armed(struct doorbell *doorbell, int wakeup_fd)
{
    atomic_thread_fence(memory_order_seq_cst);
    if (log_shared_flag(&doorbell->is_armed)) {
        doorbell->is_armed = false;
        eventfd_write(wakeup_fd, 1);
    }
}

void doorbell_notify_peer(const struct doorbell_peer *peer)
{
    peer->page->slots[peer->slot] = true;
    peer->page->is_pending.word = POLLED_FLAG_SET;
    wake_if_armed(peer->page, peer->wakeup_fd);
}

uint64_t doorbell_take_pending(void)
{
    size_t count = MIN(slot_count, DOORBELL_SLOTS);
    uint64_t pending = 0;

    if (!own || !log_polled_flag(&own->is_pending))
        return 0;
    own->is_pending.word = 0;
    atomic_thread_fence(memory_order_seq_cst);
    const volatile uint8_t *slots = log_shared_bytes((const void *)own->slots, count);
    for (size_t i = 0; i < count; i++) {
        if (slots[i]) {
            own->slots[i] = false;
            pending |= UINT64_C(1) << i;
        }
    }
    atomic_thread_fence(memory_order_seq_cst);
    return pending;
}

int doorbell_arm(void)
{
    sleeper_count++;
    if (!own)
        return -1;
    own->is_armed = true;
    atomic_thread_fence(memory_order_seq_cst);
    return own_handle.wakeup_fd;
}

void doorbell_disarm(bool was_woken)
{
    if (--sleeper_count == 0 && own)
        own->is_armed = false;
    if (was_woken)
        eventfd_read(own_handle.wakeup_fd, &(eventfd_t){0});
}

void doorbell_wake_sleepers(void)
{
    if (own && sleeper_count)
        wake_if_armed(own, own_handle.wakeup_fd);
}

void doorbell_handle_fork(bool in_child)
{
    has_forked = own;
    is_child |= in_child;
    if (in_child)
        sleeper_count = 0;
}

bool doorbell_is_shared_after_fork(void)
{
    /* Most children only exec. A child that calls this function is using a ring. */
    if (is_child && own)
        own->is_shared_after_fork = true;
    return has_forked && log_shared_flag(&own->is_shared_after_fork);
}
