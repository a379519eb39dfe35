/* Writes an archive. */
#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#include "recording/archive.h"
#include "support/digest.h"

struct packer {
    struct archive *archive;
    const char *path;
    progress_callback *on_progress;
    GHashTable *stored; /* the name of the entry with the contents, by file identity or digest */
    int64_t total_size, processed_size, unpacked_size;
    GError **error;
};

static bool check_write(const struct packer *packer, bool succeeded)
{
    int code = archive_errno(packer->archive);

    return succeeded ||
           set_error(packer->error, "cannot write %s: %s.", packer->path,
                     code > 0 ? strerror(code) : archive_error_string(packer->archive));
}

/* The device and inode as a new string, or NULL. */
static char *get_file_identity(const char *path, struct stat *file)
{
    return stat(path, file) ? NULL : g_strdup_printf("%lu %lu", file->st_dev, file->st_ino);
}

static int64_t sum_distinct_sizes(GHashTable *files)
{
    g_autoptr(GHashTable) visited = new_string_map();
    g_autoptr(GList) paths = g_hash_table_get_values(files);
    int64_t size = 0;
    struct stat file;

    for (GList *path = paths; path; path = path->next) {
        char *identity = get_file_identity(path->data, &file);

        if (identity && g_hash_table_insert(visited, identity, NULL))
            size += file.st_size;
    }
    return size;
}

static bool write_contents(struct packer *packer, const char *path, int64_t size)
{
    static char chunk[1 << 20];
    g_autoptr(FILE) file = fopen(path, "re");
    int64_t done = 0;

    for (size_t count; file && done < size && (count = fread(chunk, 1, sizeof chunk, file));
         done += count) {
        if (!check_write(packer, archive_write_data(packer->archive, chunk, count) >= 0))
            return false;
        packer->on_progress((double)(packer->processed_size + done) / (double)packer->total_size,
                            "packing");
    }
    packer->unpacked_size += size;
    return done == size || set_error(packer->error, "%s changed while it was being packed.", path);
}

static bool write_entry(struct packer *packer, const char *relative_name, const char *path)
{
    struct stat file;
    g_autofree char *name = g_strconcat("recording/", relative_name, NULL);
    g_autofree char *identity = get_file_identity(path, &file);
    bool is_visited = identity && g_hash_table_contains(packer->stored, identity);
    g_autofree char *digest = is_visited ? g_strdup(identity) : compute_file_digest(path);

    if (!identity || !digest)
        return set_error(packer->error, "cannot read %s: %m.", path);
    g_autofree char *link_target = g_strdup(g_hash_table_lookup(packer->stored, digest));
    struct archive_entry *entry = archive_entry_new();

    archive_entry_set_pathname(entry, name);
    archive_entry_set_mode(entry, AE_IFREG | 0600 | (file.st_mode & S_IXUSR));
    archive_entry_set_mtime(entry, file.st_mtime, 0);
    if (link_target) {
        archive_entry_set_hardlink(entry, link_target);
    } else {
        archive_entry_set_size(entry, file.st_size);
        archive_entry_xattr_add_entry(entry, DIGEST_ATTRIBUTE, digest, strlen(digest));
        g_hash_table_insert(packer->stored, g_strdup(digest), g_strdup(name));
    }
    bool is_written =
        check_write(packer, archive_write_header(packer->archive, entry) >= ARCHIVE_WARN) &&
        (link_target || write_contents(packer, path, file.st_size));

    archive_entry_free(entry);
    g_hash_table_insert(packer->stored, g_strdup(identity),
                        g_strdup(link_target ? link_target : name));
    packer->processed_size += is_visited ? 0 : file.st_size;
    return is_written;
}

int64_t write_archive(int fd, const char *path, GHashTable *files, progress_callback *on_progress,
                      GError **error)
{
    g_autoptr(GHashTable) stored = new_string_map();
    g_autoptr(GList) names = g_list_sort(g_hash_table_get_keys(files), (GCompareFunc)strcmp);
    g_autofree char *options =
        g_strdup_printf("xattrheader=SCHILY,zstd:threads=%u", g_get_num_processors());
    struct archive *archive = archive_write_new();
    struct packer packer = {archive,       path, on_progress, stored, sum_distinct_sizes(files),
                            .error = error};
    bool is_written =
        check_write(&packer, archive_write_set_format_pax_restricted(archive) == ARCHIVE_OK &&
                                 archive_write_add_filter_zstd(archive) == ARCHIVE_OK &&
                                 archive_write_set_options(archive, options) == ARCHIVE_OK &&
                                 archive_write_open_fd(archive, fd) == ARCHIVE_OK);

    for (GList *name = names; name && is_written; name = name->next)
        is_written = write_entry(&packer, name->data, g_hash_table_lookup(files, name->data));
    is_written = is_written && check_write(&packer, archive_write_close(archive) == ARCHIVE_OK);
    archive_write_free(archive);
    on_progress(1, "");
    return is_written ? packer.unpacked_size : -1;
}
