/* Determines whether the shim is active in this process, and resolves the symbols it wraps. */
#include "shim/shim.h"

#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/launcher.h"
#include "common/message.h"
#include "common/settings.h"
#include "common/supervisor_message.h"

enum state { UNKNOWN, OFF, ACTIVE, RECORDED };

static enum state get_state(void)
{
    static _Atomic enum state state;

    if (state == UNKNOWN) {
        bool traced = is_under_rr();
        int choice = setting_get_choice(SETTING_NO_SHM);

        if (choice == NO_SHM_OFF || (choice == NO_SHM_AUTO && !traced))
            state = OFF;
        else
            state = traced ? RECORDED : ACTIVE;
    }
    return state;
}

bool shim_is_active(void)
{
    return get_state() != OFF;
}

bool shim_is_recorded(void)
{
    return get_state() == RECORDED;
}

static bool lacks_syscall_buffer;

bool shim_has_syscall_buffer(void)
{
    return !lacks_syscall_buffer;
}

__attribute__((constructor)) static void notify_start(void)
{
    lacks_syscall_buffer = shim_is_recorded() && !getenv("_RR_USE_SYSCALLBUF");
    if (shim_is_recorded())
        supervisor_send(&(struct supervisor_message){.kind = SUPERVISOR_STARTED});
}

void *find_next_symbol(const char *name)
{
    int saved_errno = errno;
    void *found = dlsym(RTLD_NEXT, name);
    Dl_info self;

    /* Python loads MPI with RTLD_LOCAL, which RTLD_NEXT does not search. Libraries before the shim
     * in the link map are tools that call it, so search only those after it. */
    struct link_map *map = NULL;
    if (!found)
        dladdr1((void *)find_next_symbol, &self, (void **)&map, RTLD_DL_LINKMAP);
    while (!found && map && (map = map->l_next)) {
        void *library = dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD);

        /* The defining library's handle stays open, to keep the address valid. */
        if (library && !(found = dlsym(library, name)))
            dlclose(library);
    }
    dlerror();
    errno = saved_errno;
    return found;
}

const char *shim_get_library_path(const void *address)
{
    Dl_info info;

    return dladdr(address, &info) && info.dli_fname ? info.dli_fname : "unknown code";
}

bool shim_is_in_library(const void *address, const char *const *patterns)
{
    const char *name = basename(shim_get_library_path(address));

    while (*patterns && fnmatch(*patterns, name, 0) != 0)
        patterns++;
    return *patterns;
}

bool shim_is_mpi_code(const void *address)
{
    static const char *const patterns[] = {
        "libuc[spt].so*",  "libfabric.so*",  "lib*-fi.so",
        "libopen-pal.so*", "mca_btl_tcp.so", "libmpi.so*",
        "libmpich*.so*",   "libmpi_*.so*",   NULL,
    };

    return shim_is_in_library(address, patterns);
}

static atomic_bool reported_differences[DIFFERENCE_COUNT];

void shim_report_difference(enum difference difference)
{
    if (!atomic_exchange(&reported_differences[difference], true))
        supervisor_send(
            &(struct supervisor_message){.kind = SUPERVISOR_DIFFERS, .difference = difference});
}

bool shim_has_reported(enum difference difference)
{
    return reported_differences[difference];
}

void shim_fail(const char *format, ...)
{
    struct supervisor_message message = {.kind = SUPERVISOR_FAILED};
    va_list arguments;

    va_start(arguments, format);
    // NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): va_start is above
    vsnprintf(message.text, sizeof message.text, format, arguments);
    va_end(arguments);
    print_message("%s", message.text);
    supervisor_send(&message);
    _exit(1);
}

void *shim_realloc_array(void *array, size_t count, size_t size)
{
    array = reallocarray(array, count ? count : 1, size);
    if (!array)
        shim_fail("out of memory.");
    return array;
}
