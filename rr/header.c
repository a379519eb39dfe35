/* Reads and replaces a trace's header. */
#include "rr/header.h"

#include "rr/capnp.h"

/* Fields of Header in rr_trace.capnp. */
#define HEADER_CPU 0, 32
#define HEADER_FAILED 33, 1
#define HEADER_FORCED_TICK 39, 1

enum { MAX_HEADER_SIZE = 1 << 20 };

struct header {
    char line[16]; /* the trace's version, as text */
    GByteArray *message;
};

static bool parse_header(FILE *file, struct header *header)
{
    AUTO_STREAM input = {.block = g_byte_array_sized_new(MAX_HEADER_SIZE)};

    if (file && fgets(header->line, sizeof header->line, file))
        input.block->len = fread(input.block->data, 1, MAX_HEADER_SIZE, file);
    return capnp_read(&input, header->message);
}

static bool read_header(const char *trace, struct header *header, GError **error)
{
    g_autofree char *path = g_strdup_printf("%s/" RR_VERSION_FILE, trace);
    g_autoptr(FILE) file = fopen(path, "re");

    if (!file && errno == ENOENT)
        return set_error(error, "rr was killed before it closed %s", trace);
    if (!file)
        return set_error(error, "cannot read %s: %m", path);
    return parse_header(file, header) || set_error(error, "%s is damaged", path);
}

static bool save_header(const char *trace, const struct header *header, GError **error)
{
    g_autofree char *path = g_strdup_printf("%s/" RR_VERSION_FILE, trace);
    g_autoptr(GByteArray) output = g_byte_array_new();

    g_byte_array_append(output, (uint8_t *)header->line, strlen(header->line));
    capnp_write(header->message, output);
    return replace_trace_file(path, output) || set_error(error, "cannot write %s: %m", path);
}

bool header_read_cpu(const char *trace, int *cpu, GError **error)
{
    g_autoptr(GByteArray) message = g_byte_array_new();

    if (!read_header(trace, &(struct header){.message = message}, error))
        return false;
    *cpu = (int32_t)capnp_get(capnp_get_root(message), HEADER_CPU);
    return true;
}

bool header_clear_forced_tick(const char *trace, GError **error)
{
    g_autoptr(GByteArray) message = g_byte_array_new();
    struct header header = {.message = message};

    if (!read_header(trace, &header, error))
        return false;
    if (!capnp_get(capnp_get_root(message), HEADER_FORCED_TICK))
        return true;
    capnp_set(capnp_get_root(message), HEADER_FORCED_TICK, 0);
    return save_header(trace, &header, error);
}

bool header_create(const char *trace, const void *contents, size_t size, GError **error)
{
    g_autoptr(FILE) file = fmemopen((void *)contents, size, "r");
    g_autoptr(GByteArray) message = g_byte_array_new();
    struct header header = {.message = message};

    if (!parse_header(file, &header))
        return set_error(error, "the saved header of %s is damaged", trace);
    capnp_set(capnp_get_root(message), HEADER_FAILED, 0);
    return save_header(trace, &header, error);
}

bool trace_has_rr_failure(const char *trace)
{
    g_autoptr(GByteArray) message = g_byte_array_new();

    return read_header(trace, &(struct header){.message = message}, NULL) &&
           capnp_get(capnp_get_root(message), HEADER_FAILED);
}
