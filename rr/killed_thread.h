/* Makes the replay of a killed process end in the thread that was computing. */
#pragma once

#include "support/support.h"

/* Idempotent. */
bool killed_thread_move_exit_last(const char *trace, GError **error);
