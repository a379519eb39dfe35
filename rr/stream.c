/* Reads and writes rr's compressed blocks. */
#include "rr/stream.h"

#include <brotli/decode.h>
#include <brotli/encode.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

/* rr's blocks hold at most 1 MiB. */
enum { BLOCK_SIZE = 1 << 20, MAX_BLOCK_SIZE = 16 << 20, QUALITY = 2 };

/* A redo log holds a file offset, and the blocks that replace the stream from there on. */
#define REDO_LOG_SUFFIX ".redo"

struct block_header {
    uint32_t compressed_size, plain_size;
};

/* Brotli has no checksum, so this follows its data in our blocks. rr's decoder ignores it. */
struct block_trailer {
    char magic[8];
    uint64_t checksum;
};

static struct block_trailer make_trailer(const uint8_t *plain, size_t size)
{
    return (struct block_trailer){"rrmpiblk", XXH3_64bits(plain, size)};
}

static bool has_wrong_checksum(const uint8_t *compressed, size_t size, const GByteArray *plain)
{
    struct block_trailer stored, expected = make_trailer(plain->data, plain->len);

    if (size < sizeof stored)
        return false;
    memcpy(&stored, compressed + size - sizeof stored, sizeof stored);
    return memcmp(stored.magic, expected.magic, sizeof stored.magic) == 0 &&
           stored.checksum != expected.checksum;
}

bool stream_open(struct stream *stream, const char *path, GError **error)
{
    *stream = (struct stream){.block = g_byte_array_new()};
    stream->file = fopen(path, "re");
    return stream->file || set_error(error, "cannot read %s: %m", path);
}

void stream_close(struct stream *stream)
{
    g_clear_pointer(&stream->file, fclose);
    g_clear_pointer(&stream->block, g_byte_array_unref);
}

static bool read_block(struct stream *stream)
{
    struct block_header header;

    stream->position = (struct stream_position){.block = ftello(stream->file)};
    g_byte_array_set_size(stream->block, 0);
    size_t read_size = fread(&header, 1, sizeof header, stream->file);
    if (read_size == 0)
        return false;
    stream->is_damaged = true;
    if (read_size != sizeof header || header.compressed_size > MAX_BLOCK_SIZE ||
        header.plain_size > MAX_BLOCK_SIZE)
        return false;
    g_autofree uint8_t *compressed = g_malloc(header.compressed_size);
    size_t size = header.plain_size;
    g_byte_array_set_size(stream->block, size);
    if (fread(compressed, 1, header.compressed_size, stream->file) != header.compressed_size ||
        !BrotliDecoderDecompress(header.compressed_size, compressed, &size, stream->block->data) ||
        size != header.plain_size ||
        has_wrong_checksum(compressed, header.compressed_size, stream->block))
        return false;
    stream->is_damaged = false;
    return true;
}

bool stream_seek(struct stream *stream, struct stream_position position)
{
    if (fseeko(stream->file, position.block, SEEK_SET) != 0 || !read_block(stream))
        return false;
    stream->position = position;
    return position.offset <= stream->block->len;
}

bool stream_has_more(struct stream *stream)
{
    while (!stream->is_damaged && stream->position.offset >= stream->block->len)
        if (!stream->file || !read_block(stream))
            return false;
    return !stream->is_damaged;
}

uint8_t stream_read_byte(struct stream *stream)
{
    if (stream_has_more(stream))
        return stream->block->data[stream->position.offset++];
    stream->is_damaged = true;
    return 0;
}

static void compress_blocks(GByteArray *output, const uint8_t *plain, size_t size)
{
    for (size_t offset = 0; offset < size; offset += BLOCK_SIZE) {
        struct block_header header = {.plain_size = MIN(size - offset, BLOCK_SIZE)};
        size_t length = BrotliEncoderMaxCompressedSize(header.plain_size);
        g_autofree uint8_t *compressed = g_malloc(length);

        BrotliEncoderCompress(QUALITY, BROTLI_DEFAULT_WINDOW, BROTLI_MODE_GENERIC,
                              header.plain_size, plain + offset, &length, compressed);
        struct block_trailer trailer = make_trailer(plain + offset, header.plain_size);

        header.compressed_size = length + sizeof trailer;
        g_byte_array_append(output, (uint8_t *)&header, sizeof header);
        g_byte_array_append(output, compressed, length);
        g_byte_array_append(output, (uint8_t *)&trailer, sizeof trailer);
    }
}

