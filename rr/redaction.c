/* Reads the initial stack of each program from a trace, and rewrites rr's streams. */
#include "rr/redaction.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rr/frame.h"

/* Fields of MemWrite and WriteHole in rr_trace.capnp. */
#define WRITE_ADDRESS 64, 64
#define WRITE_SIZE 128, 64
#define HOLE_SIZE 64, 64
enum { WRITE_HOLES, MAX_STACK_SIZE = 1 << 30, FLUSH_SIZE = 4 << 20 };

static const char *const stream_names[] = {RR_DATA_FILE, RR_EVENTS_FILE, RR_MMAPS_FILE,
                                           RR_TASKS_FILE, NULL};

/* Consumes up to `size` bytes, and appends them to `bytes` unless that is NULL. */
static bool consume_bytes(struct stream *stream, uint64_t size, GByteArray *bytes)
{
    while (size && stream_has_more(stream)) {
        size_t count = MIN(size, stream->block->len - stream->position.offset);

        if (bytes)
            g_byte_array_append(bytes, stream->block->data + stream->position.offset, count);
        stream->position.offset += count;
        size -= count;
    }
    return !size;
}

/* 0 beyond the end of `stack`. */
static uint64_t get_stack_word(const GByteArray *stack, uint64_t index)
{
    uint64_t word = 0;

    if (index < stack->len / sizeof word)
        memcpy(&word, stack->data + index * sizeof word, sizeof word);
    return word;
}

/* `stack` starts at `address`, with argc, argv, NULL, the environment and NULL. */
static void add_stack_variables(const GByteArray *stack, uint64_t address, GPtrArray *secrets)
{
    size_t limit = stack->len - MIN(stack->len, MIN_REGISTER_FRAGMENT);

    for (uint64_t index = get_stack_word(stack, 0) + 2; get_stack_word(stack, index); index++) {
        uint64_t offset = get_stack_word(stack, index) - address;

        if (offset >= MIN_REGISTER_FRAGMENT && offset < limit &&
            memchr(stack->data + offset, 0, limit - offset))
            secrets_add_variable(secrets, (char *)stack->data + offset);
    }
}

/* The bytes that `write` occupies in RR_DATA_FILE. */
static uint64_t get_stored_size(struct capnp_object write)
{
    uint64_t size = capnp_get(write, WRITE_SIZE);
    struct capnp_object hole;

    for (size_t i = 0; capnp_get_element(write, WRITE_HOLES, i, &hole); i++)
        size -= capnp_get(hole, HOLE_SIZE);
    return size;
}

static bool is_exec_event(struct capnp_object frame)
{
    return capnp_get(frame, FRAME_KIND) == SYSCALL &&
           (capnp_get(frame, FRAME_SYSCALL) == SYS_execve ||
            capnp_get(frame, FRAME_SYSCALL) == SYS_execveat);
}

/* `skipped_size` counts the bytes of `data` that precede this frame's, and were not yet consumed.
 */
static bool read_frame_variables(struct capnp_object frame, struct stream *data,
                                 uint64_t *skipped_size, GPtrArray *secrets)
{
    uint64_t stack_pointer = frame_get_register(frame, rsp);
    struct capnp_object write;

    for (size_t i = 0; capnp_get_element(frame, FRAME_MEMORY_WRITES, i, &write); i++) {
        uint64_t size = get_stored_size(write),
                 offset = stack_pointer - capnp_get(write, WRITE_ADDRESS);

        if (!is_exec_event(frame) || offset >= size || size > MAX_STACK_SIZE) {
            *skipped_size += size;
            continue;
        }
        g_autoptr(GByteArray) stack = g_byte_array_new();

        if (!consume_bytes(data, *skipped_size + offset, NULL) ||
            !consume_bytes(data, size - offset, stack))
            return false;
        *skipped_size = 0;
        add_stack_variables(stack, stack_pointer, secrets);
    }
    return true;
}

