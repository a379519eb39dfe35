/* Pairing, verdicts and validation, on synthetic journals and on the stored fixtures. */
#include "unit.h"

#include <signal.h>

#include "analysis/findings.h"
#include "analysis/partners.h"
#include "support/files.h"

enum { RANK_COUNT = 3, WORLD = 1, INT_TYPE = 1, REQUEST = 77 };
enum site { SITE_SEND = 1, SITE_RECV, SITE_IRECV, SITE_WAIT, SITE_BCAST, SITE_BARRIER, SITE_END };

struct job {
    char *directory;
    GByteArray *journals[RANK_COUNT];
    struct recording *recording;
};

static struct job job;

static void append_record(int rank, enum record_type type, uint32_t id, uint32_t value)
{
    uint64_t word = encode_record(type, id, value);

    g_byte_array_append(job.journals[rank], (void *)&word, sizeof word);
}

static void append_definition(int rank, enum record_type type, uint32_t id, const void *body,
                              size_t size)
{
    append_record(rank, type, id, size / sizeof(uint64_t));
    g_byte_array_append(job.journals[rank], body, size);
}

static void define_site(int rank, enum site site, const char *function, enum call_kind kind,
                        uint32_t traits)
{
    struct site_record record = {.kind = kind, .traits = traits};

    g_strlcpy(record.function, function, sizeof record.function);
    append_definition(rank, RECORD_SITE, site, &record, sizeof record);
}

static int create_job(void **state G_GNUC_UNUSED)
{
    job = (struct job){.directory = g_dir_make_tmp("rrmpi-analysis-XXXXXX", NULL)};
    for (int rank = 0; rank < RANK_COUNT; rank++) {
        struct journal_header header = {JOURNAL_MAGIC, .version = JOURNAL_VERSION};
        struct context_record world = {ORIGIN_WORLD, .rank = rank, .size = RANK_COUNT};
        struct datatype_record type = {4, 4, 0, 4};

        job.journals[rank] =
            g_byte_array_append(g_byte_array_new(), (void *)&header, sizeof header);
        append_record(rank, RECORD_THREAD, 0, 0);
        append_definition(rank, RECORD_CONTEXT, WORLD, &world, sizeof world);
        append_definition(rank, RECORD_DATATYPE, INT_TYPE, &type, sizeof type);
        define_site(rank, SITE_SEND, "MPI_Send", KIND_SEND, 0);
        define_site(rank, SITE_RECV, "MPI_Recv", KIND_RECEIVE, 0);
        define_site(rank, SITE_IRECV, "MPI_Irecv", KIND_RECEIVE, NONBLOCKING);
        define_site(rank, SITE_WAIT, "MPI_Wait", KIND_WAIT, 0);
        define_site(rank, SITE_BCAST, "MPI_Bcast", KIND_COLLECTIVE,
                    COLLECTIVE | FROM_ROOT | UNIFORM);
        define_site(rank, SITE_BARRIER, "MPI_Barrier", KIND_COLLECTIVE, COLLECTIVE);
    }
    return 0;
}

static int remove_job(void **state G_GNUC_UNUSED)
{
    g_clear_pointer(&job.recording, recording_close);
    for (int rank = 0; rank < RANK_COUNT; rank++)
        g_byte_array_unref(job.journals[rank]);
    remove_tree(job.directory);
    g_free(job.directory);
    return 0;
}

static void begin_call(int rank, enum site site, int peer, int tag, uint32_t count)
{
    bool sends = site == SITE_SEND || site == SITE_BCAST;
    struct transfer_record record = {
        {sends ? RECORD_SEND : RECORD_RECEIVE, INT_TYPE, peer}, tag, count, .address = 0x1000};

    append_record(rank, RECORD_CALL, site, WORLD);
    g_byte_array_append(job.journals[rank], (void *)&record, sizeof record);
}

static void end_call(int rank)
{
    append_record(rank, RECORD_RETURN, 0, 0);
}

static void append_status(int rank, int source, int tag, int64_t bytes)
{
    struct status_record status = {source, tag, bytes};

    g_byte_array_append(job.journals[rank], (void *)&status, sizeof status);
}

static void add_send(int rank, int peer, int tag, uint32_t count)
{
    begin_call(rank, SITE_SEND, peer, tag, count);
    end_call(rank);
}

static void end_receive(int rank, int source, int tag, int64_t bytes)
{
    append_record(rank, RECORD_RECEIVED, 0, 0);
    append_status(rank, source, tag, bytes);
}

