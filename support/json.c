/* Converts file names and arguments, which need not be UTF-8, to JSON. */
#include "support/json.h"

#include <glib.h>

json_t *json_from_bytes(const char *bytes)
{
    json_t *text = bytes ? json_string(bytes) : json_null();
    g_autofree char *ascii = text ? NULL : g_strdup(bytes);

    for (char *cursor = ascii; cursor && *cursor; cursor++)
        if (*cursor & 0x80)
            *cursor = '?';
    return text ? text : json_string(ascii);
}
