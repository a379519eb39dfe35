/* A progress line on stderr, which is drawn only if that is a terminal. */
#pragma once

#include "common/message.h"

void show_progress_line(const char *format, ...) PRINTF_LIKE;
/* A progress_callback. Redraws are rate-limited, and a `fraction` of 1 clears the line. */
void show_progress_bar(double fraction, const char *detail);
void clear_progress(void);
