/* rrmpi info: what a recording holds. */
#include "cli/cli.h"
#include "recording/payloads.h"
#include "rr/recovery.h"
#include "support/files.h"

/* Loads each rank, and stores a load error as its failure. Returns the values common to the job. */
static struct rank_metadata load_ranks(struct recording *recording)
{
    struct rank_metadata common = {0};

    for (struct rank *rank = recording->ranks + recording->rank_count; rank-- > recording->ranks;) {
        g_autoptr(GError) error = NULL;

        if (!rank_load(rank, &error))
            rank->metadata.failure = g_strdup(error->message);
        recover_metadata(rank);
        common.mpi = rank->metadata.mpi ? rank->metadata.mpi : common.mpi;
        common.fabric = rank->metadata.fabric ? rank->metadata.fabric : common.fabric;
        common.mode = rank->metadata.mode ? rank->metadata.mode : common.mode;
    }
    return common;
}

static char *describe_exit(const struct rank *rank)
{
    return rank->metadata_path && !rank->has_metadata ? g_strdup("missing")
                                                      : rank_describe_exit(rank);
}

static json_t *rank_to_json(struct rank *rank)
{
    g_autofree char *exit_text = describe_exit(rank);

    g_clear_pointer(&rank->metadata.digests, g_hash_table_unref);
    rank->metadata.rank = rank->number;
    json_t *object = rank_metadata_to_json(&rank->metadata);

    json_object_update_new(object,
                           json_pack("{so ss sI}", "trace", json_from_bytes(rank->trace), "ending",
                                     exit_text, "bytes", (json_int_t)get_tree_size(rank->trace)));
    json_object_set_new(object, "omitted_bytes",
                        json_integer((json_int_t)trace_count_omitted_bytes(rank->trace)));
    return object;
}

static void print_info_json(struct recording *recording, const struct rank_metadata *common)
{
    json_t *info = recording->has_job ? job_metadata_to_json(&recording->job) : json_object();
    json_t *ranks = json_array();

    for (size_t i = 0; i < recording->rank_count; i++)
        json_array_append_new(ranks, rank_to_json(&recording->ranks[i]));
    json_object_update_new(info, json_pack("{so ss? ss? ss? so}", "directory",
                                           json_from_bytes(recording->directory), "mpi",
                                           common->mpi, "fabric", common->fabric, "mode",
                                           rr_mode_names[common->mode], "ranks", ranks));
    print_json(info);
}

static const char *replace_null(const char *text)
{
    return text ? text : "-";
}

static void print_table(const struct recording *recording, const struct rank_metadata *common)
{
    const struct rank *end = recording->ranks + recording->rank_count;
    g_autofree char *command = g_strjoinv(" ", recording->job.command);
    uint64_t omitted_size = 0;

    printf("recording  %s\ncommand    %s\nMPI        %s, fabric %s\nrr mode    %s\n",
           recording->directory, command, replace_null(common->mpi), replace_null(common->fabric),
           replace_null(rr_mode_names[common->mode]));
    for (const struct rank *rank = recording->ranks; rank < end; rank++)
        omitted_size += trace_count_omitted_bytes(rank->trace);
    if (omitted_size)
        printf("omitted    %.1f MB of payloads, which replay regenerates\n",
               (double)omitted_size / 1e6);
    if (recording->job.timed_out > 0)
        printf("stopped    %s\n", recording->job.hung > 0 ? "as hung" : "by --timeout");
    printf("\n%5s  %-16s %10s  %s\n", "rank", "host", "size", "ending");
    for (const struct rank *rank = recording->ranks; rank < end; rank++) {
        g_autofree char *exit_text = describe_exit(rank);

        printf("%5d  %-16s %7.1f MB  %s%s\n", rank->number, replace_null(rank->metadata.host),
               (double)get_tree_size(rank->trace) / 1e6, exit_text,
               rank->metadata.spawned_as >= 0 ? " (spawned)" : "");
    }
    for (const struct rank *rank = recording->ranks; rank < end; rank++) {
        g_autofree char *replay_end = describe_replay_end(rank);

        if (replay_end)
            printf("\nrank %d: %s\n", rank->number, replay_end);
        if (rank->metadata.failure)
            printf("\nrank %d: %s\n", rank->number, rank->metadata.failure);
        for (GStrv report = rank->metadata.unsafe_reports; *report; report++)
            printf("\nunsafe: %s\n", *report);
    }
}

int run_info_command(int argc, char **argv)
{
    bool json = false;
    struct command_line line = parse_command_line(argc, argv, TAKES_DIRECTORY,
                                                  (struct option_spec[]){OPTION_JSON(json), {0}});
    struct recording *recording = open_recording_or_die(line.directory, NULL);
    struct rank_metadata common = load_ranks(recording);

    if (json)
        print_info_json(recording, &common);
    else
        print_table(recording, &common);
    return EXIT_SUCCESS;
}
