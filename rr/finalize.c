/* Resolves the files that a trace's replay maps, and computes and verifies its digests. */
#include "rr/finalize.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

#include "common/log_format.h"
#include "recording/rank_lock.h"
#include "rr/disk_space.h"
#include "rr/events.h"
#include "rr/header.h"
#include "rr/mapped_files.h"
#include "rr/payload_maps.h"
#include "rr/recovery.h"
#include "support/digest.h"

/* In a trace. It serialises the commands that finalize it. */
#define FINALIZE_LOCK_FILE ".finalizing"

struct trace_walk {
    const char *trace;
    GHashTable *digests, *known_digests;
    bool stores_digests; /* if false, they are compared */
    GHashTable *files;   /* from each backing file's name to its new name, or to its digest */
    uint64_t layout_hash;
};

static bool resolve_backing_file(const struct map *map, void *context, GError **error)
{
    struct trace_walk *walk = context;
    const char *name = basename(map->original);

    if (!g_str_has_prefix(name, LOG_PREFIX) || !(capnp_get(map->fields, MAP_FLAGS) & MAP_PRIVATE))
        return mapped_files_preserve(walk->trace, map, walk->files, error);

    /*
     * The shim maps each log while it is empty, and rr stores that snapshot or a clone of it.
     * Replay needs the bytes that were written later, so the log itself becomes the backing file.
     */
    g_autofree char *path = g_strdup_printf("%s/%s", walk->trace, name);
    struct stat log;

    if (stat(path, &log) != 0)
        return set_error(error, "cannot read %s: %m", path);
    capnp_set(map->fields, MAP_FILE_SIZE, log.st_size);
    return map_set_backing_file(map, name, error);
}

static bool check_digest(struct trace_walk *walk, const char *key, const char *digest,
                         const char *path, GError **error)
{
    if (!digest)
        return set_error(error, "cannot read %s: %m", path);
    if (walk->stores_digests)
        g_hash_table_insert(walk->digests, g_strdup(key), g_strdup(digest));
    return g_strcmp0(g_hash_table_lookup(walk->digests, key), digest) == 0 ||
           set_error(error, "%s has changed since it was recorded", path);
}

/*
 * Packing renames mapped files, merges equal ones and rewrites the list. So a file's key is the
 * number of its first mapping, and the list's digest covers only the fields that packing preserves.
 */
static bool check_mapping(const struct map *map, void *context, GError **error)
{
    struct trace_walk *walk = context;
    g_autofree char *key = g_strdup_printf("map %d", map->number);
    uint64_t fields[] = {walk->layout_hash,
                         capnp_get(map->fields, MAP_EVENT),
                         capnp_get(map->fields, MAP_START),
                         capnp_get(map->fields, MAP_END),
                         capnp_get(map->fields, MAP_PROTECTION),
                         capnp_get(map->fields, MAP_FLAGS),
                         capnp_get(map->fields, MAP_OFFSET),
                         capnp_get(map->fields, MAP_SOURCE)};

    walk->layout_hash = XXH3_64bits(fields, sizeof fields);
    if (!map->backing || map_is_for_trampolines(map))
        return true;
    char *digest = g_hash_table_lookup(walk->files, map->backing);
    if (digest && !g_hash_table_contains(walk->digests, key))
        return true;
    if (!digest) {
        if (walk->known_digests)
            digest = g_strdup(g_hash_table_lookup(walk->known_digests, map->backing));
        if (!digest && !(digest = compute_file_digest(map->path)))
            return set_error(error, "cannot read %s, which %s/" RR_MMAPS_FILE " names: %m",
                             map->path, walk->trace);
        g_hash_table_insert(walk->files, g_strdup(map->backing), digest);
    }
    return check_digest(walk, key, digest, map->path, error);
}

static bool check_trace(struct trace_walk walk, GError **error)
{
    static const char *const names[] = {RR_VERSION_FILE, RR_EVENTS_FILE, RR_DATA_FILE,
                                        RR_TASKS_FILE};
    g_autoptr(GHashTable) files = new_string_map();

    walk.files = files;
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = g_strdup_printf("%s/%s", walk.trace, names[i]),
                        *digest = compute_file_digest(path);

        if (!check_digest(&walk, names[i], digest, path, error))
            return false;
    }
    if (!maps_read(walk.trace, check_mapping, &walk, error))
        return false;
    g_autofree char *mmaps_path = g_strdup_printf("%s/" RR_MMAPS_FILE, walk.trace),
                    *layout_digest = g_strdup_printf("%016lx", walk.layout_hash);
    return check_digest(&walk, RR_MMAPS_FILE, layout_digest, mmaps_path, error);
}

