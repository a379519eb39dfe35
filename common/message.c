/* Formats the user's messages and applies RRMPI_LOG. */
#include "common/message.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "common/launcher.h"
#include "common/settings.h"

void print_message_v(const char *format, va_list arguments)
{
    int saved_errno = errno;
    char text[4000];

    vsnprintf(text, sizeof text, format, arguments);
    dprintf(STDERR_FILENO, "rrmpi: %s\n", text);
    errno = saved_errno;
}

#define PRINT_IF(condition, format)                                                                \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        if (condition)                                                                             \
            print_message_v(format, arguments);                                                    \
        va_end(arguments);                                                                         \
    } while (0)

void print_message(const char *format, ...)
{
    PRINT_IF(true, format);
}

void print_job_message(const char *format, ...)
{
    PRINT_IF(is_reporting_rank() && setting_get_choice(SETTING_LOG) != LOG_QUIET, format);
}

void print_debug_message(const char *format, ...)
{
    PRINT_IF(setting_get_choice(SETTING_LOG) == LOG_DEBUG, format);
}
