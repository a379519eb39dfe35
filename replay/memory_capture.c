/* Translates buffers into entries for capture_pipe.h, and reads the rest through the debugger. */
#include "replay/memory_capture.h"

#include "replay/call_markers.h"
#include "replay/capture_pipe.h"
#include "replay/execution.h"

enum { MAX_RUN_SIZE = 1 << 30, MAX_READ_SIZE = 64 << 10, MAX_PLAN_SIZE = 1 << 20 };

struct request {
    struct buffer buffer;
    int64_t size;
    struct call_moment moment;
    bool is_planned;
};

/* The entries for `size` packed bytes of a datatype at address 0. */
struct layout {
    int64_t size;
    ARRAY(struct capture_entry) entries;
};

struct memory_capture {
    struct replay_engine *engine;
    int rank;
    struct capture_pipe pipe;
    bool has_pipe_ended;
    uint64_t last_planned_moment;
    GHashTable *layouts; /* the last that was used for each datatype */
    ARRAY(struct request) requests;
    uint32_t first_request;

    /* For the requests that the pipe does not answer: */
    struct replay_process *stopped;
    uint64_t stopped_moment;
    uint8_t *bytes;
    GError *replay_error; /* why `stopped` cannot reach `unreachable_moment` or any later one */
    uint64_t unreachable_moment;
};

static void free_layout(void *layout)
{
    array_free(((struct layout *)layout)->entries);
    g_free(layout);
}

struct memory_capture *capture_open(struct replay_engine *engine, int rank, GError **error)
{
    struct memory_capture *capture = g_new(struct memory_capture, 1);

    *capture = (struct memory_capture){
        engine, rank, .layouts = g_hash_table_new_full(NULL, NULL, NULL, free_layout)};
    if (!capture_pipe_open(&capture->pipe, engine, rank, error)) {
        capture_close(capture);
        return NULL;
    }
    capture->last_planned_moment = capture->pipe.first_moment;
    return capture;
}

void capture_close(struct memory_capture *capture)
{
    if (!capture)
        return;
    capture_pipe_close(&capture->pipe);
    replay_release(capture->stopped);
    g_hash_table_unref(capture->layouts);
    array_free(capture->requests);
    g_clear_error(&capture->replay_error);
    g_free(capture->bytes);
    g_free(capture);
}

/* Runs of equal size at equal distances share an entry. */
static void add_run(struct layout *layout, uint64_t address, uint32_t size)
{
    struct capture_entry *last =
        layout->entries.count ? &layout->entries.items[layout->entries.count - 1] : NULL;

    if (last && last->count == 1 && last->address + last->size == address &&
        last->size + size <= MAX_RUN_SIZE) {
        last->size += size;
        return;
    }
    if (last && last->count == 1)
        last->stride = (int64_t)(address - last->address);
    if (last && last->size == size && last->count < UINT32_MAX &&
        address == last->address + (uint64_t)last->stride * last->count)
        last->count++;
    else
        *array_append(layout->entries) = (struct capture_entry){0, address, 0, size, 1};
}

static const struct layout *get_layout(struct memory_capture *capture,
                                       const struct request *request)
{
    const struct buffer *buffer = &request->buffer;
    struct layout *layout = g_hash_table_lookup(capture->layouts, buffer->type);
    struct element element;

    if (!layout)
        g_hash_table_insert(capture->layouts, buffer->type, layout = g_new0(struct layout, 1));
    if (layout->size == request->size)
        return layout;
    layout->entries.count = 0;
    for (layout->size = 0;
         layout->size < request->size && buffer_find_offset(buffer, layout->size, &element);) {
        int64_t size = MIN(MIN(element.run_size, request->size - layout->size), MAX_RUN_SIZE);

        add_run(layout, element.address - buffer->address, size);
        layout->size += size;
    }
    g_assert(layout->size == request->size);
    return layout;
}

void capture_request(struct memory_capture *capture, const struct buffer *buffer, int64_t size,
                     struct call_moment moment)
{
    uint64_t code = encode_moment(moment.call, moment.is_return);
    struct request *request = array_append(capture->requests);

