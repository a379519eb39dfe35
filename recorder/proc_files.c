/* Reads the text files in /proc/PID. */
#include "recorder/proc_files.h"

#include <glib.h>

char *read_proc_file(pid_t pid, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    char *text;

    return g_file_get_contents(path, &text, NULL, NULL) ? text : g_strdup("");
}

uint64_t parse_status_field(const char *text, const char *key)
{
    const char *field = strstr(text, key);

    return field ? strtoull(field + strlen(key), NULL, 10) : 0;
}

uint64_t read_stat_field(pid_t pid, unsigned number)
{
    g_autofree char *text = read_proc_file(pid, "stat");
    const char *after_name = strrchr(text, ')'); /* the name is field 2 */
    g_auto(GStrv) fields = g_strsplit(after_name ? after_name : "", " ", -1);

    return g_strv_length(fields) > number - 2 ? strtoull(fields[number - 2], NULL, 10) : 0;
}
