/* The RRMPI_* environment variables: one table for parsing, checking and --help. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

enum setting_id {
    SETTING_NO_SHM,
    SETTING_FABRIC,
    SETTING_LOCAL,
    SETTING_PAYLOADS,
    SETTING_BARRIER,
    SETTING_BARRIER_TIMEOUT,
    SETTING_IFACE,
    SETTING_RR,
    SETTING_COUNTER,
    SETTING_CHECKPOINT_MEMORY,
    SETTING_DIR,
    SETTING_LOG,
    SETTING_COUNT
};

/* Indices into each setting's `choices`. Index 0 is the default. */
enum { NO_SHM_AUTO, NO_SHM_OFF, NO_SHM_ON };
enum fabric { FABRIC_AUTO, FABRIC_OFI, FABRIC_UCX, FABRIC_TCP, FABRIC_COUNT };
enum { LOCAL_RING, LOCAL_SOCKET };
enum { COUNTER_AUTO, COUNTER_PMU, COUNTER_NONE };
enum { PAYLOADS_AUTO, PAYLOADS_ALL, PAYLOADS_REMOTE, PAYLOADS_NONE };
enum { LOG_NORMAL, LOG_QUIET, LOG_DEBUG };

struct setting {
    const char *name;
    const char *choices[5]; /* empty for a free-text setting */
    const char *help;
};

extern const struct setting settings[SETTING_COUNT];

/* Internal variables that `rrmpi record` passes to the shim. */
#define ENV_SUPERVISOR "_RRMPI_SUPERVISOR"  /* the name of the supervisor's socket */
#define ENV_COMMAND "_RRMPI_COMMAND"        /* the path of rrmpi itself */
#define ENV_JOB "_RRMPI_JOB"                /* the recording's directory */
#define ENV_TRACE "_RRMPI_TRACE"            /* this rank's directory in it */
#define ENV_CHAOS "_RRMPI_CHAOS"            /* the seed of --chaos */
#define ENV_REPORTING_RANK "_RRMPI_SPEAKER" /* the rank that prints job-wide messages */

/* The native sizes of the affinity mask and of the set of online CPUs. */
#define ENV_ALLOWED_CPUS "_RRMPI_ALLOWED_CPUS"
#define ENV_ONLINE_CPUS "_RRMPI_ONLINE_CPUS"

/* For tests: the bytes of a rank's budget under `--payloads auto`, and of a streaming window. */
#define ENV_PAYLOAD_BUDGET "_RRMPI_PAYLOAD_BUDGET"

/* Copies the value, trimmed of whitespace, into `buffer`. Returns NULL if unset or blank. */
const char *setting_get_text(enum setting_id id, char buffer[PATH_MAX]);

/* Returns the value's index in `choices`, ignoring case, or -1 if it is invalid. */
int setting_get_choice(enum setting_id id);

/* Writes the choices whose bit is set in `mask` into `buffer`, as "a, b, c". */
const char *setting_list_choices(enum setting_id id, unsigned mask, char *buffer, size_t size);

/* Returns the setting of which `name` is probably a misspelling, or NULL. */
const char *setting_suggest_name(const char *name);

/* Reports misspelled names if `warn`. Returns false and sets `error` for an invalid value. */
bool settings_check(bool warn, char *error, size_t size);