static void write_journal(int rank, const char *trace)
{
    g_autofree char *path = g_build_filename(trace, JOURNAL_FILE, NULL);
    const GByteArray *bytes = job.journals[rank];

    assert_true(make_private_directory(trace));
    assert_true(g_file_set_contents(path, (void *)bytes->data, bytes->len, NULL));
}

static void update_checksums(void)
{
    for (int rank = 0; rank < RANK_COUNT; rank++) {
        uint64_t *words = (void *)job.journals[rank]->data, hash = 0;
        struct journal_header *header = (void *)words;
        size_t word_count = job.journals[rank]->len / sizeof *words;

        for (size_t i = HEADER_WORDS; i < word_count; i++)
            hash = journal_hash(hash, words[i]);
        header->commit = journal_pack_checked(word_count, hash);
        header->polls = journal_pack_checked(0, 0);
    }
}

/* Writes the job as one that the launcher stopped with SIGTERM, and opens it. */
static struct analysis *write_and_open_job(GError **error)
{
    g_autofree char *job_path = get_job_path(job.directory);
    g_autofree char *job_text = g_strdup_printf("{\"format\": 1, \"size\": %d}", RANK_COUNT);

    assert_true(g_file_set_contents(job_path, job_text, -1, NULL));
    for (int rank = 0; rank < RANK_COUNT; rank++) {
        g_autofree char *trace = get_rank_path(job.directory, rank, RANK_TRACE);
        g_autofree char *path = get_rank_path(job.directory, rank, RANK_METADATA);
        g_autofree char *text = g_strdup_printf(
            "{\"mpi\": \"any\", \"started\": 1.0, \"stopped_at\": 8.0, \"ended\": 9.0, "
            "\"signal\": %d, \"stopped_by\": %d}",
            SIGTERM, SIGTERM);

        write_journal(rank, trace);
        assert_true(g_file_set_contents(path, text, -1, NULL));
    }
    job.recording = recording_open(job.directory, NULL, NULL);
    assert_non_null(job.recording);
    return analysis_open(job.recording, error);
}

static struct analysis *open_job(void)
{
    update_checksums();
    struct analysis *analysis = write_and_open_job(NULL);
    assert_non_null(analysis);
    return analysis;
}

static void assert_journal_error(int rank, const char *expected_suffix)
{
    struct analysis *analysis = write_and_open_job(NULL);

    assert_true(g_str_has_suffix(analysis_get_journal_error(analysis, rank), expected_suffix));
    assert_int_equal(analysis_get_call_count(analysis, rank), 0);
    assert_null(analysis_get_journal_error(analysis, !rank));
}

static struct transfer get_transfer(struct analysis *analysis, int rank, uint32_t number)
{
    return analysis_get_transfer(analysis, (struct call_id){rank, number}, 0);
}

static void assert_match(struct transfer transfer, int expected_rank, uint32_t expected_number)
{
    assert_int_equal(transfer.pairing, PAIRING_EXACT);
    assert_int_equal(transfer.match.rank, expected_rank);
    assert_int_equal(transfer.match.number, expected_number);
}

static void test_pair_messages_by_tag_and_order(void **state G_GNUC_UNUSED)
{
    static const int receive_tags[] = {9, 5, 5};

    add_send(0, 1, 5, 1);
    add_send(0, 1, 9, 1);
    add_send(0, 1, 5, 1);
    add_send(0, 1, 5, 1);
    for (size_t i = 0; i < G_N_ELEMENTS(receive_tags); i++) {
        begin_call(1, SITE_RECV, 0, receive_tags[i], 8);
        end_receive(1, 0, receive_tags[i], 4);
    }
    struct analysis *analysis = open_job();

    assert_match(get_transfer(analysis, 1, 1), 0, 2);
    assert_match(get_transfer(analysis, 1, 2), 0, 1);
    assert_match(get_transfer(analysis, 0, 3), 1, 3);
    assert_int_equal(get_transfer(analysis, 1, 1).bytes, 4);
    assert_int_equal(get_transfer(analysis, 0, 4).pairing, PAIRING_NONE);
}

