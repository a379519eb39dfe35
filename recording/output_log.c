/* Concatenates the records of the files of an output log. */
#include "recording/output_log.h"

#include "common/output_format.h"

struct output_log output_log_new(void)
{
    return (struct output_log){g_string_new(NULL),
                               .writes = g_array_new(false, false, sizeof(struct output_write))};
}

void output_log_append(struct output_log *log, int fd, const char *bytes, size_t size,
                       uint64_t journal_length)
{
    struct output_write write = {log->text->len + size, fd, journal_length};

    g_string_append_len(log->text, bytes, (gssize)size);
    for (char *byte = log->text->str + write.end - size;
         (byte = memchr(byte, 0, log->text->str + write.end - byte));)
        *byte = '?';
    g_array_append_val(log->writes, write);
}

static void append_records(struct output_log *log, const char *records, size_t size)
{
    struct output_record record;

    for (size_t offset = 0; size - offset >= sizeof record; offset += record.size) {
        memcpy(&record, records + offset, sizeof record);
        offset += sizeof record;
        if (record.size > size - offset)
            break;
        output_log_append(log, (int)record.fd, records + offset, record.size,
                          record.journal_length);
    }
}

/* Returns whether the file exists. */
static bool append_file(struct output_log *log, const char *trace, const char *name)
{
    g_autofree char *path = g_build_filename(trace, name, NULL), *contents = NULL;
    size_t size;

    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR) ||
        !g_file_get_contents(path, &contents, &size, NULL))
        return false;
    const struct pending_output *pending = (void *)contents;

    if (!g_str_equal(name, PENDING_OUTPUT_FILE))
        append_records(log, contents, size);
    else if (size == sizeof *pending && pending->begin < pending->end &&
             pending->end <= sizeof pending->records)
        append_records(log, pending->records + pending->begin, pending->end - pending->begin);
    return true;
}

struct output_log output_log_read(const char *trace)
{
    struct output_log log = output_log_new();
    bool has_old_file = append_file(&log, trace, OLD_OUTPUT_LOG_FILE);

    /* Format 1 recordings have no log. */
    log.may_be_truncated = !append_file(&log, trace, OUTPUT_LOG_FILE) || has_old_file;
    append_file(&log, trace, PENDING_OUTPUT_FILE);
    return log;
}

void output_log_clear(struct output_log *log)
{
    g_string_free(log->text, true);
    g_array_unref(log->writes);
}

const struct output_write *output_log_find_write(const struct output_log *log, size_t offset)
{
    const struct output_write *write = &g_array_index(log->writes, struct output_write, 0);

    g_assert(offset < log->text->len);
    while (write->end <= offset)
        write++;
    return write;
}
