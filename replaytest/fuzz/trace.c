/*
 * rr's header, and its events, mappings and tasks. The input is the header, then "||", then the
 * messages of the other three. Those are compressed here, so that mutations reach their parsers.
 */
#include <string.h>

#include "replaytest/fuzz/fuzz.h"
#include "rr/events.h"
#include "rr/maps.h"

static bool rename_backing_file(const struct map *map, void *context, GError **error)
{
    return map_set_backing_file(map, context, error);
}

void fuzz(const uint8_t *data, size_t size)
{
    static const char *const stream_files[] = {RR_EVENTS_FILE, RR_MMAPS_FILE, RR_TASKS_FILE};
    const uint8_t *separator = memmem(data, size, "||", 2), *end = data + size;
    GByteArray messages = {(uint8_t *)(separator ? separator + 2 : end),
                           separator ? end - separator - 2 : 0};

    fuzz_file(RR_VERSION_FILE, data, (separator ? separator : end) - data);
    for (size_t i = 0; i < G_N_ELEMENTS(stream_files); i++) {
        /* If `size` is odd they stay uncompressed, to exercise the block parser. */
        fuzz_file(stream_files[i], messages.data, messages.len);
        if (size % 2 == 0)
            stream_replace_tail(stream_files[i], (struct stream_position){0}, &messages);
    }
    events_repair(".", NULL, NULL);
    maps_rewrite(".", RR_MMAPS_FILE, rename_backing_file, "another name", NULL);
    events_find_last_exec(".", 1);
}