/* `new_name` is that of a copy if it differs. The list of mappings no longer has `old_name`. */
static void remove_replaced_link(void *old_name, void *new_name, void *trace)
{
    g_autofree char *path = g_build_filename(trace, old_name, NULL);

    if (!strchr(old_name, '/') && strcmp(old_name, new_name) != 0)
        unlink(path);
}

bool finalize_trace(struct rank *rank, GHashTable *known_digests, GError **error)
{
    g_autoptr(GHashTable) digests = new_string_map(), new_names = new_string_map();
    g_autofree char *mmaps_path = g_strdup_printf("%s/" RR_MMAPS_FILE, rank->trace),
                    *times_path = g_strdup_printf("%s/" TIMES_FILE, rank->trace);
    struct trace_walk walk = {rank->trace, digests, known_digests, true, .files = new_names};
    g_autofree char *events_path = g_strdup_printf("%s/" RR_EVENTS_FILE, rank->trace);
    bool is_repaired =
        recover_trace(rank->trace, error) && stream_resume_replacement(events_path, error) &&
        stream_resume_replacement(mmaps_path, error) && events_repair(rank->trace, NULL, error);

    /* A rank that was already being killed did not cause its job's failure. */
    if (trace_has_rr_failure(rank->trace) && !rank->metadata.failure &&
        rank->metadata.signal != SIGKILL)
        rank->metadata.failure = g_strdup("rr failed. What it had recorded replays.");

    chmod(rank->trace, 0700);
    if (!is_repaired || !finalize_payload_maps(rank, error) ||
        !maps_rewrite(rank->trace, mmaps_path, resolve_backing_file, &walk, error) ||
        !check_trace(walk, error))
        return false;
    g_hash_table_foreach(new_names, remove_replaced_link, rank->trace);
    /* Replay does not read TIMES_FILE. The analysis does, and verifies it. */
    char *times_digest = compute_file_digest(times_path);
    if (times_digest)
        g_hash_table_insert(digests, g_strdup(TIMES_FILE), times_digest);
    rank->metadata.digests = g_steal_pointer(&digests);
    return true;
}

bool save_finalized_rank(struct rank *rank, GError **error)
{
    if (!rank_metadata_save(&rank->metadata, rank->metadata_path, error))
        return false;
    if (rank->metadata.digests)
        durable_file_remove(rank->trace);
    return true;
}

static bool verify_rank(struct rank *rank, GError **error)
{
    return check_trace((struct trace_walk){rank->trace, .digests = rank->metadata.digests}, error);
}

/* The supervisor was killed, or had no disk space to finalize the trace. */
static bool resume_finalization(struct rank *rank, GError **error)
{
    g_autofree char *lock_path = g_build_filename(rank->trace, FINALIZE_LOCK_FILE, NULL);
    struct rank_lock *lock = rank_lock_acquire(lock_path);

    if (!lock && errno == ENOENT)
        return set_error(error, NOT_STARTED_MESSAGE);
    if (!lock)
        return set_error(error,
                         "it was interrupted, and completing it must write in %s: %m. "
                         "Copy the recording to a writable directory",
                         rank->trace);
    bool success = rank_load(rank, error);

    recover_metadata(rank);
    trace_remove_reserve(rank->trace);
    if (success && rank->metadata.digests)
        success = verify_rank(rank, error);
    else if (success)
        success = finalize_trace(rank, NULL, error) && save_finalized_rank(rank, error);
    rank_lock_release(lock);
    return success;
}

bool verify_or_finalize_rank(struct rank *rank, GError **error)
{
    if (!rank_wait_and_load(rank, error))
        return false;
    if (!rank->has_metadata)
        return true; /* a trace from plain `rr record` has no digests */
    return rank->metadata.digests ? verify_rank(rank, error) : resume_finalization(rank, error);
}