static void test_resolve_wildcards_from_status(void **state G_GNUC_UNUSED)
{
    add_send(0, 1, 5, 1);
    add_send(2, 1, 6, 2);
    begin_call(1, SITE_IRECV, PEER_ANY, TAG_ANY, 8);
    end_call(1);
    append_record(1, RECORD_CREATED, 1, REQUEST);
    append_record(1, RECORD_CALL, SITE_WAIT, 0);
    append_record(1, RECORD_USES, 1, REQUEST);
    end_call(1);
    append_record(1, RECORD_COMPLETED, 1, REQUEST);
    append_status(1, 2, 6, 8);
    struct analysis *analysis = open_job();
    struct transfer receive = analysis_get_completion(analysis, (struct call_id){1, 2}, 0);

    assert_int_equal(analysis_get_call(analysis, (struct call_id){1, 2}).completions, 1);
    assert_match(receive, 2, 1);
    assert_true(receive.any_source && receive.any_tag);
    assert_int_equal(receive.tag, 6);
    assert_int_equal(receive.completed_by, 2);
    assert_int_equal(get_transfer(analysis, 0, 1).pairing, PAIRING_NONE);
}

static void test_report_ambiguity_after_incomplete_wildcard(void **state G_GNUC_UNUSED)
{
    struct transfer candidates[4];

    add_send(0, 1, 5, 1);
    add_send(0, 1, 5, 1);
    begin_call(1, SITE_IRECV, PEER_ANY, 5, 1);
    end_call(1);
    begin_call(1, SITE_RECV, 0, 5, 1);
    end_receive(1, 0, 5, 4);
    struct analysis *analysis = open_job();
    struct transfer receive = get_transfer(analysis, 1, 2);

    assert_int_equal(get_transfer(analysis, 1, 1).pairing, PAIRING_UNKNOWN);
    assert_int_equal(receive.pairing, PAIRING_AMBIGUOUS);
    assert_int_equal(analysis_get_candidates(analysis, &receive, candidates, 4), 2);
    assert_int_equal(candidates[1].call.number, 2);
}

static void test_find_deadlock_cycle_and_near_miss(void **state G_GNUC_UNUSED)
{
    add_send(1, 0, 7, 1);
    begin_call(0, SITE_RECV, 1, 0, 1);
    begin_call(1, SITE_RECV, 0, 0, 1);
    begin_call(2, SITE_RECV, 0, 0, 1);
    struct diagnosis diagnosis = diagnose_job(open_job());

    assert_int_equal(diagnosis.verdict, VERDICT_DEADLOCK);
    assert_string_equal(diagnosis.summary, "ranks 0-1 wait in a cycle");
    assert_int_equal(diagnosis.culprit_count, 2);
    assert_int_equal(diagnosis.cycle_length, 2);
    assert_int_equal(diagnosis.cycle[1].rank, 1);
    assert_int_equal(diagnosis.cycle[1].number, 2);
    assert_int_equal(diagnosis.findings->unmatched_send_count, 1);
    assert_int_equal(diagnosis.findings->unmatched_sends.items[0].miss, MISS_TAG);
}

static void test_report_busy_rank_as_hang(void **state G_GNUC_UNUSED)
{
    begin_call(0, SITE_RECV, 1, 0, 1);
    struct diagnosis diagnosis = diagnose_job(open_job());

    assert_int_equal(diagnosis.verdict, VERDICT_HANG);
    assert_string_equal(diagnosis.summary, "rank 1 stayed busy outside MPI, and others waited");
}

static void test_find_mismatched_collective(void **state G_GNUC_UNUSED)
{
    begin_call(0, SITE_BCAST, 0, 0, 1);
    append_record(1, RECORD_CALL, SITE_BARRIER, WORLD);
    begin_call(2, SITE_BCAST, 0, 0, 1);
    struct diagnosis diagnosis = diagnose_job(open_job());

    assert_int_equal(diagnosis.verdict, VERDICT_DEADLOCK);
    assert_string_equal(diagnosis.findings->mismatched_property, "function");
    assert_int_equal(diagnosis.culprit_count, 1);
    assert_int_equal(diagnosis.culprits[0], 1);
}

static void test_find_partners_of_broadcast(void **state G_GNUC_UNUSED)
{
    for (int rank = 0; rank < RANK_COUNT; rank++) {
        begin_call(rank, SITE_BCAST, 2, 0, 1);
        end_call(rank);
    }
    struct analysis *analysis = open_job();
    struct partners senders =
        find_partner_calls(analysis, (struct call_id){0, 1}, DIRECTION_RECEIVE);

    assert_int_equal(senders.count, 1);
    assert_int_equal(senders.calls[0].rank, 2);
    assert_false(find_partner_calls(analysis, (struct call_id){0, 1}, DIRECTION_SEND).communicates);
    assert_int_equal(find_partner_calls(analysis, (struct call_id){2, 1}, DIRECTION_SEND).count, 2);
}

