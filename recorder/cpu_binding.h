/* Selects the core that a rank's rr binds to. */
#pragma once

#include "support/support.h"

/* Reserves, until this process exits, the allowed core with the fewest of this user's ranks. */
bool core_reserve(int *core, GError **error);

/* Whether no other rank has reserved `core`. */
bool core_is_exclusive(int core);
