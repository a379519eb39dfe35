/* Checks a rank's trace, and runs rr replay on it. */
#include "replay/target.h"

#include <sys/mman.h>

#include "common/message.h"
#include "common/position_format.h"
#include "common/settings.h"
#include "replay/restore.h"
#include "rr/finalize.h"
#include "rr/payload_maps.h"
#include "support/subprocess.h"

/* The timeout is the minimum plus SLOWDOWN times the recording's longest heartbeat interval. */
enum { MIN_TIMEOUT_SECONDS = 10, SLOWDOWN = 5, MAX_REASON_LENGTH = 300 };

static bool select_mode(struct replay_target *target, GError **error)
{
    enum rr_mode recorded = target->rank->metadata.mode, available = target->rr.mode;

    if (!target->summary.has_ticks) {
        target->rr.mode = RR_COUNTERLESS;
    } else if (setting_get_choice(SETTING_COUNTER) == COUNTER_NONE) {
        return set_error(error, "it was recorded with a branch counter, and RRMPI_COUNTER is none");
    } else if (recorded == RR_SOFT) {
        target->rr.mode = RR_SOFT;
        if (available == RR_COUNTERLESS)
            return set_error(error, "rr.soft recorded it. Set RRMPI_RR to an rr.soft");
    } else if (available == RR_COUNTERLESS || (recorded != RR_UNKNOWN && available != RR_PMU)) {
        return set_error(error,
                         "it was recorded with a branch counter, and this machine offers none");
    }
    return true;
}

/* The cache directory that holds the restored bytes also becomes the view that maps them. */
static bool select_trace(struct replay_target *target, GError **error)
{
    const char *path = target->payloads.restored_path;

    if (!target->payloads.is_cached)
        return true;
    target->trace = g_path_get_dirname(path);
    return create_trace_view(target->rank->trace, target->trace, path, path, error);
}

bool replay_open_target(struct replay_target *target, struct rank *rank, const struct rr *rr,
                        GError **error)
{
    target->rank = rank;
    target->rr = *rr;
    target->trace = rank->trace;
    return verify_or_finalize_rank(rank, error) &&
           events_read_summary(rank->trace, &target->summary, error) &&
           select_mode(target, error) && payloads_open(&target->payloads, rank, error) &&
           select_trace(target, error);
}

bool replay_prepare(struct replay_target *target, struct rank *rank, const struct rr *rr,
                    GError **error)
{
    return replay_open_target(target, rank, rr, error) && supply_payloads(target, error);
}

double replay_get_progress(const struct replay_target *target)
{
    return MIN(0.99, (double)target->events_done / (double)target->summary.events);
}

static double get_timeout(const struct replay_target *target)
{
    double seconds =
        target->output ? target->summary.seconds : target->summary.max_heartbeat_interval;

    return MIN_TIMEOUT_SECONDS + SLOWDOWN * seconds * (1 + target->cpu_sharer_count);
}

static double adjust_deadline(double deadline, void *context)
{
    const struct replay_target *target = context;

    return target->is_cancelled ? 0 : MAX(deadline, target->last_activity + get_timeout(target));
}

static bool count_progress(const char *line, void *context)
{
    struct replay_target *target = context;

    if (target->output)
        return fputs(line, target->output) >= 0;
    if (!g_str_has_prefix(line, "[ReplayStatistics]"))
        return false;
    target->events_done += EVENTS_PER_HEARTBEAT;
    return true;
}

bool has_missed_only_final_kill(const struct replay_target *target, const char *output)
{
    g_autofree char *line =
        g_strdup_printf(POSITION_MISSED_FORMAT "\n", (unsigned long long)target->summary.kill_tag);

    return strstr(output, line) && !strstr(output, "[ERROR");
}

bool replay_run_to_end(struct replay_target *target, GError **error)
{
    g_autoptr(GStrvBuilder) builder = rr_build_argv(&target->rr, "replay");
    g_autofree char *statistics = g_strdup_printf("--stats=%d", EVENTS_PER_HEARTBEAT);

    if (!target->output)
        strv_add(builder, "-q", statistics);
    strv_add(builder, "-a", target->trace);
    g_auto(GStrv) argv = g_strv_builder_end(builder);
    g_auto(GStrv) environment = rr_build_environment(&target->rr, error);
    if (!environment)
        return false;
    double timeout = target->is_streamed ? G_MAXINT : get_timeout(target);
    struct subprocess rr = {argv,           environment,       timeout,
                            count_progress, .context = target, .adjust_deadline = adjust_deadline};
    bool succeeded = subprocess_run(&rr);
    g_autofree char *output = rr.output;

    g_autofree char *positions_path = g_build_filename(target->trace, POSITIONS_FILE, NULL);
    struct stat positions;

    if (rr.timed_out)
        return set_error(
            error,
            "its replay made no progress for %.0f s. That happens when a rank reads "
            "memory that another process wrote%s",
            timeout,
            target->rr.mode == RR_SOFT
                ? ", or when a signal lands in a loop that was built without rr.soft's plug-in"
            : stat(positions_path, &positions) == 0 && positions.st_size
                ? ", or when the position of a signal, thread switch or kill cannot be identified"
                : "");
    /* rr continues after some errors, such as a mapped file that has changed. */
    if (succeeded && !strstr(output, "[ERROR"))
        return true;
    if (has_missed_only_final_kill(target, output)) {
        print_message("rank %d is verified up to the killed thread's previous event, because the "
                      "position of the kill cannot be identified.",
                      target->rank->number);
        return true;
    }
    /* rr's report starts with a location in its source, and has the reason after "-> ". */
    const char *arrow = strstr(output, "-> ");
    const char *reason = arrow ? arrow + strlen("-> ") : output + strspn(output, "\n");
    return set_error(error, "its replay diverged: %.*s",
                     (int)MIN(strcspn(reason, "\n"), MAX_REASON_LENGTH), reason);
}

uint64_t estimate_replay_memory(const struct rank *rank)
{
    enum { REPLAY_OVERHEAD = 64 << 20 }; /* the memory of one rr and its emulated files */

    return REPLAY_OVERHEAD + rank->metadata.max_resident_size;
}

static bool add_code_file(const struct map *map, void *files, G_GNUC_UNUSED GError **error)
{
    if (map->backing && capnp_get(map->fields, MAP_PROTECTION) & PROT_EXEC)
        g_hash_table_insert(files, g_strdup(map->original), g_strdup(map->path));
    return true;
}

GHashTable *list_code_files(const struct rank *rank)
{
    GHashTable *files = new_string_map();

    maps_read(rank->trace, add_code_file, files, NULL);
    return files;
}