static void test_describe_collective_variants(void **state G_GNUC_UNUSED)
{
    struct call call = {.function = "MPI_Igather_c", .nonblocking = true, .traits = TO_ROOT};
    struct collective collective = describe_collective(&call);

    assert_int_equal(collective.operation, OPERATION_GATHER);
    assert_true(collective.to_root && !collective.from_root && !collective.is_basic_form);
    collective = describe_collective(&(struct call){.function = "MPI_Reduce_scatter_block"});
    assert_int_equal(collective.operation, OPERATION_REDUCE_SCATTER_BLOCK);
    assert_true(collective.is_basic_form && collective.layout & LAYOUT_REDUCED);
    collective = describe_collective(&(struct call){.function = "MPI_Bcast_init"});
    assert_true(collective.operation == OPERATION_BCAST && !collective.is_basic_form);
    collective = describe_collective(&(struct call){.function = "MPI_Start"});
    assert_int_equal(collective.operation, OPERATION_OTHER);
}

static void test_reject_missing_call(void **state G_GNUC_UNUSED)
{
    g_autoptr(GError) error = NULL;

    add_send(0, 1, 5, 1);
    struct analysis *analysis = open_job();

    assert_true(analysis_check_call(analysis, (struct call_id){0, 1}, NULL));
    assert_false(analysis_check_call(analysis, (struct call_id){RANK_COUNT, 1}, NULL));
    assert_false(analysis_check_call(analysis, (struct call_id){0, 2}, &error));
    assert_string_equal(error->message, "rank 0 has no call 2, only calls 1 to 1.");
}

static void test_reject_wrong_checksum(void **state G_GNUC_UNUSED)
{
    begin_call(1, SITE_SEND, 0, 5, 1);
    update_checksums();
    job.journals[1]->data[job.journals[1]->len - 4] ^= 1;
    assert_journal_error(1, "rank-1/" JOURNAL_FILE " is damaged.");
}

static void test_reject_undefined_site(void **state G_GNUC_UNUSED)
{
    append_record(2, RECORD_CALL, SITE_END, WORLD);
    update_checksums();
    assert_journal_error(2, "rank-2/" JOURNAL_FILE " is damaged.");
}

static void test_reject_truncated_journal(void **state G_GNUC_UNUSED)
{
    update_checksums();
    g_byte_array_set_size(job.journals[0], job.journals[0]->len - sizeof(uint64_t));
    assert_journal_error(0, "its size does not match the length in its header.");
}

static struct diagnosis diagnose_fixture(const char *name)
{
    g_autofree char *directory = g_path_get_dirname(__FILE__);
    g_autofree char *path =
        g_build_filename(directory, "../fixtures/format-1-journal-1", name, NULL);

    job.recording = recording_open(path, NULL, NULL);
    assert_non_null(job.recording);
    struct analysis *analysis = analysis_open(job.recording, NULL);
    assert_non_null(analysis);
    return diagnose_job(analysis);
}

static void test_diagnose_stored_crash(void **state G_GNUC_UNUSED)
{
    assert_string_equal(diagnose_fixture("crash").summary, "rank 0 crashed with SIGSEGV");
}

static void test_diagnose_stored_deadlock(void **state G_GNUC_UNUSED)
{
    struct diagnosis diagnosis = diagnose_fixture("deadlock");

    assert_int_equal(diagnosis.cycle_length, 3);
    assert_int_equal(diagnosis.cycle[1].rank, 2);
}

#define JOB_TEST(test) cmocka_unit_test_setup_teardown(test, create_job, remove_job)

RUN_TESTS(JOB_TEST(test_pair_messages_by_tag_and_order),
          JOB_TEST(test_resolve_wildcards_from_status),
          JOB_TEST(test_report_ambiguity_after_incomplete_wildcard),
          JOB_TEST(test_find_deadlock_cycle_and_near_miss), JOB_TEST(test_report_busy_rank_as_hang),
          JOB_TEST(test_find_mismatched_collective), JOB_TEST(test_find_partners_of_broadcast),
          JOB_TEST(test_describe_collective_variants), JOB_TEST(test_reject_missing_call),
          JOB_TEST(test_reject_wrong_checksum), JOB_TEST(test_reject_undefined_site),
          JOB_TEST(test_reject_truncated_journal), JOB_TEST(test_diagnose_stored_crash),
          JOB_TEST(test_diagnose_stored_deadlock))
