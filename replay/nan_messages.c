/* Reads every buffer of floating-point data that a rank sends, with no stop for each. */
#include <math.h>

#include "replay/memory_capture.h"
#include "replay/nan_occurrence.h"

enum { MAX_INFINITIES = 4 };
#define CLOCK_SKEW_SECONDS 0.01

struct pending_send {
    struct message message;
    uint32_t site;
    double time;
};

struct message_scan {
    struct occurrence_search *search;
    struct replay_engine *engine;
    struct call_id last_call; /* whose messages have been requested */
    struct memory_capture *capture;
    ARRAY(struct pending_send) sends;
    uint32_t first_send;
    GHashTable *infinite_sites; /* only the first infinity from each is an occurrence */
};

static size_t get_float_size(const struct basic_type *type)
{
    size_t size = type->value_class == BASIC_BYTES     ? sizeof(double)
                  : type->value_class == BASIC_FLOAT   ? (size_t)type->size
                  : type->value_class == BASIC_COMPLEX ? (size_t)type->size / 2
                                                       : 0;

    return size == sizeof(float) || size == sizeof(double) ? size : 0;
}

/* Among bytes of unknown type, only the NaN that arithmetic produces is unlikely to be a chance. */
static size_t find_default_nan(const uint8_t *bytes, size_t size)
{
    static const uint8_t pattern[] = {0, 0, 0, 0, 0, 0, 0xf8};

    for (const uint8_t *next = bytes;
         (next = memmem(next, bytes + size - next, pattern, sizeof pattern)); next++)
        if (next + sizeof pattern < bytes + size && (next[sizeof pattern] & INT8_MAX) == INT8_MAX &&
            (next - bytes) % sizeof(float) == 0)
            return next - bytes;
    return size;
}

/* The location has size 0 if all values are finite. */
static struct occurrence check_message(const struct message *message, const uint8_t *bytes)
{
    struct occurrence result = {.kind = OCCURRENCE_MESSAGE};
    bool is_uniform = buffer_get_uniform_type(&message->buffer);
    struct element element, found;

    for (int64_t start = 0, size; !result.is_nan && start < message->size &&
                                  buffer_find_offset(&message->buffer, start, &element);
         start += size) {
        size = is_uniform ? message->size : MIN(element.run_size, message->size - start);
        size_t float_size = get_float_size(element.type);
        int64_t offset = !float_size ? size
                         : element.type->value_class == BASIC_BYTES
                             ? (int64_t)find_default_nan(bytes + start, size)
                             : (int64_t)find_non_finite(bytes + start, size, float_size);

        if (offset == size || !buffer_find_offset(&message->buffer, start + offset, &found) ||
            found.run_size < (int64_t)float_size)
            continue;
        result.is_nan = isnan(decode_float(bytes + start + offset, float_size));
        if (result.is_nan || !result.location.size)
            result.location = (struct value_location){NO_REGISTER, found.address, float_size};
    }
    return result;
}

static void queue_next_call(struct message_scan *scan)
{
    struct occurrence_search *search = scan->search;
    message_list messages = {0};

    scan->last_call.number++;
    g_mutex_lock(&search->lock);
    struct call call = analysis_get_call(search->analysis, scan->last_call);
    list_call_messages(search->analysis, &call, DIRECTION_SEND, &messages);
    g_mutex_unlock(&search->lock);
    ARRAY_FOREACH (message, messages) {
        bool is_readable = is_message_readable(message);
        const struct basic_type *type =
            is_readable ? buffer_get_uniform_type(&message->buffer) : NULL;

        search->unread_count += message->size && !is_readable;
        if (!is_readable || (type && !get_float_size(type)) || message->peer == PEER_NULL)
            continue;
        *array_append(scan->sends) = (struct pending_send){*message, call.site, call.start};
        capture_request(scan->capture, &message->buffer, message->size, message->moment);
    }
    array_free(messages);
}

/* Returns false once no later send can be the first with a NaN. */
static bool check_next_send(struct message_scan *scan)
{
    struct pending_send send = scan->sends.items[scan->first_send++];

    array_compact_queue(scan->sends, scan->first_send);
    if (send.time > scan->search->first_nan_time + CLOCK_SKEW_SECONDS)
        return false;
    /* The replay of a rank that was killed can end before its journal does. */
    const uint8_t *bytes = capture_read(scan->capture, NULL);
    struct occurrence occurrence =
        bytes ? check_message(&send.message, bytes) : (struct occurrence){0};

    scan->search->unread_count += !bytes;
    occurrence.call = (struct call_id){scan->last_call.rank, send.message.moment.call};
    scan->engine->on_progress(scan->engine, occurrence.call.rank, occurrence.call.number);
    if (occurrence.is_nan ||
        (occurrence.location.size && int_map_increment(&scan->infinite_sites, send.site) == 1 &&
         g_hash_table_size(scan->infinite_sites) <= MAX_INFINITIES))
        add_occurrence(scan->search, occurrence);
    return !occurrence.is_nan;
}

bool search_messages(struct occurrence_search *search, struct replay_engine *engine, int rank,
                     GError **error)
{
    struct message_scan scan = {
        search, engine, {rank, 0}, .capture = capture_open(engine, rank, error)};
    uint32_t call_count = analysis_get_call_count(search->analysis, rank);

    if (!scan.capture)
        return false;
    do {
        while (scan.last_call.number < call_count && !capture_is_full(scan.capture))
            queue_next_call(&scan);
    } while (scan.first_send < scan.sends.count && check_next_send(&scan));
    capture_close(scan.capture);
    array_free(scan.sends);
    g_clear_pointer(&scan.infinite_sites, g_hash_table_unref);
    return true;
}
