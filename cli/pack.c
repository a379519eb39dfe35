/* rrmpi pack: selects all that a recording needs on another machine, and archives it. */
#include <fcntl.h>
#include <unistd.h>

#include "analysis/source_files.h"
#include "cli/cli.h"
#include "cli/format/progress_bar.h"
#include "cli/pack_secrets.h"
#include "recording/archive.h"
#include "recording/protection.h"
#include "replay/verification.h"
#include "rr/finalize.h"
#include "rr/mapped_files.h"
#include "support/files.h"

/* The hash tables map strings to strings. */
struct manifest {
    struct recording *recording;
    GHashTable *files;    /* the path of each entry of the archive */
    GHashTable *programs; /* the path of each mapped file, by its original path */
    const char *trace;    /* the current rank's directory in the archive */
    GHashTable *external; /* the new name of each of its files that is outside its trace */
};

/* Beside the output. It holds the incomplete archive, and the files that packing modifies. */
static char *staging_directory;

static void remove_staging_directory(void)
{
    remove_tree(staging_directory);
}

/* Adds the file at `path` as the entry `directory`/`name`. */
static void add_file(struct manifest *manifest, const char *directory, const char *name,
                     const char *path)
{
    g_hash_table_insert(manifest->files, g_build_filename(directory, name, NULL), g_strdup(path));
}

static void add_trace_files(struct manifest *manifest, const char *trace)
{
    g_autoptr(GPtrArray) paths = list_directory(trace, "*");
    struct stat file;

    for (size_t i = 0; i < paths->len; i++)
        if (lstat(paths->pdata[i], &file) == 0 && S_ISREG(file.st_mode))
            add_file(manifest, manifest->trace, basename(paths->pdata[i]), paths->pdata[i]);
}

static bool add_mapped_file(const struct map *map, void *context, GError **error)
{
    struct manifest *manifest = context;
    struct stat file;

    if (!map->backing)
        return true;
    if (map_refers_to_original(map) && (stat(map->path, &file) || !map_matches_file(map, &file)))
        return set_error(error, "%s has changed since it was recorded", map->original);
    g_hash_table_insert(manifest->programs, g_strdup(map->original), g_strdup(map->path));
    if (*map->backing != '/')
        return map_set_backing_file(map, map->backing, error);
    char *name = g_hash_table_lookup(manifest->external, map->path);

    if (!name) {
        g_hash_table_insert(manifest->external, g_strdup(map->path), name = format_copy_name(map));
        add_file(manifest, manifest->trace, name, map->path);
    }
    return map_set_backing_file(map, name, error);
}

static bool needs_unpacked_sender(const struct recording *recording, struct rank *rank)
{
    struct payloads payloads = {0};
    bool is_open = verify_or_finalize_rank(rank, NULL) && payloads_open(&payloads, rank, NULL);
    bool is_needed = false;

    for (guint i = 0; is_open && i < payloads.missing->len && !is_needed; i++)
        is_needed = !recording_find_rank(
            recording, (int)g_array_index(payloads.missing, struct stream_range, i).id.sender,
            NULL);
    payloads_clear(&payloads);
    return is_needed;
}

/* Restores the ranks whose senders `--ranks` leaves out. Returns whether all of them succeeded. */
static bool restore_selected_ranks(struct recording *recording)
{
    g_autoptr(GPtrArray) ranks = g_ptr_array_new();
    bool is_complete = true;

    for (struct rank *rank = recording->ranks; rank < recording->ranks + recording->rank_count;
         rank++)
        if (trace_has_trampolines(rank->trace) && needs_unpacked_sender(recording, rank))
            g_ptr_array_add(ranks, rank);
    if (!ranks->len)
        return true;
    g_autofree GError **errors = g_new0(GError *, ranks->len);
    struct rr rr = find_rr_or_die();

    restore_ranks((struct rank **)ranks->pdata, ranks->len, &rr, show_progress_bar, errors);
    for (guint i = 0; i < ranks->len; i++) {
        if (errors[i])
            print_message("rank %d will replay only in part: %s.",
                          ((struct rank *)ranks->pdata[i])->number, errors[i]->message);
        is_complete &= !errors[i];
        g_clear_error(&errors[i]);
    }
    return is_complete;
}

/* That of a read-only recording is in the cache. */
static void add_restored_file(struct manifest *manifest, const struct rank *rank)
{
    g_autofree char *directory = find_cached_trace(rank);
    g_autofree char *path = directory ? g_build_filename(directory, RESTORED_FILE, NULL) : NULL;

    if (path && access(path, R_OK) == 0)
        add_file(manifest, manifest->trace, RESTORED_FILE, path);
}

/* A rank that cannot replay is packed unchanged, since its journal still helps `explain`. */
static bool add_rank(struct manifest *manifest, struct rank *rank)
{
    g_autofree char *trace = get_rank_path(NULL, rank->number, RANK_TRACE);
    g_autofree char *mappings = g_build_filename(staging_directory, trace, NULL);
    g_autoptr(GHashTable) external = new_string_map();
    g_autoptr(GError) error = NULL;

    verify_or_finalize_rank(rank, &error);
    if (rank_is_recording(rank))
        die("rank %d is still being recorded. Pack it when the job has ended.", rank->number);
    if (rank->has_metadata)
        add_file(manifest, "", basename(rank->metadata_path), rank->metadata_path);
    manifest->trace = trace;
    manifest->external = external;
    add_trace_files(manifest, rank->trace);
    add_restored_file(manifest, rank);
    close(creat(mappings, 0600));
    if (!error && maps_rewrite(rank->trace, mappings, add_mapped_file, manifest, &error))
        add_file(manifest, trace, RR_MMAPS_FILE, mappings);
    else
        print_message("rank %d will not replay: %s.", rank->number, error->message);
    manifest->trace = NULL;
    return !error;
}

