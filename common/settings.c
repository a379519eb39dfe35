/* The settings table and its parsing. Allocates nothing: the shim calls it from any context. */
#include "common/settings.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/message.h"

const struct setting settings[SETTING_COUNT] = {
    [SETTING_NO_SHM] = {"RRMPI_NO_SHM",
                        {"auto", "0", "1"},
                        "1 avoids replay-unsafe memory, 0 changes nothing, auto is 1 under rr"},
    [SETTING_FABRIC] = {"RRMPI_FABRIC",
                        {"auto", "ofi", "ucx", "tcp"},
                        "the network layer that MPI uses; tcp is the MPI's built-in sockets"},
    [SETTING_LOCAL] = {"RRMPI_LOCAL", {"ring", "socket"}, "how ranks on one host exchange bytes"},
    [SETTING_PAYLOADS] = {"RRMPI_PAYLOADS",
                          {"auto", "all", "remote", "none"},
                          "which received bytes a recording stores; replay regenerates the rest"},
    [SETTING_BARRIER] = {"RRMPI_BARRIER",
                         {"socket", "pmi"},
                         "how an MPICH built with the device option synchronises at start-up"},
    [SETTING_BARRIER_TIMEOUT] = {"RRMPI_BARRIER_TIMEOUT",
                                 {0},
                                 "the seconds that it waits there: 120, or 0 for no limit"},
    [SETTING_IFACE] = {"RRMPI_IFACE", {0}, "the network interface between hosts"},
    [SETTING_RR] = {"RRMPI_RR", {0}, "the rr to use, which may be an rr.soft"},
    [SETTING_COUNTER] = {"RRMPI_COUNTER",
                         {"auto", "pmu", "none"},
                         "pmu requires the hardware branch counter, none selects counterless mode"},
    [SETTING_CHECKPOINT_MEMORY] =
        {"RRMPI_CHECKPOINT_MEMORY",
         {0},
         "the memory for replay's checkpoints, such as 8G: a quarter of what is available"},
    [SETTING_DIR] = {"RRMPI_DIR", {0}, "where recordings go when there is no -o"},
    [SETTING_LOG] = {"RRMPI_LOG", {"normal", "quiet", "debug"}, "how much rrmpi prints"},
};

static const char *get_trimmed_value(enum setting_id id, size_t *length)
{
    const char *value = getenv(settings[id].name);

    if (!value)
        value = "";
    while (isspace((unsigned char)*value))
        value++;
    *length = strlen(value);
    while (*length && isspace((unsigned char)value[*length - 1]))
        --*length;
    return value;
}

const char *setting_get_text(enum setting_id id, char buffer[PATH_MAX])
{
    size_t length;
    const char *value = get_trimmed_value(id, &length);

    snprintf(buffer, PATH_MAX, "%.*s", (int)length, value);
    return length ? buffer : NULL;
}

int setting_get_choice(enum setting_id id)
{
    size_t length;
    const char *value = get_trimmed_value(id, &length);

    if (!length)
        return 0;
    for (int i = 0; settings[id].choices[i]; i++)
        if (strlen(settings[id].choices[i]) == length &&
            strncasecmp(settings[id].choices[i], value, length) == 0)
            return i;
    return -1;
}

const char *setting_list_choices(enum setting_id id, unsigned mask, char *buffer, size_t size)
{
    size_t used = 0;

    *buffer = 0;
    for (int i = 0; settings[id].choices[i] && used < size; i++)
        if (mask >> i & 1)
            used += snprintf(buffer + used, size - used, "%s%s", used ? ", " : "",
                             settings[id].choices[i]);
    return buffer;
}

enum { MAX_NAME_SIZE = 32, MAX_EDIT_DISTANCE = 3 };

static size_t compute_edit_distance(const char *input, const char *name)
{
    size_t row[MAX_NAME_SIZE] = {0}, length = strlen(name);

    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (; *input; input++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (toupper((unsigned char)*input) != name[j - 1]);

            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

const char *setting_suggest_name(const char *name)
{
    const char *best = NULL;
    size_t min_distance = MAX_EDIT_DISTANCE + 1;

    for (int id = 0; id < SETTING_COUNT; id++) {
        size_t distance = compute_edit_distance(name, settings[id].name);

        if (strcmp(name, settings[id].name) == 0)
            return NULL;
        if (distance < min_distance) {
            min_distance = distance;
            best = settings[id].name;
        }
    }
    return best;
}

bool settings_check(bool warn, char *error, size_t size)
{
    for (char **entry = environ; warn && *entry; entry++) {
        char name[MAX_NAME_SIZE];

        if (strncasecmp(*entry, "RRMPI", strlen("RRMPI")) != 0)
            continue;
        snprintf(name, sizeof name, "%.*s", (int)strcspn(*entry, "="), *entry);
        if (setting_suggest_name(name))
            print_job_message("%s is not a setting. Did you mean %s?", name,
                              setting_suggest_name(name));
    }
    for (int id = 0; id < SETTING_COUNT; id++) {
        char choices[64];

        if (settings[id].choices[0] && setting_get_choice(id) < 0) {
            snprintf(error, size, "%s is '%s', but must be one of: %s.", settings[id].name,
                     getenv(settings[id].name),
                     setting_list_choices(id, ~0U, choices, sizeof choices));
            return false;
        }
    }
    return true;
}
