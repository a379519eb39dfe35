/*
 * Runs the whole analysis on the concatenated journals of a job. Their checksums are recomputed
 * first, since every mutation would otherwise be rejected.
 */
#include <string.h>
#include <sys/stat.h>

#include "analysis/verdict.h"
#include "common/journal_format.h"
#include "replaytest/fuzz/fuzz.h"

enum { MAX_RANKS = 4 };

static void write_rank(int rank, const uint8_t *data, size_t length)
{
    static const char metadata[] = "{\"mpi\": \"any\", \"signal\": 15, \"stopped_by\": 15}";
    g_autofree char *trace = get_rank_path(NULL, rank, RANK_TRACE);
    g_autofree char *json = get_rank_path(NULL, rank, RANK_METADATA);
    g_autofree char *path = g_strdup_printf("%s/" JOURNAL_FILE, trace);
    g_autofree uint64_t *words = memcpy(g_new(uint64_t, length + 1), data, length * 8);
    struct journal_header *header = (void *)words;
    uint64_t hash = 0;

    for (size_t i = HEADER_WORDS; i < length; i++)
        hash = journal_hash(hash, words[i]);
    if (length >= HEADER_WORDS) {
        header->commit = journal_pack_checked(length, hash);
        header->polls = journal_pack_checked(header->polls >> CHECK_BITS, 0);
    }
    mkdir(trace, 0700);
    fuzz_file(path, words, length * 8);
    fuzz_file(json, metadata, strlen(metadata));
}

static void decode_call(struct analysis *analysis, struct call_id id)
{
    struct call call = analysis_get_call(analysis, id);

    analysis_get_stack(analysis, id.rank, call.site);
    for (uint32_t i = 0; i < call.completions; i++)
        analysis_get_completion(analysis, id, i);
    for (uint32_t i = 0; i < call.transfers; i++) {
        struct transfer transfer = analysis_get_transfer(analysis, id, i), candidates[2];

        if (transfer.pairing == PAIRING_AMBIGUOUS)
            analysis_get_candidates(analysis, &transfer, candidates, G_N_ELEMENTS(candidates));
    }
}

void fuzz(const uint8_t *data, size_t size)
{
    int ranks = 0;

    for (const uint8_t *end = data + size, *next; data < end && ranks < MAX_RANKS; data = next) {
        next = memmem(data + 1, end - data - 1, JOURNAL_MAGIC, strlen(JOURNAL_MAGIC));
        next = next ? next : end;
        write_rank(ranks++, data, (next - data) / 8);
    }
    for (int rank = ranks; rank < MAX_RANKS; rank++) {
        g_autofree char *json = get_rank_path(NULL, rank, RANK_METADATA);

        remove(json);
    }
    g_autofree char *job = g_strdup_printf("{\"format\": 1, \"size\": %d}", ranks);
    fuzz_file(JOB_FILE, job, strlen(job));
    struct recording *recording = recording_open(".", NULL, NULL);
    struct analysis *analysis = recording ? analysis_open(recording, NULL) : NULL;

    for (int rank = 0; analysis && rank < ranks; rank++)
        for (uint32_t number = 1; number <= analysis_get_call_count(analysis, rank); number++)
            decode_call(analysis, (struct call_id){rank, number});
    if (analysis)
        diagnose_job(analysis);
    if (recording)
        recording_close(recording);
}
