/* Unpacks an archive into the user's cache. It creates only files, and hard links between them. */
#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "recording/archive.h"
#include "recording/paths.h"
#include "support/digest.h"
#include "support/files.h"

enum { CACHE_LIFETIME_SECONDS = 7 * 86400 };

struct unpacker {
    struct archive *archive;
    const char *path, *directory;
    progress_callback *on_progress;
    GError **error;
    int64_t archive_size, unpacked_size, free_space;
};

#define reject_archive(unpacker, format, ...)                                                      \
    set_error((unpacker)->error, "%s " format ".", (unpacker)->path, __VA_ARGS__)

static bool report_damage(const struct unpacker *unpacker)
{
    const char *cause = archive_error_string(unpacker->archive);

    return reject_archive(unpacker, "is damaged or cut short: %s",
                          cause ? cause : "it cannot be read");
}

static bool report_write_error(const struct unpacker *unpacker, const char *path)
{
    return reject_archive(unpacker, "cannot be unpacked, as %s cannot be written: %m", path);
}

static bool check_name(const struct unpacker *unpacker, const char *name)
{
    g_autofree char *delimited = g_strdup_printf("/%s/", name ? name : "");

    return (delimited[1] != '/' && !strstr(delimited, "/../")) ||
           reject_archive(unpacker, "is refused: '%s' would lie outside its directory", name);
}

static bool check_digest(const struct unpacker *unpacker, struct archive_entry *entry,
                         const char *path)
{
    const char *name;
    const void *value;
    size_t size;

    archive_entry_xattr_reset(entry);
    while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK) {
        g_autofree char *digest = strcmp(name, DIGEST_ATTRIBUTE) ? NULL : compute_file_digest(path);

        if (digest && (size != strlen(digest) || memcmp(value, digest, size) != 0))
            return reject_archive(unpacker, "is damaged, in %s", archive_entry_pathname(entry));
    }
    return true;
}

static bool add_unpacked_size(struct unpacker *unpacker, int64_t size)
{
    if (size < 0 || size > MAX_UNPACKED_BYTES - unpacker->unpacked_size)
        return reject_archive(
            unpacker,
            "is refused: it unpacks to more than %ld GiB. If you trust it, unpack it with tar",
            MAX_UNPACKED_BYTES >> 30);
    return (unpacker->unpacked_size += size) <= unpacker->free_space ||
           reject_archive(unpacker,
                          "does not fit in the %ld MB that are free in %s. Set XDG_CACHE_HOME to a "
                          "larger disk",
                          unpacker->free_space / 1000000, unpacker->directory);
}

static bool write_file(struct unpacker *unpacker, struct archive_entry *entry, const char *path)
{
    static char chunk[1 << 20];
    struct timespec times[] = {{.tv_nsec = UTIME_NOW}, {.tv_sec = archive_entry_mtime(entry)}};
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                  0600 | (archive_entry_perm(entry) & S_IXUSR));
    g_autoptr(FILE) file = fd < 0 ? NULL : fdopen(fd, "w");
    int64_t remaining = archive_entry_size(entry);

    if (!file)
        return report_write_error(unpacker, path);
    for (ssize_t count; (count = archive_read_data(unpacker->archive, chunk, sizeof chunk));) {
        if (count < 0 || (remaining -= count) < 0)
            return report_damage(unpacker);
        if (fwrite(chunk, count, 1, file) != 1)
            return report_write_error(unpacker, path);
        if (unpacker->on_progress)
            unpacker->on_progress((double)archive_filter_bytes(unpacker->archive, -1) /
                                      (double)unpacker->archive_size,
                                  "unpacking");
    }
    if (fclose(g_steal_pointer(&file)) != 0 || utimensat(AT_FDCWD, path, times, 0) != 0)
        return report_write_error(unpacker, path);
    return check_digest(unpacker, entry, path);
}

static bool write_entry(struct unpacker *unpacker, struct archive_entry *entry)
{
    const char *name = archive_entry_pathname(entry), *target = archive_entry_hardlink(entry);

    if (!check_name(unpacker, name) || (target && !check_name(unpacker, target)))
        return false;
    g_autofree char *path = g_build_filename(unpacker->directory, name, NULL);
    g_autofree char *target_path = g_build_filename(unpacker->directory, target, NULL);
    g_autofree char *parent = g_path_get_dirname(path);

    /* A lock file would make the rank appear to have been recorded here: see rank_is_packed. */
    if (archive_entry_filetype(entry) == AE_IFDIR || parse_rank_path(path, RANK_LOCK) >= 0)
        return true;
    if (!target && archive_entry_filetype(entry) != AE_IFREG)
        return reject_archive(unpacker, "is refused: '%s' is a symbolic link or a special file",
                              name);
    if (!make_private_directory(parent) || (target && link(target_path, path) != 0))
        return report_write_error(unpacker, path);
    return target || (add_unpacked_size(unpacker, archive_entry_size(entry)) &&
                      write_file(unpacker, entry, path));
}

