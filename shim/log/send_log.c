/* Writes SEND_LOG_FILE, and passes its records to the trampoline. */
#include "shim/log/send_log.h"

#include <string.h>

#include "common/message.h"
#include "common/settings.h"
#include "common/supervisor_message.h"
#include "shim/libc.h"
#include "shim/log/log_file.h"
#include "shim/log/payload_log.h"
#include "shim/log/trampoline.h"

/* rr implements this call itself, so it never buffers it. */
enum { SYS_RRCALL_CHECK_PRESENCE = 1008 };

static struct send_log *mapping;
static size_t used_size;
static struct chunk last_header;
static bool is_closed, heeds_veto;
static const char *_Atomic veto_reason;

bool send_log_is_usable(void)
{
    static bool is_reported;

    if (!heeds_veto || !veto_reason)
        return !is_closed;
    if (!is_reported && !is_closed && log_file_is_available())
        print_message("all that rank %u sends is stored, also past the budget, as %s.",
                      log_file_get_rank(), veto_reason);
    is_reported = true;
    return false;
}

void send_log_veto(const char *reason)
{
    veto_reason = reason;
}

static void open_log(void)
{
    int saved_errno = errno, fd = log_file_create(SEND_LOG_FILE);
    bool is_reproducible = false;

    mapping = log_file_map(fd, 0, sizeof *mapping, PROT_READ | PROT_WRITE, MAP_SHARED);
    log_file_allocate(fd, 0, sizeof *mapping);
    get_libc()->close(fd);
    supervisor_query(&(struct supervisor_message){.kind = SUPERVISOR_SEND_LOG}, &is_reproducible);
    if (!is_reproducible)
        send_log_veto("it has shared memory, an unreliable branch counter, or a trace that would "
                      "not survive SIGKILL");
    errno = saved_errno;
}

struct stream_id send_log_add_stream(void)
{
    static uint32_t stream_count;

    if (!mapping) {
        heeds_veto = setting_get_choice(SETTING_PAYLOADS) == PAYLOADS_AUTO;
        if (send_log_is_usable() && trampoline_open())
            open_log();
        else
            is_closed = true;
    }
    if (!mapping || !send_log_is_usable())
        return (struct stream_id){0};
    return (struct stream_id){log_file_get_rank(), ++stream_count};
}

static void commit_records(void)
{
    int saved_errno = errno;

    /*
     * Replay runs freely up to the last buffered call before a traced one. Anywhere else, each of
     * the trampolines' system calls takes several ptrace stops.
     */
    geteuid();
    syscall(SYS_RRCALL_CHECK_PRESENCE, 0L, 0L, 0L, 0L, 0L, 0L);
    errno = saved_errno;
    mapping->used_size = used_size = 0;
    if (log_shared_flag(&mapping->is_vetoed))
        send_log_veto("it used unsafe memory");
}

char *send_log_reserve(struct stream_id stream, uint64_t position, size_t size)
{
    if (used_size + sizeof last_header + size > sizeof mapping->records)
        commit_records();
    last_header = (struct chunk){stream, position, size, 0};
    memcpy(mapping->records + used_size, &last_header, sizeof last_header);
    return mapping->records + used_size + sizeof last_header;
}

void send_log_publish(void)
{
    atomic_signal_fence(memory_order_seq_cst);
    mapping->used_size = used_size + sizeof last_header + last_header.size;
    atomic_signal_fence(memory_order_seq_cst);
}

void send_log_finish(size_t sent_size)
{
    char *record = mapping->records + used_size;

    if (sent_size != last_header.size) {
        /* A reader accepts a last record that used_size cuts short. */
        mapping->used_size = used_size + (sent_size ? sizeof last_header + sent_size : 0);
        atomic_signal_fence(memory_order_seq_cst);
        last_header.size = sent_size;
        memcpy(record, &last_header, sizeof last_header);
    }
    if (sent_size) {
        used_size += sizeof last_header + sent_size;
        trampoline_send(record, sizeof last_header + sent_size);
    }
}

void send_log_close(void)
{
    if (mapping && !is_closed) {
        commit_records();
        log_file_remove(SEND_LOG_FILE);
    }
    is_closed = true;
}

void send_log_reset_after_fork(void)
{
    is_closed = true;
    trampoline_disable();
}
