/* Reads the device option's settings, and sets the environment of UCX, libfabric and PMIx. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "noshm_settings.h"

#include "noshm_error.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *skip_spaces(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

/* A variable that is blank counts as unset. */
static const char *get_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *skip_spaces(value) ? value : NULL;
}

/* Returns the index of `text` in NULL-terminated `keywords`, or -1. Ignores case and padding. */
static int find_keyword(const char *text, const char *const *keywords)
{
    text = skip_spaces(text);
    for (int i = 0; keywords[i]; i++) {
        size_t length = strlen(keywords[i]);
        if (strncasecmp(text, keywords[i], length) == 0 && !*skip_spaces(text + length))
            return i;
    }
    return -1;
}

static const char *read_enabled(bool *enabled)
{
    static const char *const off_on[] = {"0", "1", "no", "yes", "false", "true", "off", "on", NULL};
    const char *text = get_variable("RRMPI_NO_SHM");
    if (!text)
        return NULL;
    int index = find_keyword(text, off_on);
    if (index < 0)
        return noshm_errorf("RRMPI_NO_SHM is \"%s\", but must be 0 or 1", text);
    *enabled = index % 2;
    return NULL;
}

static const char *read_barrier(enum noshm_barrier *barrier, const char *cvar)
{
    static const char *const names[] = {
        [NOSHM_BARRIER_SOCKET] = "socket", [NOSHM_BARRIER_PMI] = "pmi", NULL};
    const char *text = get_variable("RRMPI_BARRIER");
    int index = find_keyword(text ? text : cvar, names);
    if (index < 0)
        return noshm_errorf("%sRRMPI_BARRIER is \"%s\", but must be pmi or socket",
                            text ? "" : "MPIR_CVAR_", text ? text : cvar);
    *barrier = (enum noshm_barrier)index;
    return NULL;
}

static const char *read_timeout(int *timeout)
{
    const char *text = get_variable("RRMPI_BARRIER_TIMEOUT");
    if (!text)
        return *timeout < 0 ? "MPIR_CVAR_RRMPI_BARRIER_TIMEOUT must not be negative" : NULL;
    char *end;
    long seconds = strtol(text, &end, 10);
    if (*skip_spaces(end) || seconds < 0 || seconds > INT_MAX)
        return noshm_errorf("RRMPI_BARRIER_TIMEOUT is \"%s\", but must be a whole number of "
                            "seconds, or 0 for no limit",
                            text);
    *timeout = (int)seconds;
    return NULL;
}

const char *noshm_settings_read(struct noshm_settings *settings, bool enabled, const char *barrier,
                                int timeout)
{
    *settings = (struct noshm_settings){.enabled = enabled, .timeout = timeout};
    const char *error = read_enabled(&settings->enabled);
    /* While the option is disabled, other invalid settings must not fail a program. */
    if (error || !settings->enabled)
        return error;
    error = read_barrier(&settings->barrier, barrier);
    return error ? error : read_timeout(&settings->timeout);
}

const char *noshm_restrict_transports(void)
{
    /* These providers transfer all data through sockets, so FI_PROVIDER may select any of them. */
    static const char *const safe_providers[] = {"tcp", "tcp;ofi_rxm", "net", "sockets", NULL};
    const char *provider = get_variable("FI_PROVIDER");
    int provider_index = provider ? find_keyword(provider, safe_providers) : -1;

    /* rr runs one thread at a time. UCX's default lock spins, so a waiting thread wastes its whole
     * time slice, which never ends in counterless mode because rr cannot preempt it. */
    if (setenv("UCX_USE_MT_MUTEX", "y", 1) != 0 ||
        setenv("FI_PROVIDER", safe_providers[provider_index < 0 ? 0 : provider_index], 1) != 0 ||
        setenv("UCX_TLS", "tcp,self", 1) != 0 || setenv("PMIX_MCA_gds", "hash", 1) != 0)
        return noshm_errorf("cannot set the network libraries' variables: %s", strerror(errno));
    return NULL;
}