static bool write_entries(struct unpacker *unpacker)
{
    struct archive *archive = unpacker->archive;
    struct archive_entry *entry;
    struct statvfs disk;

    if (statvfs(unpacker->directory, &disk) == 0)
        unpacker->free_space = (int64_t)(disk.f_bavail * disk.f_frsize);
    archive_read_support_format_tar(archive);
    archive_read_support_filter_zstd(archive);
    archive_read_support_filter_gzip(archive);
    if (archive_read_open_filename(archive, unpacker->path, 1 << 20) != ARCHIVE_OK)
        return reject_archive(unpacker,
                              "is neither a recording's directory nor a whole archive of one: %s",
                              archive_error_string(archive));
    for (int count = 0, status; (status = archive_read_next_header(archive, &entry)) != ARCHIVE_EOF;
         count++) {
        /* A name that is not in the locale's character set is only a warning. */
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return report_damage(unpacker);
        if (count == MAX_UNPACKED_FILES)
            return reject_archive(
                unpacker,
                "is refused: it has more than %d files. If you trust it, unpack it with tar",
                MAX_UNPACKED_FILES);
        if (!write_entry(unpacker, entry))
            return false;
    }
    return true;
}

static void remove_expired_entries(const char *cache)
{
    g_autoptr(GPtrArray) paths = list_directory(cache, "*");
    struct stat entry;

    for (size_t i = 0; i < paths->len; i++)
        if (lstat(paths->pdata[i], &entry) == 0 &&
            entry.st_mtime < time(NULL) - CACHE_LIFETIME_SECONDS)
            remove_tree(paths->pdata[i]);
}

/* The single subdirectory of `directory`, or `directory` itself if tar ran inside the recording. */
static char *find_top_directory(const char *directory)
{
    g_autoptr(GPtrArray) paths = list_directory(directory, "*");
    bool has_one = paths->len == 1 && g_file_test(paths->pdata[0], G_FILE_TEST_IS_DIR);

    return realpath(has_one ? paths->pdata[0] : directory, NULL);
}

char *unpack_archive(const char *path, progress_callback *on_progress, GError **error)
{
    g_autofree char *cache = get_cache_path("unpacked");
    struct stat file, cache_status;
    bool is_readable = stat(path, &file) == 0 && access(path, R_OK) == 0;

    if (!is_readable || !S_ISREG(file.st_mode)) {
        set_error(error,
                  is_readable ? "%s is neither a recording's directory nor an archive of one."
                              : "cannot open %s: %m.",
                  path);
        return NULL;
    }
    uint64_t identity[] = {file.st_dev, file.st_ino, file.st_size, file.st_ctim.tv_sec,
                           file.st_ctim.tv_nsec};
    g_autofree char *name = compute_digest(identity, sizeof identity);
    g_autofree char *directory = g_build_filename(cache, name, NULL);
    g_autofree char *temporary = g_strconcat(directory, ".XXXXXX", NULL);

    if (stat(cache, &cache_status) == 0 && cache_status.st_uid != geteuid()) {
        set_error(error, "cannot unpack %s: %s belongs to another user. Set XDG_CACHE_HOME.", path,
                  cache);
        return NULL;
    }
    if (is_private_directory(directory) && utimensat(AT_FDCWD, directory, NULL, 0) == 0)
        return find_top_directory(directory);
    remove_expired_entries(cache);
    if (!make_private_directory(cache) || !mkdtemp(temporary)) {
        set_error(error, "cannot unpack %s into %s: %m. Set XDG_CACHE_HOME.", path, cache);
        return NULL;
    }
    struct unpacker unpacker = {archive_read_new(), path, temporary, on_progress, error,
                                file.st_size,       0,    INT64_MAX};
    bool is_unpacked = write_entries(&unpacker);

    archive_read_free(unpacker.archive);
    if (on_progress)
        on_progress(1, "");
    /* The rename fails if another command has unpacked the same archive meanwhile. */
    if (!is_unpacked || rename(temporary, directory) != 0)
        remove_tree(temporary);
    return is_unpacked ? find_top_directory(directory) : NULL;
}
