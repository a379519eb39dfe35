/* Draws and redraws the progress line. */
#include "cli/format/progress_bar.h"

#include <unistd.h>

#include "support/support.h"

void show_progress_line(const char *format, ...)
{
    va_list arguments;
    char text[80];

    if (!isatty(STDERR_FILENO))
        return;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    /* The carriage return makes a following error message start in column 0. */
    fprintf(stderr, "\033[K%s\r", text);
}

void show_progress_bar(double fraction, const char *detail)
{
    static const char bar[] = "##############################";
    static double last_draw_time;
    const int width = sizeof bar - 1;

    if (fraction < 1 && get_monotonic_seconds() < last_draw_time + 0.05)
        return;
    last_draw_time = get_monotonic_seconds();
    show_progress_line("[%-*.*s] %3.0f%%  %s", width, (int)(fraction * width), bar, 100 * fraction,
                       detail);
    if (fraction >= 1)
        clear_progress();
}

void clear_progress(void)
{
    show_progress_line("%s", "");
}
