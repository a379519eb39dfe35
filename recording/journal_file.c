/* Each segment is one zstd frame. It is removed only once its frame is complete. */
#include "recording/journal_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "common/journal_format.h"

enum { COMPRESSION_LEVEL = 1 };

#define get_segment_path(journal_path, number)                                                     \
    g_strdup_printf("%s" JOURNAL_SEGMENT_FORMAT, journal_path, number)

/* Returns whether the file has `size` bytes. O_NONBLOCK is for a FIFO in its place. */
static bool read_start(const char *path, void *bytes, size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_complete = pread(fd, bytes, size, 0) == (ssize_t)size;

    close(fd);
    return is_complete;
}

static bool append_frame(const char *path, const void *frame, size_t size)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    off_t end = lseek(fd, 0, SEEK_END);
    /* Readers ignore an incomplete frame. A network file system may report an error on close. */
    bool is_written = fd >= 0 && pwrite(fd, frame, size, end) == (ssize_t)size;

    return close(fd) == 0 && is_written;
}

bool journal_compress_segment(const char *trace, unsigned number)
{
    g_autofree char *journal_path = g_build_filename(trace, JOURNAL_FILE, NULL);
    g_autofree char *segment_path = get_segment_path(journal_path, number);
    g_autofree char *frames_path = g_strconcat(journal_path, JOURNAL_FRAMES_SUFFIX, NULL);
    size_t capacity = ZSTD_compressBound(JOURNAL_SEGMENT_SIZE);
    g_autofree char *segment = g_malloc(JOURNAL_SEGMENT_SIZE), *frame = g_malloc(capacity);

    if (!read_start(segment_path, segment, JOURNAL_SEGMENT_SIZE))
        return false;
    size_t size = ZSTD_compress(frame, capacity, segment, JOURNAL_SEGMENT_SIZE, COMPRESSION_LEVEL);

    return !ZSTD_isError(size) && append_frame(frames_path, frame, size) &&
           unlink(segment_path) == 0;
}

struct joined_file {
    const char *path; /* of the journal */
    int fd;
    char *buffer; /* of JOURNAL_SEGMENT_SIZE bytes */
};

static bool write_buffer(const struct joined_file *joined, size_t size, off_t offset,
                         GError **error)
{
    errno = ENOSPC; /* for a partial write */
    return pwrite(joined->fd, joined->buffer, size, offset) == (ssize_t)size ||
           set_error(error, "cannot decompress %s into %s: %m. Set TMPDIR to another directory.",
                     joined->path, g_get_tmp_dir());
}

static bool write_segment(const struct joined_file *joined, unsigned number, GError **error)
{
    return write_buffer(joined, JOURNAL_SEGMENT_SIZE,
                        JOURNAL_HEAD_SIZE + (off_t)number * JOURNAL_SEGMENT_SIZE, error);
}

static bool decompress_segments(const struct joined_file *joined, unsigned count, GError **error)
{
    g_autofree char *path = g_strconcat(joined->path, JOURNAL_FRAMES_SUFFIX, NULL);
    g_autoptr(GMappedFile) file = count && g_file_test(path, G_FILE_TEST_IS_REGULAR)
                                      ? g_mapped_file_new(path, false, NULL)
                                      : NULL;
    const char *frame = file ? g_mapped_file_get_contents(file) : NULL;
    size_t remaining_size = file ? g_mapped_file_get_length(file) : 0;

    for (unsigned number = 0; number < count; number++) {
        size_t size = ZSTD_findFrameCompressedSize(frame, remaining_size);

        if (ZSTD_isError(size) || ZSTD_decompress(joined->buffer, JOURNAL_SEGMENT_SIZE, frame,
                                                  size) != JOURNAL_SEGMENT_SIZE)
            return set_error(error, "%s is damaged: its segment %u is missing or unreadable.",
                             joined->path, number);
        if (!write_segment(joined, number, error))
            return false;
        frame += size;
        remaining_size -= size;
    }
    return true;
}

/* Starts with the last segment, so that a running supervisor cannot overtake it. */
static bool join_segments(const struct joined_file *joined, unsigned count, GError **error)
{
    for (; count; count--) {
        g_autofree char *path = get_segment_path(joined->path, count - 1);

        if (!read_start(path, joined->buffer, JOURNAL_SEGMENT_SIZE))
            break;
        if (!write_segment(joined, count - 1, error))
            return false;
    }
    return decompress_segments(joined, count, error);
}

int journal_open_joined(const char *path, GError **error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat file;

    if (fd < 0 || fstat(fd, &file) != 0) {
        set_error(error, "cannot read %s: %m.", path);
        return -1;
    }
    /* Journal format 1 has no segments. */
    if (file.st_size != JOURNAL_HEAD_SIZE)
        return fd;
    g_autofree char *buffer = g_malloc0(JOURNAL_SEGMENT_SIZE), *temporary_path = NULL;
    const struct journal_header *header = (void *)buffer;

    if (pread(fd, buffer, JOURNAL_HEAD_SIZE, 0) != JOURNAL_HEAD_SIZE)
        return fd;
    uint64_t length = header->commit >> CHECK_BITS;

    /* The reader reports a length that it cannot index. */
    if (!journal_count_segments(length) || length > INT32_MAX)
        return fd;
    close(fd);
    struct joined_file joined = {path, g_file_open_tmp("rrmpi-XXXXXX", &temporary_path, error),
                                 buffer};

    if (joined.fd < 0)
        return -1;
    unlink(temporary_path);
    if (write_buffer(&joined, JOURNAL_HEAD_SIZE, 0, error) &&
        join_segments(&joined, journal_count_segments(length), error))
        return joined.fd;
    close(joined.fd);
    return -1;
}
