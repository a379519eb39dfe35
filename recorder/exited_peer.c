/* The first rank to exit early creates a symlink to its metadata file, which the others poll. */
#include "recorder/exited_peer.h"

#include <unistd.h>

#include "common/launcher.h"

/* A program that survives the loss of a rank may still be finishing the call. */
static const double GRACE_SECONDS = 3;

/* Each check is a metadata operation on the recording's file system. */
static const double CHECK_INTERVAL_SECONDS = 2;

/* Other launchers end such a job themselves, and a spawned rank has its own MPI_COMM_WORLD. */
static char *get_link_path(const struct rank_reservation *reservation)
{
    if (launcher_get_pmi_fd() < 0 || reservation->rank.metadata.spawned_as >= 0)
        return NULL;
    return g_strdup_printf("%s/" EARLY_EXIT_LINK, reservation->directory);
}

void publish_early_exit(const struct rank_reservation *reservation)
{
    g_autofree char *path = get_link_path(reservation),
                    *target = get_rank_path(NULL, reservation->rank.number, RANK_METADATA);
    struct journal_progress progress;

    if (path &&
        !(journal_progress_read(reservation->rank.trace, &progress) &&
          progress.kind == KIND_FINALIZE) &&
        symlink(target, path) != 0)
        print_debug_message("cannot make %s: %m", path);
}

static void read_early_exit(const struct rank_reservation *reservation, struct peer_check *check)
{
    g_autofree char *path = get_link_path(reservation),
                    *target = path ? g_file_read_link(path, NULL) : NULL;

    check->has_exited = target;
    check->exited_rank = target ? parse_rank_path(target, RANK_METADATA) : -1;
    check->next_time = get_monotonic_seconds() + (target ? GRACE_SECONDS : CHECK_INTERVAL_SECONDS);
}

char *check_exited_peer(const struct rank_reservation *reservation, const struct sampler *sampler,
                        struct peer_check *check)
{
    struct journal_progress progress;

    if (!sampler_read_progress(sampler, &progress) || !progress.open_call_count ||
        (progress.kind != KIND_INIT && progress.kind != KIND_FINALIZE)) {
        check->has_exited = false;
        return NULL;
    }
    if (get_monotonic_seconds() < check->next_time)
        return NULL;
    if (!check->has_exited) {
        read_early_exit(reservation, check);
        return NULL;
    }
    return g_strdup_printf("stopped rank %d, which waited in %s for rank %d, which has ended.",
                           reservation->rank.number,
                           progress.kind == KIND_INIT ? "MPI_Init" : "MPI_Finalize",
                           check->exited_rank);
}