bool trace_find_secrets(const char *trace, GPtrArray *secrets, GError **error)
{
    g_autofree char *events_path = g_build_filename(trace, RR_EVENTS_FILE, NULL);
    g_autofree char *data_path = g_build_filename(trace, RR_DATA_FILE, NULL);
    g_autoptr(GByteArray) message = g_byte_array_new();
    AUTO_STREAM events = {0};
    AUTO_STREAM data = {0};
    uint64_t skipped_size = 0, frame_count = 0;

    if (!stream_open(&events, events_path, error) || !stream_open(&data, data_path, error))
        return false;
    for (; capnp_read(&events, message); frame_count++)
        if (!read_frame_variables(capnp_get_root(message), &data, &skipped_size, secrets))
            return set_error(error, "%s is damaged", data_path);
    return (frame_count && !events.is_damaged) || set_error(error, "%s is damaged", events_path);
}

bool is_trace_stream(const char *name)
{
    return g_strv_contains(stream_names, name);
}

/* A value can span two chunks, so the end of each is searched again with the next. */
static bool redact_data(const struct redactor *redactor, struct stream *stream,
                        const char *output_path)
{
    g_autoptr(GByteArray) input = g_byte_array_new(), output = g_byte_array_new();

    for (bool has_more = true; has_more;) {
        has_more = consume_bytes(stream, FLUSH_SIZE + redactor->max_length, input);
        size_t final_size = input->len - (has_more ? redactor->max_length : 0);

        g_byte_array_append(output, input->data + output->len, input->len - output->len);
        redact_bytes(redactor, input->data, output->data, input->len, MIN_MEMORY_FRAGMENT);
        if (!final_size)
            break;
        if (!stream_append(output_path, output->data, final_size))
            return false;
        g_byte_array_remove_range(input, 0, final_size);
        g_byte_array_remove_range(output, 0, final_size);
    }
    return true;
}

/* Packing interrupts a string with tag bytes, so each message is searched unpacked. */
static bool redact_messages(const struct redactor *redactor, struct stream *stream,
                            const char *output_path, size_t min_fragment)
{
    g_autoptr(GByteArray) message = g_byte_array_new(), packed = g_byte_array_new();

    while (capnp_read(stream, message)) {
        g_autofree void *original = g_memdup2(message->data, message->len);

        redact_bytes(redactor, original, message->data, message->len, min_fragment);
        capnp_write(message, packed);
        if (packed->len < FLUSH_SIZE)
            continue;
        if (!stream_append(output_path, packed->data, packed->len))
            return false;
        g_byte_array_set_size(packed, 0);
    }
    return stream_append(output_path, packed->data, packed->len);
}

bool redact_trace_stream(const struct redactor *redactor, const char *name, const char *path,
                         const char *output_path, GError **error)
{
    size_t min_fragment =
        g_str_equal(name, RR_EVENTS_FILE) ? MIN_REGISTER_FRAGMENT : MIN_MEMORY_FRAGMENT;
    AUTO_STREAM stream = {0};

    if (!stream_open(&stream, path, error))
        return false;
    int fd = creat(output_path, 0600);

    if (fd < 0 || close(fd) != 0 ||
        !(g_str_equal(name, RR_DATA_FILE)
              ? redact_data(redactor, &stream, output_path)
              : redact_messages(redactor, &stream, output_path, min_fragment)))
        return set_error(error, "cannot write %s: %m", output_path);
    return !stream.is_damaged || set_error(error, "%s is damaged", path);
}

bool trace_check_streams(const char *trace, GError **error)
{
    g_autoptr(GByteArray) message = g_byte_array_new();

    for (const char *const *name = stream_names; *name; name++) {
        g_autofree char *path = g_build_filename(trace, *name, NULL);
        AUTO_STREAM stream = {0};

        if (!stream_open(&stream, path, error))
            return false;
        while (g_str_equal(*name, RR_DATA_FILE) ? consume_bytes(&stream, UINT32_MAX, NULL)
                                                : capnp_read(&stream, message))
            continue;
        if (stream.is_damaged)
            return set_error(error, "%s is damaged", path);
    }
    return true;
}
