/* What the searches of messages and of output have in common. */
#include "replay/nan_occurrence.h"

#include <math.h>

void add_occurrence(struct occurrence_search *search, struct occurrence occurrence)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&search->lock);

    if (occurrence.call.number &&
        occurrence.call.number <= analysis_get_call_count(search->analysis, occurrence.call.rank))
        occurrence.time = analysis_get_call(search->analysis, occurrence.call).start;
    if (occurrence.is_nan && occurrence.time < search->first_nan_time)
        search->first_nan_time = occurrence.time;
    g_array_append_val(search->occurrences, occurrence);
}

size_t find_non_finite(const uint8_t *bytes, size_t size, size_t element_size)
{
    size_t first_infinity = size;

    for (size_t offset = 0; offset + element_size <= size; offset += element_size) {
        double number = decode_float(bytes + offset, element_size);

        if (isnan(number))
            return offset;
        if (isinf(number))
            first_infinity = MIN(first_infinity, offset);
    }
    return first_infinity;
}
