/* Hooks on the libc calls that can share memory with another process. */
#include <elf.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#include "common/launcher.h"
#include "common/mappings.h"
#include "common/message.h"
#include "common/settings.h"
#include "common/supervisor_message.h"
#include "shim/devices.h"
#include "shim/guard/guard.h"
#include "shim/libc.h"
#include "shim/log/send_log.h"
#include "shim/wait/wait.h"

static atomic_bool reported;

static void report_unsafe(const struct supervisor_message *message)
{
    /* Report only once: these calls often occur in loops. */
    if (!atomic_exchange(&reported, true) && !supervisor_send(message))
        print_message("%s", message->text);
}

static void check_foreign_writer(const struct mapping *mapping, const char *library)
{
    struct supervisor_message message = {.kind = SUPERVISOR_UNSAFE};
    pid_t writer = reported ? 0 : mapping_find_foreign_writer(mapping, get_tracer_pid(getpid()));

    if (!writer)
        return;
    mapping_describe(mapping, launcher_get_info().rank, library, writer, message.text,
                     sizeof message.text);
    report_unsafe(&message);
}

/* The policy keeps other ranks out of what these libraries map, and the guard checks that. */
static bool is_mpi_runtime(const void *address)
{
    return shim_is_mpi_code(address) ||
           shim_is_in_library(address, (const char *[]){"libhwloc.so*", "libpmix.so*", NULL});
}

static void report_mapping(const void *address, int fd, bool shared, const void *caller)
{
    struct supervisor_message message = {
        .kind = SUPERVISOR_MAPPED, .fd = fd, .address = (uintptr_t)address};
    struct mapping mapping;
    int saved_errno = errno;

    if (shared && !is_mpi_runtime(caller))
        send_log_veto("it mapped shared memory");
    snprintf(message.text, sizeof message.text, "%s", basename(shim_get_library_path(caller)));
    if (!supervisor_query(&message, &(bool){0}) && shared &&
        find_mapping(getpid(), message.address, &mapping))
        check_foreign_writer(&mapping, message.text);
    errno = saved_errno;
}

void guard_check_mappings(void)
{
    FILE *maps = shim_is_recorded() && !getenv(ENV_SUPERVISOR) ? mappings_open(getpid()) : NULL;
    struct mapping mapping;

    if (!maps)
        return;
    while (mappings_read_next(maps, &mapping))
        if (mapping_needs_monitoring(&mapping))
            check_foreign_writer(&mapping, "an earlier call");
    fclose(maps);
}

/*
 * rr treats programs and libraries as immutable, and the loader maps them without these hooks. A
 * backtrace or a sanitizer's report maps them again, hundreds of times, to read their symbols.
 */
static bool is_elf_file(int fd)
{
    int saved_errno = errno;
    char magic[SELFMAG];
    bool is_elf = pread(fd, magic, SELFMAG, 0) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;

    errno = saved_errno;
    return is_elf;
}

EXPORT void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    void *result = get_libc()->mmap(address, size, protection, flags, fd, offset);

    if (result != MAP_FAILED && !(flags & MAP_ANONYMOUS) && shim_is_recorded() &&
        (flags & MAP_SHARED || !is_elf_file(fd)))
        report_mapping(result, fd, flags & MAP_SHARED, CALLER());
    return result;
}

EXPORT void *shmat(int id, const void *address, int flags)
{
    void *result = get_libc()->shmat(id, address, flags);

    if ((intptr_t)result != -1 && shim_is_recorded())
        report_mapping(result, -1, true, CALLER());
    return result;
}

/* `mode` and `value` are passed only with O_CREAT. Forwarding them unconditionally is harmless. */
EXPORT sem_t *sem_open(const char *name, int flags, ...)
{
    va_list arguments;

    va_start(arguments, flags);
    mode_t mode = va_arg(arguments, mode_t);
    unsigned value = va_arg(arguments, unsigned);
    va_end(arguments);
    sem_t *result = NEXT(sem_open)(name, flags, mode, value);
    if (result != SEM_FAILED && shim_is_recorded())
        report_mapping(result, -1, true, CALLER());
    return result;
}

