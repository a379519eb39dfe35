/* Paths, metadata, rank reservation and archives, in a temporary directory. */
#include "unit.h"

#include <fcntl.h>
#include <unistd.h>

#include "recording/archive.h"
#include "recording/job.h"
#include "support/files.h"

static int enter_directory(void **state)
{
    *state = g_dir_make_tmp("rrmpi-unit-XXXXXX", NULL);
    return chdir(*state) || setenv("RRMPI_DIR", *state, 1) || setenv("XDG_CACHE_HOME", *state, 1);
}

static int remove_directory(void **state)
{
    remove_tree(*state);
    return 0;
}

static void test_rank_paths_round_trip(void **state G_GNUC_UNUSED)
{
    for (enum rank_file file = 0; file < RANK_FILE_COUNT; file++) {
        g_autofree char *path = get_rank_path("/a/rank-9", 12, file);

        for (enum rank_file other = 0; other < RANK_FILE_COUNT; other++)
            assert_int_equal(parse_rank_path(path, other), other == file ? 12 : -1);
    }
    assert_int_equal(parse_rank_path("rank-", RANK_TRACE), -1);
}

static void test_metadata_distinguishes_zero_from_absent(void **state G_GNUC_UNUSED)
{
    struct rank_metadata saved, loaded;

    rank_metadata_init(&saved);
    rank_metadata_init(&loaded);
    saved.exit_code = 0;
    saved.mode = RR_SOFT;
    saved.started = 1.5;
    rank_metadata_add_report(&saved, "a report");
    assert_true(rank_metadata_save(&saved, "metadata", NULL));
    assert_true(rank_metadata_load(&loaded, "metadata", NULL));
    assert_int_equal(loaded.exit_code, 0);
    assert_int_equal(loaded.spawned_as, -1);
    assert_int_equal(loaded.mode, RR_SOFT);
    assert_true(loaded.started == 1.5);
    assert_string_equal(loaded.unsafe_reports[0], "a report");
    assert_null(loaded.digests);
    rank_metadata_clear(&saved);
    rank_metadata_clear(&loaded);
}

static void test_metadata_rejects_wrong_checksum_and_later_format(void **state G_GNUC_UNUSED)
{
    g_autoptr(GError) checksum_error = NULL, format_error = NULL;
    struct job_metadata job = {0};

    g_file_set_contents("edited", "{\"format\": 1, \"check\": \"0\"}", -1, NULL);
    assert_false(job_metadata_load(&job, "edited", &checksum_error));
    assert_non_null(strstr(checksum_error->message, "does not match"));
    g_file_set_contents("later", "{\"format\": 99}", -1, NULL);
    assert_false(job_metadata_load(&job, "later", &format_error));
    assert_non_null(strstr(format_error->message, "has format 99"));
    job_metadata_clear(&job);
}

static void test_rank_is_reserved_once(void **state G_GNUC_UNUSED)
{
    struct job_request request = {"job", .command = (char *[]){"app", NULL},
                                  .launch = {.launched = true, .rank = 1, .size = 3}};
    struct rank_reservation first, second;
    g_autoptr(GError) error = NULL;

    assert_true(job_reserve_rank(&request, &first, &error));
    struct recording *recording = recording_open("job", NULL, NULL);

    assert_int_equal(recording->rank_count, 3);
    assert_true(rank_is_recording(&recording->ranks[1]));
    assert_false(rank_is_recording(&recording->ranks[0]));
    request.is_spawned = true;
    assert_true(job_reserve_rank(&request, &second, &error));
    assert_int_equal(second.rank.number, 3);
    request.is_spawned = false;
    assert_false(job_reserve_rank(&request, &second, &error));
    assert_non_null(strstr(error->message, "never overwrites"));
    recording_close(recording);
}

static void ignore_progress(double fraction G_GNUC_UNUSED, const char *detail G_GNUC_UNUSED)
{
}

static void test_archive_stores_equal_files_once(void **state G_GNUC_UNUSED)
{
    g_autoptr(GHashTable) files = g_hash_table_new(g_str_hash, g_str_equal);
    g_autofree char *contents = NULL;
    int fd = creat("archive", 0600);

    g_file_set_contents("first", "12345", -1, NULL);
    g_file_set_contents("second", "12345", -1, NULL);
    g_hash_table_insert(files, "a", "first");
    g_hash_table_insert(files, "b/c", "second");
    assert_int_equal(write_archive(fd, "archive", files, ignore_progress, NULL), 5);
    close(fd);
    g_autofree char *directory = unpack_archive("archive", NULL, NULL);
    g_autofree char *path = g_build_filename(directory, "b/c", NULL);

    assert_true(g_file_get_contents(path, &contents, NULL, NULL));
    assert_string_equal(contents, "12345");
    assert_int_equal(truncate("archive", 40), 0);
    assert_null(unpack_archive("archive", NULL, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rank_paths_round_trip),
        cmocka_unit_test(test_metadata_distinguishes_zero_from_absent),
        cmocka_unit_test(test_metadata_rejects_wrong_checksum_and_later_format),
        cmocka_unit_test(test_rank_is_reserved_once),
        cmocka_unit_test(test_archive_stores_equal_files_once),
    };

    return cmocka_run_group_tests(tests, enter_directory, remove_directory);
}
