/*
 * Rewrites the node map in a process manager's reply. A PMI-1 reply is one line of "key=value"
 * tokens. A PMI-2 reply is a six-character length followed by "key=value;" pairs.
 */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "shim/ch4/ch4.h"

enum { PMI2_PREFIX = 6, PMI2_MAX_LENGTH = 999999 };

void pmi_flatten_reply(char *reply, size_t size, int rank_count)
{
    char *map = strstr(reply, "value=(vector,"), flat[64];

    if (!map)
        return;
    const char *rest = map + strcspn(map, " ;\n");
    size_t flat_length = snprintf(flat, sizeof flat, "value=(vector,(0,%d,1))", rank_count);
    size_t length = (map - reply) + flat_length + strlen(rest);
    bool pmi2 = map - reply >= PMI2_PREFIX && (isdigit((unsigned char)*reply) || *reply == ' ');

    if (length >= size || length > PMI2_MAX_LENGTH)
        return;
    memmove(map + flat_length, rest, strlen(rest) + 1);
    memcpy(map, flat, flat_length);
    if (pmi2) {
        snprintf(flat, sizeof flat, "%-*zu", PMI2_PREFIX, length - PMI2_PREFIX);
        memcpy(reply, flat, PMI2_PREFIX);
    }
}
