/* job.json and a rank's metadata. The input is the two, with a zero byte between them. */
#include <string.h>

#include "recording/recording.h"
#include "replaytest/fuzz/fuzz.h"

void fuzz(const uint8_t *data, size_t size)
{
    size_t first = strnlen((const char *)data, size), gap = first < size;

    fuzz_file("job.json", data, first);
    fuzz_file("rank-0.json", data + first + gap, size - first - gap);
    g_autoptr(GError) error = NULL;
    struct recording *recording = recording_open(".", NULL, &error);

    if (!recording)
        return;
    if (recording_select_ranks(recording, "0", &error)) {
        rank_load(recording->ranks, &error);
        free(rank_describe_exit(recording->ranks));
        json_decref(rank_metadata_to_json(&recording->ranks->metadata));
    }
    recording_close(recording);
}
