/* Errors and threads. */
#include "support/support.h"

#include <signal.h>

bool set_error(GError **error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_set_error_literal(error, g_quark_from_static_string("rrmpi"), 0, text);
    return false;
}

GThread *start_thread(GThreadFunc function, void *context)
{
    sigset_t all, original;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &original);
    GThread *thread = g_thread_new(NULL, function, context);

    pthread_sigmask(SIG_SETMASK, &original, NULL);
    return thread;
}