/* Writes `size` bytes at `offset`, and makes them the end of the file. */
static bool write_file_end(const char *path, int flags, off_t offset, const uint8_t *bytes,
                           size_t size)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | flags, 0600);
    ssize_t written = 0;

    /* rr makes its files read-only. */
    if (fd < 0 && errno == EACCES && chmod(path, 0600) == 0)
        fd = open(path, O_WRONLY | O_CLOEXEC);

    if (fd < 0)
        return false;
    for (; size && (written = pwrite(fd, bytes, size, offset)) > 0; size -= written) {
        bytes += written;
        offset += written;
    }
    bool is_written = !size && ftruncate(fd, offset) == 0;
    return close(fd) == 0 && is_written;
}

bool replace_trace_file(const char *path, const GByteArray *contents)
{
    g_autofree char *temporary = g_strconcat(path, ".new", NULL);

    if (write_file_end(temporary, O_CREAT, 0, contents->data, contents->len) &&
        rename(temporary, path) == 0)
        return true;
    int error = errno;
    unlink(temporary);
    errno = error;
    return false;
}

static bool apply_redo_log(const char *path, const char *log_path, const uint8_t *log, size_t size)
{
    off_t offset;

    memcpy(&offset, log, sizeof offset);
    return write_file_end(path, 0, offset, log + sizeof offset, size - sizeof offset) &&
           unlink(log_path) == 0;
}

bool stream_replace_tail(const char *path, struct stream_position position, const GByteArray *tail)
{
    g_autofree char *log_path = g_strconcat(path, REDO_LOG_SUFFIX, NULL);
    g_autoptr(GByteArray) log = g_byte_array_new();
    AUTO_STREAM old = {0};

    if (!stream_open(&old, path, NULL) || (position.offset && !stream_seek(&old, position)))
        return false;
    g_byte_array_append(log, (uint8_t *)&position.block, sizeof position.block);
    compress_blocks(log, old.block->data, position.offset);
    compress_blocks(log, tail->data, tail->len);
    return replace_trace_file(log_path, log) && apply_redo_log(path, log_path, log->data, log->len);
}

bool stream_resume_replacement(const char *path, GError **error)
{
    g_autofree char *log_path = g_strconcat(path, REDO_LOG_SUFFIX, NULL), *log = NULL;
    size_t size = 0;

    return !g_file_get_contents(log_path, &log, &size, NULL) || size < sizeof(off_t) ||
           apply_redo_log(path, log_path, (uint8_t *)log, size) ||
           set_error(error, "cannot write %s: %m", path);
}

bool stream_truncate(const char *path, uint64_t *size, GError **error)
{
    struct stream_position end = {0};
    struct block_header header;
    AUTO_STREAM stream = {0};
    uint64_t kept_size = 0;
    struct stat file;

    if (!stream_resume_replacement(path, error) || !stream_open(&stream, path, error))
        return false;
    fstat(fileno(stream.file), &file);
    while (pread(fileno(stream.file), &header, sizeof header, end.block) == sizeof header) {
        off_t next_block = end.block + (off_t)sizeof header + header.compressed_size;

        if (!header.compressed_size || next_block > file.st_size)
            break;
        if (kept_size + header.plain_size > *size) {
            end.offset = *size - kept_size;
            break;
        }
        kept_size += header.plain_size;
        end.block = next_block;
    }
    *size = kept_size + end.offset;
    return (end.offset ? stream_replace_tail(path, end, &(GByteArray){0})
                       : write_file_end(path, 0, end.block, NULL, 0)) ||
           set_error(error, "cannot write %s: %m", path);
}

bool stream_append(const char *path, const void *bytes, size_t size)
{
    g_autoptr(GByteArray) blocks = g_byte_array_new();
    struct stat file;

    compress_blocks(blocks, bytes, size);
    return stat(path, &file) == 0 &&
           write_file_end(path, 0, file.st_size, blocks->data, blocks->len);
}
