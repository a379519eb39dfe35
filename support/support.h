/* Errors, clocks and threads: the little that GLib lacks. The shim must not use this. */
#pragma once

#include <errno.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>

#include "common/message.h"

/* g_set_error in rrmpi's domain. `format` may contain %m. Returns false. */
bool set_error(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Reports the progress of a long operation. `fraction` is from 0 to 1. */
typedef void progress_callback(double fraction, const char *detail);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

#define strv_add(builder, ...) g_strv_builder_add_many(builder, __VA_ARGS__, NULL)
/* A hash table that owns its keys and values, which are both strings. */
#define new_string_map() g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)

static inline double timespec_to_seconds(struct timespec time)
{
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

#define get_monotonic_seconds() ((double)g_get_monotonic_time() / G_USEC_PER_SEC)
#define get_wall_seconds() ((double)g_get_real_time() / G_USEC_PER_SEC)

/* g_thread_new, with all signals blocked in the new thread. */
GThread *start_thread(GThreadFunc function, void *context);
