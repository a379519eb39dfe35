/* rrmpi verify: replays the ranks, and reports on each. */
#include "analysis/analysis.h"
#include "cli/distribute.h"
#include "replay/cache_eviction.h"

/* Replay does not read the journals, so their checksums are verified separately. */
static void verify_journals(struct recording *recording, GError **errors)
{
    const struct analysis *analysis = analysis_open(recording, NULL);

    for (size_t i = 0; analysis && i < recording->rank_count; i++) {
        const char *message = analysis_get_journal_error(analysis, recording->ranks[i].number);

        if (message && !errors[i])
            set_error(&errors[i], "it replays, but its MPI calls are unknown: %s", message);
    }
}

int run_verify_command(int argc, char **argv)
{
    struct rank_request request =
        parse_rank_request(argc, argv, "verify only these ranks, as in 0,5-7");

    if (!request.launcher)
        cache_eviction_start(request.recording);
    GError **errors = apply_to_ranks(&request, verify_ranks);

    verify_journals(request.recording, errors);
    return print_rank_results(&request, errors, "replay as recorded");
}
