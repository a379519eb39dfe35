/* rrmpi restore: regenerates the omitted payloads of ranks, so that each replays alone. */
#include "cli/distribute.h"

/* The restored files of a read-only recording are in the cache, and so is the trace that maps them.
 */
static void print_cached_traces(struct recording *recording, GError *const *errors)
{
    for (size_t i = 0; i < recording->rank_count; i++) {
        struct rank *rank = &recording->ranks[i];
        g_autofree char *directory = NULL;

        if (!errors[i] && rank_load(rank, NULL) && (directory = find_cached_trace(rank)))
            print_message("the recording is read-only, so rr finds rank %d in %s.", rank->number,
                          directory);
    }
}

int run_restore_command(int argc, char **argv)
{
    struct rank_request request =
        parse_rank_request(argc, argv, "restore only these ranks, as in 0,5-7");
    GError **errors = apply_to_ranks(&request, restore_ranks);

    print_cached_traces(request.recording, errors);
    return print_rank_results(&request, errors, "have all their payloads");
}
