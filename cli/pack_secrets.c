/* Finds the secrets of a recording, redacts a copy of it, and checks that the copy replays. */
#include "cli/pack_secrets.h"

#include <fcntl.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/format/calls.h"
#include "cli/format/progress_bar.h"
#include "common/journal_format.h"
#include "replay/redaction_check.h"
#include "replay/verification.h"
#include "rr/mapped_files.h"
#include "rr/redacted_copy.h"
#include "rr/redaction.h"
#include "support/files.h"

#define KEEP_SECRETS_HINT                                                                          \
    "\n       Nothing was packed. Record again without it, or pack with --keep-secrets."

/* Returns the distinct names as a new string. */
static char *format_names(struct secret *const *secrets, size_t count)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    GString *names = g_string_new(NULL);

    for (size_t i = 0; i < count; i++)
        if (g_hash_table_add(seen, secrets[i]->name))
            append_sanitized(g_string_append(names, names->len ? ", " : ""), secrets[i]->name);
    return g_string_free(names, false);
}

static gboolean is_stream_of_trace(void *name, void *path G_GNUC_UNUSED, void *trace)
{
    g_autofree char *parent = g_path_get_dirname(name);

    return g_str_equal(parent, trace) && is_trace_stream(basename(name));
}

/* A damaged stream can hide secrets, and is of no use to the recipient. */
static void find_rank_secrets(struct pack_contents *contents, size_t index, GPtrArray *secrets)
{
    const struct rank *rank = &contents->recording->ranks[index];
    g_autofree char *trace = get_rank_path(NULL, rank->number, RANK_TRACE);
    g_autoptr(GError) error = NULL;

    if (trace_find_secrets(rank->trace, secrets, &error) &&
        (contents->is_replayable[index] || trace_check_streams(rank->trace, &error)))
        return;
    if (contents->is_replayable[index])
        die("cannot search rank %d for secrets: %s.", rank->number, error->message);
    if (g_hash_table_foreach_remove(contents->files, is_stream_of_trace, trace))
        print_message(
            "rr's files of rank %d are left out, as they cannot be searched for secrets: %s.",
            rank->number, error->message);
}

static bool contains_value(GMappedFile *file, const struct secret *secret)
{
    return g_mapped_file_get_length(file) &&
           memmem(g_mapped_file_get_contents(file), g_mapped_file_get_length(file), secret->value,
                  strlen(secret->value));
}

static bool is_word(const char *value)
{
    return g_regex_match_simple("^[A-Za-z_]{1,15}$", value, G_REGEX_RAW, 0);
}

/*
 * Code is not modified. A value in a system library or in the path of a binary is public, and so is
 * a plain word in any binary. Any other value in a binary is an error, which `leaks` maps to its
 * path.
 */
static void search_binary(const char *original, const char *path, GPtrArray *secrets,
                          GHashTable *leaks)
{
    g_autoptr(FILE) input = fopen(path, "re");
    g_autoptr(GMappedFile) file = input && is_elf(fileno(input))
                                      ? g_mapped_file_new_from_fd(fileno(input), false, NULL)
                                      : NULL;
    bool is_public = g_str_has_prefix(original, "/usr/lib") ||
                     g_str_has_prefix(original, "/usr/bin/") || is_recorder_library(original);

    for (size_t i = 0; file && i < secrets->len; i++) {
        struct secret *secret = secrets->pdata[i];
        bool is_in_file = secret->is_distinctive && contains_value(file, secret);

        if (strstr(original, secret->value) ||
            (is_in_file && (is_public || is_word(secret->value))))
            secret->is_distinctive = false;
        else if (is_in_file)
            g_hash_table_insert(leaks, secret, (char *)original);
    }
}

static void check_binaries(GHashTable *programs, GPtrArray *secrets)
{
    g_autoptr(GHashTable) leaks = g_hash_table_new(NULL, NULL);
    GHashTableIter iterator;
    void *original, *path;

    for (g_hash_table_iter_init(&iterator, programs);
         g_hash_table_iter_next(&iterator, &original, &path);)
        search_binary(original, path, secrets, leaks);
    for (size_t i = 0; i < secrets->len; i++) {
        struct secret *secret = secrets->pdata[i];

        if (secret->is_distinctive && g_hash_table_contains(leaks, secret))
            die("the value of %s is compiled into %s, so it cannot be removed." KEEP_SECRETS_HINT,
                format_names(&secret, 1), (char *)g_hash_table_lookup(leaks, secret));
    }
}

