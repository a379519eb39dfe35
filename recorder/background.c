/* Decides what happens to the tracees that remain when the rank's first process has exited. */
#include "recorder/background.h"

#include <sys/wait.h>
#include <unistd.h>

#include "common/mappings.h"
#include "recorder/signal_relay.h"

/* A script may exit before the program that it started in the background reaches MPI_Init. */
static const double MPI_INIT_TIMEOUT = 5;

static bool is_tracee(pid_t pid, void *rr)
{
    return get_tracer_pid(pid) == *(pid_t *)rr;
}

static bool kill_session_member(pid_t pid, G_GNUC_UNUSED void *context)
{
    if (pid != getpid() && getsid(pid) == getpid())
        kill(pid, SIGKILL);
    return false;
}

/* Returns NULL until the process that rr started has exited. */
static struct durable_state *get_final_state(struct background *background, const struct rank *rank)
{
    if (!background->file.state && rank->metadata.is_durable > 0)
        background->file = durable_file_open(rank->trace, true);
    return background->file.state && background->file.state->is_reaped ? background->file.state
                                                                       : NULL;
}

int background_get_status(struct background *background, const struct rank *rank, int rr_status)
{
    const struct durable_state *state = get_final_state(background, rank);

    /* A tracee may outlive a killed rr, and a launcher would wait for its descriptors to close. */
    if (rr_status == SIGKILL)
        find_process(kill_session_member, NULL);
    return state ? state->status : rr_status;
}

bool background_poll(struct background *background, const struct rank *rank)
{
    struct durable_state *state = get_final_state(background, rank);
    pid_t mpi_pid = rank->metadata.pid;

    if (!state || state->is_detached)
        return state;
    if (!background->exit_time)
        background->exit_time = get_monotonic_seconds();
    /* A launcher would kill the rank's process group, but cannot reach this session. */
    if (WIFSIGNALED(state->status) || rank->metadata.stopped_by)
        signal_tracees(background->rr, SIGKILL);
    else if (mpi_pid ? !is_tracee(mpi_pid, &background->rr)
                     : get_monotonic_seconds() > background->exit_time + MPI_INIT_TIMEOUT)
        state->is_detach_requested |= find_process(is_tracee, &background->rr) != 0;
    return false;
}
