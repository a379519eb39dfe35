/* Overwrites the start of a function in rr with a jump. Only rr's main thread may call it. */
#include "rr/preload/detour.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/user.h>

bool detour_install(struct detour *detour, const char *symbol, void *replacement)
{
    /* movabs rax, replacement; jmp rax */
    *detour = (struct detour){dlsym(RTLD_DEFAULT, symbol), {0x48, 0xb8, [10] = 0xff, 0xe0}};
    memcpy(detour->other_bytes + 2, &replacement, sizeof replacement);
    size_t offset = (uintptr_t)detour->function % PAGE_SIZE;

    if (!detour->function ||
        mprotect((char *)detour->function - offset, offset + sizeof detour->other_bytes,
                 PROT_READ | PROT_WRITE | PROT_EXEC) != 0)
        return false;
    detour_toggle(detour);
    return true;
}

void detour_toggle(struct detour *detour)
{
    uint8_t current_bytes[sizeof detour->other_bytes];

    memcpy(current_bytes, detour->function, sizeof current_bytes);
    memcpy(detour->function, detour->other_bytes, sizeof current_bytes);
    memcpy(detour->other_bytes, current_bytes, sizeof current_bytes);
}