/* The job file is saved again, so that it lists only the selected ranks. */
static void add_job_files(struct manifest *manifest)
{
    g_autofree char *path = get_job_path(staging_directory);
    g_autofree char *output = g_build_filename(manifest->recording->directory, OUTPUT_FILE, NULL);
    GError *error = NULL;

    job_metadata_save(&manifest->recording->job, path, &error);
    die_on_error(error);
    add_file(manifest, "", JOB_FILE, path);
    if (access(output, R_OK) == 0)
        add_file(manifest, "", OUTPUT_FILE, output);
}

static void collect_program_sources(void *original, void *path, void *sources)
{
    if (!is_recorder_library(original))
        collect_source_files(path, sources);
}

/* System headers are omitted: every machine has its own. */
static void add_source(void *name, void *unused G_GNUC_UNUSED, void *context)
{
    struct manifest *manifest = context;
    bool is_modified;
    g_autofree char *path = recording_find_source(manifest->recording, name, &is_modified);
    g_autofree char *canonical = g_canonicalize_filename(name, "/");

    if (!g_path_is_absolute(name) || g_str_has_prefix(canonical, "/usr/include/") ||
        g_str_has_prefix(canonical, "/usr/lib/"))
        return;
    if (is_modified)
        print_message("%s is left out, as it has changed since the job ran.", (char *)name);
    else if (path)
        add_file(manifest, SOURCES_DIRECTORY, canonical, path);
}

static void write_output(const struct manifest *manifest, const char *output)
{
    g_autofree char *temporary = g_build_filename(staging_directory, "archive", NULL);
    GError *error = NULL;
    int fd = creat(temporary, 0600);
    int64_t unpacked_size = write_archive(fd, output, manifest->files, show_progress_bar, &error);
    off_t size = lseek(fd, 0, SEEK_END);

    die_on_error(error);
    if (close(fd) != 0 || rename(temporary, output) != 0)
        die("cannot write %s: %m.", output);
    printf("%s: %.1f MB, which unpack to %.1f MB.\n", output, (double)size / 1e6,
           (double)unpacked_size / 1e6);
    if (unpacked_size > MAX_UNPACKED_BYTES ||
        g_hash_table_size(manifest->files) > MAX_UNPACKED_FILES)
        print_message("that is more than rrmpi unpacks by itself. Open it with tar first.");
}

static void create_staging_directory(const char *output)
{
    GError *error = NULL;

    if (!output || !*output)
        die_usage("name the archive, as in: rrmpi pack -o crash.tar.zst");
    check_output_path(output, &error);
    die_on_error(error);
    if (access(output, F_OK) == 0)
        die("%s exists, and rrmpi never overwrites. Remove it, or give -o another name.", output);
    if (!(staging_directory = mkdtemp(g_strconcat(output, ".XXXXXX", NULL))))
        die("cannot write %s: %m.", output);
    atexit(remove_staging_directory);
}

int run_pack_command(int argc, char **argv)
{
    const char *output = NULL, *list = NULL;
    bool no_sources = false, keeps_secrets = false, is_complete = true;
    struct command_line line = parse_command_line(
        argc, argv, TAKES_DIRECTORY,
        (struct option_spec[]){
            {"output", 'o', "FILE", "the archive to write, as in crash.tar.zst", .text = &output},
            {"ranks", 0, "LIST", "pack only these ranks, as in 0,5-7", .text = &list},
            {"no-sources", 0, NULL, "leave the program's source files out", .flag = &no_sources},
            {"keep-secrets", 0, NULL, "keep the values of secret environment variables",
             .flag = &keeps_secrets},
            {0},
        });

    create_staging_directory(output);
    struct recording *recording = open_recording_or_die(line.directory, list);
    struct manifest manifest = {recording, new_string_map(), .programs = new_string_map()};
    g_autoptr(GHashTable) sources = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autofree bool *is_replayable = g_new(bool, recording->rank_count);

    if (list)
        is_complete = restore_selected_ranks(recording);
    if (recording->has_job)
        add_job_files(&manifest);
    for (size_t i = 0; i < recording->rank_count; i++) {
        show_progress_bar((double)i / (double)recording->rank_count, "checking");
        is_replayable[i] = add_rank(&manifest, &recording->ranks[i]);
        is_complete &= is_replayable[i];
    }
    if (!no_sources)
        g_hash_table_foreach(manifest.programs, collect_program_sources, sources);
    g_hash_table_foreach(sources, add_source, &manifest);
    if (!keeps_secrets)
        is_complete &= remove_secrets(
            &(struct pack_contents){recording, manifest.files, manifest.programs, is_replayable},
            staging_directory);
    write_output(&manifest, output);
    return is_complete ? EXIT_SUCCESS : EXIT_FAILURE;
}
