/*
 * Part of librrmpi-counterless.so. When a watchpoint fires in a string instruction, as in a large
 * memcpy, rr rewinds and single-steps to the exact byte. With no counter it never finds that
 * position again. Without that step the watchpoint fires a few bytes late, as it does without rr.
 */
#include "rr/preload/detour.h"

/* rr::maybe_at_or_after_x86_string_instruction(Task *). Only that step calls it. */
#define PREDICATE "_ZN2rr40maybe_at_or_after_x86_string_instructionEPNS_4TaskE"

static bool return_false(void)
{
    return false;
}

__attribute__((constructor)) static void disable_string_instruction_check(void)
{
    detour_install(&(struct detour){0}, PREDICATE, return_false);
}
