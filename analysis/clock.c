/* Converts a journal offset to a time, by interpolating the samples taken while it grew. */
#include "analysis/index.h"
#include "support/digest.h"

/* Each sample has its own checksum, but only the file's digest detects truncation. */
static bool matches_digest(const struct rank_metadata *metadata, const char *path)
{
    const char *expected =
        metadata->digests ? g_hash_table_lookup(metadata->digests, TIMES_FILE) : NULL;
    g_autofree char *actual = expected ? compute_file_digest(path) : NULL;

    return g_strcmp0(actual, expected) == 0;
}

bool clock_read(struct journal *journal, GError **error)
{
    const struct rank_metadata *metadata = &journal->rank->metadata;
    g_autofree char *path = g_build_filename(journal->rank->trace, TIMES_FILE, NULL);
    g_autoptr(FILE) file = journal->words ? fopen(path, "re") : NULL;
    struct time_sample sample, last = {.end = metadata->started};

    if (!journal->error && !matches_digest(metadata, path))
        return set_error(error, "%s is damaged or missing.", path);
    journal->started = last.end;
    while (file && fread(&sample, sizeof sample, 1, file) == 1) {
        if (sample.checksum != compute_sample_checksum(&sample) ||
            (sample.word_count && sample.word_count < last.word_count) ||
            sample.word_count > journal->length)
            return set_error(error, "%s is damaged, or does not belong with %s.", path,
                             journal->path);
        if (!sample.word_count)
            journal->termination_time = sample.end;
        else if (sample.word_count == last.word_count)
            journal->last_poll = sample.end;
        else
            *array_append(journal->samples) = last = sample;
    }
    journal->ended = MAX(metadata->ended, MAX(last.end, journal->last_poll));
    if (!journal->termination_time)
        journal->termination_time = journal->ended;
    /* Samples are missing if the supervisor was killed, or the disk was full. */
    journal->has_times = last.word_count == journal->length;
    if (!journal->has_times)
        *array_append(journal->samples) =
            (struct time_sample){last.end, journal->ended, journal->length, 0};
    return true;
}

double clock_get_time(const struct journal *journal, uint32_t offset)
{
    const struct time_sample *samples = journal->samples.items;
    uint32_t index = BISECT(i, 0, journal->samples.count, samples[i].word_count <= offset);

    if (index == journal->samples.count)
        return journal->ended;
    struct time_sample sample = samples[index];
    uint64_t base = index ? samples[index - 1].word_count : 0;
    return sample.start + (sample.end - sample.start) * (double)(offset - base) /
                              (double)(sample.word_count - base);
}
