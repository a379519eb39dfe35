/* Reads the rank, the size and the placement from each launcher's variables. */
#include "common/launcher.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/settings.h"

/*
 * A launcher inherits the variables of the one that started it, so the inner ones come first: an
 * mpiexec, then Flux, then Slurm. Flux and Slurm also set PALS's variables, for Cray MPICH.
 */
static const struct {
    const char *marker, *rank, *size, *local_size, *host_count, *job_id;
} launchers[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
     .local_size = "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"MPI_LOCALNRANKS", "PMI_RANK", "PMI_SIZE", .local_size = "MPI_LOCALNRANKS"},
    {"MPI_LOCALNRANKS", .rank = "PMI_ID"}, /* Hydra's -pmi-port */
    {"FLUX_JOB_ID", "FLUX_TASK_RANK", "FLUX_JOB_SIZE", NULL, "FLUX_JOB_NNODES", "FLUX_JOB_ID"},
    {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS",
     .host_count = "SLURM_STEP_NUM_NODES"},
    {"PALS_APID", "PALS_RANKID", "PMI_SIZE", "PALS_LOCAL_SIZE", NULL, "PALS_APID"},
    {"PMI_RANK", "PMI_RANK", .size = "PMI_SIZE"},
    {"PMIX_RANK", .rank = "PMIX_RANK"},
};

static int getenv_int(const char *variable, int fallback)
{
    const char *text = variable ? getenv(variable) : NULL;
    char *end;

    if (!text)
        return fallback;
    long value = strtol(text, &end, 10);
    return end == text || *end || value < 0 || value > INT_MAX ? fallback : (int)value;
}

struct launch_info launcher_get_info(void)
{
    for (size_t i = 0; i < sizeof launchers / sizeof *launchers; i++) {
        struct launch_info launch = {
            .launched = true,
            .rank = getenv_int(launchers[i].rank, -1),
            .size = getenv_int(launchers[i].size, 0),
            .job_id = launchers[i].job_id ? getenv(launchers[i].job_id) : NULL,
        };

        if (!getenv(launchers[i].marker) || launch.rank < 0)
            continue;
        launch.is_single_host = getenv_int(launchers[i].local_size, -1) == launch.size ||
                                getenv_int(launchers[i].host_count, 0) == 1;
        return launch;
    }
    return (struct launch_info){.size = 1, .is_single_host = true};
}

int launcher_get_pmi_fd(void)
{
    return getenv_int("PMI_FD", -1);
}

bool is_reporting_rank(void)
{
    return launcher_get_info().rank == getenv_int(ENV_REPORTING_RANK, 0);
}

bool is_under_rr(void)
{
    enum { RRCALL_CHECK_PRESENCE = 1008 };
    int saved_errno = errno;
    /* Test the variable first: outside rr, a seccomp filter might reject the system call. */
    bool is_present =
        getenv("RUNNING_UNDER_RR") && syscall(RRCALL_CHECK_PRESENCE, 0L, 0L, 0L, 0L, 0L, 0L) == 0;

    errno = saved_errno;
    return is_present;
}