EXPORT ssize_t process_vm_writev(pid_t pid, const struct iovec *local, unsigned long local_count,
                                 const struct iovec *remote, unsigned long remote_count,
                                 unsigned long flags)
{
    ssize_t written =
        get_libc()->process_vm_writev(pid, local, local_count, remote, remote_count, flags);
    pid_t tracer = written > 0 && !reported && shim_is_active() ? get_tracer_pid(pid) : 0;

    if (tracer && tracer != get_tracer_pid(getpid())) {
        struct supervisor_message message = {.kind = SUPERVISOR_UNSAFE};

        snprintf(message.text, sizeof message.text,
                 "rank %d wrote into process %d with process_vm_writev (from %s).\n"
                 "       rr cannot replay that process. Turn single-copy transfers off.",
                 launcher_get_info().rank, pid, basename(shim_get_library_path(CALLER())));
        report_unsafe(&message);
    }
    return written;
}

/* Reports files that this rank writes: rr replays those changes, so they are not foreign. */
static int report_open(int fd, bool for_writing)
{
    struct stat file;

    if (fd >= 0 && for_writing && shim_is_recorded() && fstat(fd, &file) == 0 &&
        S_ISREG(file.st_mode))
        supervisor_send(&(struct supervisor_message){
            .kind = SUPERVISOR_OPENED, .device = file.st_dev, .inode = file.st_ino});
    return fd;
}

#define MODE_AFTER(flags)                                                                          \
    __extension__({                                                                                \
        va_list arguments;                                                                         \
        va_start(arguments, flags);                                                                \
        mode_t mode = va_arg(arguments, mode_t);                                                   \
        va_end(arguments);                                                                         \
        mode;                                                                                      \
    })

/* Sets errno if it returns true. MPI probes for GPUs whether or not the program uses one. */
static bool hide_gpu_device(const char *path)
{
    /* libc declares the path as nonnull, but a null one must still fail with EFAULT. */
    const char *volatile checked_path = path;

    if (!checked_path || !is_gpu_device(path) || !shim_is_recorded())
        return false;
    bool exists = access(path, F_OK) == 0;

    if (exists && wait_is_in_call())
        supervisor_send(&(struct supervisor_message){.kind = SUPERVISOR_GPU_PROBED});
    else if (exists)
        shim_report_difference(DIFFERENCE_HIDDEN_GPU);
    errno = ENOENT;
    return true;
}

EXPORT int open(const char *path, int flags, ...)
{
    if (hide_gpu_device(path))
        return -1;
    return report_open(get_libc()->open(path, flags, MODE_AFTER(flags)), flags & O_ACCMODE);
}

EXPORT int openat(int directory, const char *path, int flags, ...)
{
    if (hide_gpu_device(path))
        return -1;
    return report_open(get_libc()->openat(directory, path, flags, MODE_AFTER(flags)),
                       flags & O_ACCMODE);
}

/* The _FORTIFY_SOURCE variant of open, called when `flags` is not a constant. */
EXPORT int __open_2(const char *path, int flags);

int __open_2(const char *path, int flags)
{
    return flags & O_CREAT ? NEXT(__open_2)(path, flags) : open(path, flags, 0);
}

EXPORT __typeof__(__open_2) __open64_2 __attribute__((alias("__open_2")));

EXPORT int shm_open(const char *name, int flags, mode_t mode)
{
    return report_open(NEXT(shm_open)(name, flags, mode), flags & O_ACCMODE);
}

EXPORT FILE *fopen(const char *path, const char *mode)
{
    FILE *file = get_libc()->fopen(path, mode);

    if (file)
        report_open(fileno(file), strpbrk(mode, "wa+"));
    return file;
}

#define LARGE_FILE_ALIAS(name) EXPORT __typeof__(name##64) name##64 __attribute__((alias(#name)))
LARGE_FILE_ALIAS(mmap);
LARGE_FILE_ALIAS(open);
LARGE_FILE_ALIAS(openat);
LARGE_FILE_ALIAS(fopen);
