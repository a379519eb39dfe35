/* Redirects rr's own functions. Its calls to them are direct, so they cannot be interposed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct detour {
    void *function;
    uint8_t other_bytes[12]; /* the jump or the original code, whichever is not in place */
};

/* Redirects the function `symbol` to `replacement`. Returns false if this rr lacks it. */
bool detour_install(struct detour *detour, const char *symbol, void *replacement);

/* Removes the redirection or puts it back. Call it before and after calling `function`. */
void detour_toggle(struct detour *detour);
