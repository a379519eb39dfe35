/* Reads and writes a traced thread's registers, memory and /proc files. */
#include "rr/preload/tracee.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/interpose.h"

long tracee_control(enum __ptrace_request request, pid_t thread, uintptr_t address, void *data)
{
    return NEXT(ptrace)(request, thread, address, data);
}

bool tracee_wait(pid_t thread, siginfo_t *stop, int options)
{
    stop->si_pid = 0;
    return NEXT(waitid)(P_PID, thread, stop, WSTOPPED | __WALL | options) == 0 && stop->si_pid;
}

bool tracee_run(enum __ptrace_request request, pid_t thread, siginfo_t *stop)
{
    tracee_control(request, thread, 0, NULL);
    while (!tracee_wait(thread, stop, 0))
        if (errno != EINTR)
            return false;
    return true;
}

bool tracee_get_registers(pid_t thread, struct user_regs_struct *registers)
{
    return tracee_control(PTRACE_GETREGS, thread, 0, registers) == 0;
}

bool tracee_set_registers(pid_t thread, const struct user_regs_struct *registers)
{
    return tracee_control(PTRACE_SETREGS, thread, 0, (void *)registers) == 0;
}

bool tracee_read(pid_t thread, uint64_t address, void *buffer, size_t size)
{
    struct iovec local = {buffer, size}, remote = {(void *)address, size};

    return process_vm_readv(thread, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

bool tracee_write(pid_t thread, uint64_t address, const void *bytes, size_t size)
{
    int fd = tracee_open_file(thread, "mem", O_WRONLY);
    bool is_written = pwrite(fd, bytes, size, (off_t)address) == (ssize_t)size;

    close(fd);
    return is_written;
}

int tracee_open_file(pid_t thread, const char *name, int flags)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/%s", thread, name);
    return open(path, flags | O_CLOEXEC);
}

struct instruction tracee_read_instruction(pid_t thread, uint64_t address)
{
    struct instruction instruction = {.address = address};

    if (tracee_read(thread, address, instruction.bytes, sizeof instruction.bytes))
        instruction_decode(&instruction);
    else
        instruction.kind = INSTRUCTION_SYSTEM; /* may be one, so it must not be stepped */
    return instruction;
}

uint64_t tracee_read_statistic(pid_t thread, const char *name, int index)
{
    char text[1024];
    int fd = tracee_open_file(thread, name, O_RDONLY);
    ssize_t length = read(fd, text, sizeof text - 1);

    close(fd);
    text[MAX(length, 0)] = 0;
    const char *name_end = strrchr(text, ')'), *field = name_end ? name_end + 2 : text;
    for (; field && index > 0; index--)
        field = strchr(field + 1, ' ');
    return field ? strtoull(field, NULL, 10) : 0;
}

const struct address_space *tracee_read_address_space(pid_t thread)
{
    static struct address_space space;
    static size_t capacity;
    FILE *maps = mappings_open(thread);

    for (space.count = 0; maps; space.count++) {
        if (space.count == capacity) {
            capacity = 2 * capacity + 256;
            struct mapping *larger = reallocarray(space.mappings, capacity, sizeof *larger);
            if (!larger)
                abort();
            space.mappings = larger;
        }
        if (!mappings_read_any(maps, &space.mappings[space.count])) {
            fclose(maps);
            break;
        }
    }
    return &space;
}

static int compare_address(const void *key, const void *element)
{
    const struct mapping *mapping = element;
    uint64_t address = *(const uint64_t *)key;

    return address < mapping->start ? -1 : address >= mapping->end;
}

const struct mapping *address_space_find(const struct address_space *space, uint64_t address)
{
    return bsearch(&address, space->mappings, space->count, sizeof *space->mappings,
                   compare_address);
}