static struct recording *stage_copy(GHashTable *files, struct secret **secrets, size_t count,
                                    const char *directory)
{
    struct redactor *redactor = redactor_new(secrets, count);
    GError *error = NULL;

    remove_tree(directory);
    if (!create_redacted_copy(redactor, files, directory, &error))
        die("%s.", error->message);
    redactor_free(redactor);
    struct recording *copy = open_recording_or_die(directory, NULL);

    for (size_t i = 0; i < copy->rank_count; i++) {
        g_autofree char *marker = g_build_filename(copy->ranks[i].trace, REDACTED_FILE, NULL);

        close(open(marker, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    }
    return copy;
}

/* `data` is a GPtrArray of checks that belong together, which this frees. */
static void run_checks(void *data, void *rr)
{
    g_autoptr(GPtrArray) part = data;
    struct redaction_check **checks = (struct redaction_check **)part->pdata;

    for (guint i = 0; i < part->len; i++) {
        g_autofree char *journal = g_build_filename(checks[i]->redacted->trace, JOURNAL_FILE, NULL);

        /* A journal that was modified no longer matches its checksum. */
        if (access(journal, F_OK) == 0 && !g_file_test(journal, G_FILE_TEST_IS_SYMLINK)) {
            checks[i]->result = REDACTION_CHANGES_REPLAY;
            return;
        }
    }
    check_redaction(rr, checks, part->len);
}

/* Ranks that omitted payloads are checked with their senders, by group replay. */
static void run_all_checks(struct rr *rr, struct redaction_check *checks, size_t count)
{
    GThreadPool *pool = g_thread_pool_new(run_checks, rr, (int)g_get_num_processors(), true, NULL);
    g_autofree struct rank **ranks = g_new(struct rank *, count);

    for (size_t i = 0; i < count; i++)
        ranks[i] = checks[i].original;
    g_autofree size_t *partition = partition_ranks(ranks, count);

    for (size_t number = 0; number < count; number++) {
        GPtrArray *part = g_ptr_array_new();

        for (size_t i = 0; i < count; i++)
            if (partition[i] == number && checks[i].redacted)
                g_ptr_array_add(part, &checks[i]);
        g_thread_pool_push(pool, part, NULL);
    }
    g_thread_pool_free(pool, false, true);
}

/* Redacts each secret alone, to find those that the rank of `failed` needs. */
static _Noreturn void report_needed_secrets(struct rr *rr, GHashTable *files, GPtrArray *secrets,
                                            const struct redaction_check *failed,
                                            const char *directory)
{
    g_autoptr(GPtrArray) needed = g_ptr_array_new();

    for (size_t i = 0; secrets->len > 1 && i < secrets->len; i++) {
        struct recording *copy =
            stage_copy(files, (struct secret **)&secrets->pdata[i], 1, directory);
        struct redaction_check check = {
            failed->original, .redacted = find_rank_or_die(copy, failed->original->number)};

        run_all_checks(rr, &check, 1);
        if (check.result == REDACTION_CHANGES_REPLAY)
            g_ptr_array_add(needed, secrets->pdata[i]);
        g_clear_error(&check.error);
        recording_close(copy);
    }
    const GPtrArray *named = needed->len ? needed : secrets;

    die("rank %d needs the value of %s: it does not replay as recorded without "
        "it." KEEP_SECRETS_HINT,
        failed->original->number, format_names((struct secret **)named->pdata, named->len));
}

static bool check_ranks(const struct pack_contents *contents, GPtrArray *secrets,
                        const struct recording *copy, const char *directory)
{
    struct recording *recording = contents->recording;
    g_autofree struct redaction_check *checks =
        g_new0(struct redaction_check, recording->rank_count);
    g_autoptr(GError) error = NULL;
    bool is_complete = true;
    struct rr rr;

    if (!rr_require(&rr, &error)) {
        print_message("cannot check that the ranks replay without their secrets: %s",
                      error->message);
        return false;
    }
    show_progress_bar(0, "replaying without secrets");
    for (size_t i = 0; i < recording->rank_count; i++) {
        checks[i].original = &recording->ranks[i];
        if (contents->is_replayable[i])
            checks[i].redacted = find_rank_or_die(copy, recording->ranks[i].number);
    }
    run_all_checks(&rr, checks, recording->rank_count);
    clear_progress();
    for (struct redaction_check *check = checks; check < checks + recording->rank_count; check++) {
        if (check->result == REDACTION_CHANGES_REPLAY)
            report_needed_secrets(&rr, contents->files, secrets, check, directory);
        if (check->error)
            print_message("cannot check that rank %d replays without its secrets: %s.",
                          check->original->number, check->error->message);
        is_complete &= !check->error;
        g_clear_error(&check->error);
    }
    return is_complete;
}

bool remove_secrets(struct pack_contents *contents, const char *staging_directory)
{
    g_autofree char *directory = g_build_filename(staging_directory, "redacted", NULL);
    g_autoptr(GPtrArray) secrets = secrets_new();
    GHashTableIter iterator;
    void *name;

    for (size_t i = 0; i < contents->recording->rank_count; i++)
        find_rank_secrets(contents, i, secrets);
    if (!secrets->len)
        return true;
    check_binaries(contents->programs, secrets);
    struct recording *copy =
        stage_copy(contents->files, (struct secret **)secrets->pdata, secrets->len, directory);
    bool is_complete = check_ranks(contents, secrets, copy, directory);
    g_autofree char *names = format_names((struct secret **)secrets->pdata, secrets->len);

    for (size_t i = 0; i < copy->rank_count; i++) {
        g_autofree char *trace = get_rank_path(NULL, copy->ranks[i].number, RANK_TRACE);

        if (access(copy->ranks[i].trace, F_OK) == 0)
            g_hash_table_insert(contents->files, g_build_filename(trace, REDACTED_FILE, NULL),
                                NULL);
    }
    for (g_hash_table_iter_init(&iterator, contents->files);
         g_hash_table_iter_next(&iterator, &name, NULL);)
        g_hash_table_iter_replace(&iterator, g_build_filename(directory, name, NULL));
    recording_close(copy);
    printf("Replaced the values of these secret variables: %s.\n", names);
    return is_complete;
}