    *request = (struct request){*buffer, size, moment,
                                capture->pipe.process && code >= capture->last_planned_moment};
    if (!request->is_planned)
        return;
    capture->last_planned_moment = code;
    const struct layout *layout = get_layout(capture, request);

    ARRAY_FOREACH (relative, layout->entries) {
        struct capture_entry entry = *relative;

        entry.moment = code;
        entry.address += buffer->address;
        capture_pipe_add_entry(&capture->pipe, &entry);
    }
    /* Another thread's call may come first. The actual moment, after the bytes, reveals that. */
    if (moment.is_return)
        capture_pipe_add_entry(
            &capture->pipe,
            &(struct capture_entry){code, capture->pipe.moment_address, 0, sizeof code, 1});
}

bool capture_is_full(const struct memory_capture *capture)
{
    return capture->requests.count - capture->first_request >= CAPTURE_WINDOW ||
           (capture->pipe.plan->len >= MAX_PLAN_SIZE &&
            capture->requests.count > capture->first_request);
}

static bool move_to_moment(struct memory_capture *capture, struct call_moment moment,
                           GError **error)
{
    if (!capture->stopped &&
        !(capture->stopped = replay_start(capture->engine, capture->rank, error)))
        return false;
    struct replay_process *process = capture->stopped;
    __typeof__(&get_begin_marker) get_marker =
        moment.is_return ? get_return_marker : get_begin_marker;
    bool is_past =
        replay_is_at_end(process) ||
        (markers_locate(process) && is_marker_reached(process, get_marker(process, moment.call)));

    return (!is_past || replay_rewind(process, moment.call, error)) &&
           markers_run_until_loaded(process, error) &&
           run_to_marker(process, get_marker(process, moment.call), error);
}

static bool stop_at_moment(struct memory_capture *capture, struct call_moment moment,
                           GError **error)
{
    uint64_t code = encode_moment(moment.call, moment.is_return);

    if (code == capture->stopped_moment)
        return true;
    if (!capture->replay_error || code < capture->unreachable_moment) {
        GError *cause = NULL;

        capture->stopped_moment = move_to_moment(capture, moment, &cause) ? code : 0;
        if (!cause)
            return true;
        g_clear_error(&capture->replay_error);
        capture->replay_error = cause;
        capture->unreachable_moment = code;
    }
    return set_error(error, "%s", capture->replay_error->message);
}

static const uint8_t *read_stopped_replay(struct memory_capture *capture,
                                          const struct request *request, GError **error)
{
    if (!stop_at_moment(capture, request->moment, error))
        return NULL;
    const struct layout *layout = get_layout(capture, request);
    uint8_t *next = capture->bytes = g_realloc(capture->bytes, request->size);

    ARRAY_FOREACH (entry, layout->entries) {
        for (uint64_t i = 0, size; i < (uint64_t)entry->count * entry->size; i += size) {
            uint64_t address = request->buffer.address + entry->address +
                               i / entry->size * entry->stride + i % entry->size;

            size = MIN(entry->size - i % entry->size, MAX_READ_SIZE);
            if (!replay_read_memory(capture->stopped, address, next, size)) {
                set_error(error, "The buffer of rank %d in call %u includes unmapped address %#lx.",
                          capture->rank, request->moment.call, address);
                return NULL;
            }
            next += size;
        }
    }
    return capture->bytes;
}

static const uint8_t *read_pipe(struct memory_capture *capture, const struct request *request)
{
    uint64_t expected = encode_moment(request->moment.call, true);
    size_t moment_size = request->moment.is_return ? sizeof expected : 0;
    const uint8_t *bytes = capture_pipe_read(&capture->pipe, request->size + moment_size);

    capture->has_pipe_ended = !bytes;
    return bytes && memcmp(bytes + request->size, &expected, moment_size) == 0 ? bytes : NULL;
}

const uint8_t *capture_read(struct memory_capture *capture, GError **error)
{
    g_assert(capture->first_request < capture->requests.count);
    struct request request = capture->requests.items[capture->first_request++];
    const uint8_t *bytes =
        request.is_planned && !capture->has_pipe_ended ? read_pipe(capture, &request) : NULL;

    array_compact_queue(capture->requests, capture->first_request);
    return bytes ? bytes : read_stopped_replay(capture, &request, error);
}
