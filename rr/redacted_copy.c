/* Redacts each kind of file in a recording, and updates the digests in its metadata. */
#include "rr/redacted_copy.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/journal_format.h"
#include "common/position_format.h"
#include "recording/journal_file.h"
#include "recording/recording.h"
#include "rr/mapped_files.h"
#include "rr/redaction.h"
#include "support/digest.h"
#include "support/files.h"

struct copier {
    const struct redactor *redactor;
    GHashTable *new_digests; /* of each modified file, by its original digest */
};

static bool write_copy(const char *output_path, const void *bytes, const struct stat *original,
                       GError **error)
{
    FILE *output = fopen(output_path, "wxe");
    bool is_written = output && fwrite(bytes, original->st_size, 1, output) == 1;

    /* A source file that is newer than the job counts as modified. */
    return (output && fclose(output) == 0 && is_written &&
            utimensat(AT_FDCWD, output_path,
                      (struct timespec[]){original->st_atim, original->st_mtim}, 0) == 0) ||
           set_error(error, "cannot write %s: %m", output_path);
}

/* Creates `output_path` only if the file holds a secret. */
static bool redact_plain_file(const struct redactor *redactor, const char *path,
                              const char *output_path, GError **error)
{
    g_autoptr(FILE) file = fopen(path, "re");
    struct stat status;

    if (!file || fstat(fileno(file), &status) != 0)
        return set_error(error, "cannot read %s: %m", path);
    if (!status.st_size || is_elf(fileno(file)))
        return true;
    /* Only the modified pages of `output` take memory. */
    void *input = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fileno(file), 0);
    void *output = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
                        fileno(file), 0);
    size_t min_fragment =
        g_str_has_suffix(path, POSITIONS_FILE) ? MIN_REGISTER_FRAGMENT : MIN_MEMORY_FRAGMENT;
    bool succeeded = input == MAP_FAILED || output == MAP_FAILED
                         ? set_error(error, "cannot read %s: %m", path)
                         : !redact_bytes(redactor, input, output, status.st_size, min_fragment) ||
                               write_copy(output_path, output, &status, error);

    munmap(input, status.st_size);
    munmap(output, status.st_size);
    return succeeded;
}

/* A secret in a compressed segment also creates `output_path`, which then has the whole journal. */
static bool redact_journal(const struct redactor *redactor, const char *path,
                           const char *output_path, GError **error)
{
    int fd = journal_open_joined(path, error);

    if (fd < 0)
        return false;
    g_autofree char *joined_path = g_strdup_printf("/proc/self/fd/%d", fd);
    bool succeeded = redact_plain_file(redactor, joined_path, output_path, error);

    close(fd);
    return succeeded;
}

static bool copy_file(const struct copier *copier, const char *name, const char *path,
                      const char *output_path, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(name);
    bool is_stream = !strchr(parent, '/') && parse_rank_path(parent, RANK_TRACE) >= 0 &&
                     is_trace_stream(basename(name));

    if (is_stream ? !redact_trace_stream(copier->redactor, basename(name), path, output_path, error)
        : g_str_equal(basename(name), JOURNAL_FILE)
            ? !redact_journal(copier->redactor, path, output_path, error)
            : !redact_plain_file(copier->redactor, path, output_path, error))
        return false;
    if (access(output_path, F_OK) != 0) {
        g_autofree char *target = g_canonicalize_filename(path, NULL);

        return symlink(target, output_path) == 0 ||
               set_error(error, "cannot make %s: %m", output_path);
    }
    char *old_digest = compute_file_digest(path), *new_digest = compute_file_digest(output_path);

    if (old_digest && new_digest)
        g_hash_table_insert(copier->new_digests, g_steal_pointer(&old_digest),
                            g_steal_pointer(&new_digest));
    g_free(old_digest);
    g_free(new_digest);
    return true;
}

/* A json string that is the digest of a modified file becomes the new digest. */
static void redact_json(const struct copier *copier, json_t *value)
{
    const char *key, *text = json_string_value(value);
    json_t *item;
    size_t i;

    json_object_foreach (value, key, item)
        redact_json(copier, item);
    json_array_foreach (value, i, item)
        redact_json(copier, item);
    if (!text)
        return;
    const char *new_digest = g_hash_table_lookup(copier->new_digests, text);
    g_autofree char *redacted = g_strdup(text);

    redact_bytes(copier->redactor, text, redacted, strlen(text), MIN_MEMORY_FRAGMENT);
    g_autofree char *valid_text = g_utf8_make_valid(redacted, -1);
    json_string_set(value, new_digest ? new_digest : valid_text);
}

static bool copy_metadata(const struct copier *copier, const char *path, const char *output_path,
                          GError **error)
{
    json_auto_t *object = json_load_file(path, 0, NULL);

    if (!object)
        return set_error(error, "cannot read %s", path);
    redact_json(copier, object);
    return metadata_save_json(object, output_path, error);
}

static bool is_metadata_file(const char *name)
{
    return !strchr(name, '/') &&
           (g_str_equal(name, JOB_FILE) || parse_rank_path(name, RANK_METADATA) >= 0);
}

bool create_redacted_copy(const struct redactor *redactor, GHashTable *files, const char *directory,
                          GError **error)
{
    g_autoptr(GHashTable) new_digests = new_string_map();
    struct copier copier = {redactor, new_digests};
    GHashTableIter iterator;
    void *name, *path;

    /* The metadata comes last, because it needs the new digests. */
    for (int is_metadata = 0; is_metadata <= 1; is_metadata++) {
        for (g_hash_table_iter_init(&iterator, files);
             g_hash_table_iter_next(&iterator, &name, &path);) {
            g_autofree char *output_path = g_build_filename(directory, name, NULL);
            g_autofree char *parent = g_path_get_dirname(output_path);

            if (is_metadata_file(name) != is_metadata)
                continue;
            if (!make_private_directory(parent))
                return set_error(error, "cannot make %s: %m", parent);
            if (is_metadata ? !copy_metadata(&copier, path, output_path, error)
                            : !copy_file(&copier, name, path, output_path, error))
                return false;
        }
    }
    return true;
}
