/* Rewrites spawn commands to run under `rrmpi record`, with this job's output directory. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "shim/pmpi/pmpi.h"
#include "shim/policy.h"

/* Returns rrmpi's argv for recording `command`. The launcher may not propagate the environment. */
static const char **build_record_argv(const char *command, char **arguments)
{
    const char *payloads =
        settings[SETTING_PAYLOADS].choices[MAX(setting_get_choice(SETTING_PAYLOADS), 0)];
    const char *prefix[] = {
        "record",  "--spawned",     "--payloads", payloads,
        "--iface", policy.iface,    "--fabric",   settings[SETTING_FABRIC].choices[policy.fabric],
        "-o",      getenv(ENV_JOB), "--",         command};
    size_t count = 0, prefix_count = sizeof prefix / sizeof *prefix;

    while (arguments && arguments[count])
        count++;
    const char **argv = calloc(prefix_count + count + 1, sizeof *argv);
    if (!argv)
        shim_fail("out of memory in MPI_Comm_spawn.");
    memcpy(argv, prefix, sizeof prefix);
    for (size_t i = 0; i < count; i++)
        argv[prefix_count + i] = arguments[i];
    return argv;
}

/* The command arguments are significant only at `root`. */
static bool should_rewrite_commands(mpi_word root, mpi_word comm)
{
    int rank = -1;

    NEXT(PMPI_Comm_rank)(comm, &rank);
    return rank == (int)root && getenv(ENV_COMMAND) && getenv(ENV_JOB);
}

int pmpi_spawn(struct pmpi_call *call)
{
    mpi_word *a = call->arguments;

    if (!should_rewrite_commands(a[4], a[5]))
        return pmpi_forward(call);
    const char **arguments = build_record_argv((char *)a[0], (char **)a[1]);
    a[0] = (mpi_word)getenv(ENV_COMMAND);
    a[1] = (mpi_word)arguments;
    int result = pmpi_forward(call);
    free(arguments);
    return result;
}

int pmpi_spawn_multiple(struct pmpi_call *call)
{
    mpi_word *a = call->arguments;
    int count = (int)a[0];

    if (count < 1 || !should_rewrite_commands(a[5], a[6]))
        return pmpi_forward(call);
    char **commands = (char **)a[1], ***arguments = (char ***)a[2];
    const char *new_commands[count], **new_arguments[count];

    for (int i = 0; i < count; i++) {
        new_commands[i] = getenv(ENV_COMMAND);
        new_arguments[i] = build_record_argv(commands[i], arguments ? arguments[i] : NULL);
    }
    a[1] = (mpi_word)new_commands;
    a[2] = (mpi_word)new_arguments;
    int result = pmpi_forward(call);
    for (int i = 0; i < count; i++)
        free(new_arguments[i]);
    return result;
}
