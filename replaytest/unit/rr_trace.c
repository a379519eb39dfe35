/* rr's trace files: packed messages, compressed streams, mappings, events and finalization. */
#include "unit.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rr/events.h"
#include "rr/finalize.h"
#include "rr/maps.h"
#include "support/files.h"

/* From rr_trace.capnp. */
#define HEADER_CPU 0, 32
#define FRAME_KIND 48, 16
#define FRAME_SYSCALL 224, 32
enum { EVENT_SYSCALL = 11, DATA_WORD_COUNT = 11, POINTER_COUNT = 2 };

/* Each test runs in a temporary directory, which serves as the trace. */
static int enter_directory(void **state)
{
    *state = g_dir_make_tmp("rrmpi-unit-XXXXXX", NULL);
    return chdir(*state);
}

static int remove_directory(void **state)
{
    remove_tree(*state);
    g_free(*state);
    return chdir("/");
}

/* Returns a message of one segment, whose root struct is all zero. */
static GByteArray *create_message(void)
{
    uint64_t words[2 + DATA_WORD_COUNT + POINTER_COUNT] = {
        (uint64_t)(1 + DATA_WORD_COUNT + POINTER_COUNT) << 32,
        (uint64_t)DATA_WORD_COUNT << 32 | (uint64_t)POINTER_COUNT << 48};

    return g_byte_array_append(g_byte_array_new(), (uint8_t *)words, sizeof words);
}

static void write_stream(const char *path, const GByteArray *contents)
{
    assert_true(g_file_set_contents(path, "", 0, NULL));
    assert_true(stream_replace_tail(path, (struct stream_position){0}, contents));
}

static void assert_stream_equal(const char *path, const GByteArray *expected)
{
    AUTO_STREAM stream = {0};

    assert_true(stream_open(&stream, path, NULL));
    for (guint i = 0; i < expected->len; i++)
        assert_int_equal(stream_read_byte(&stream), expected->data[i]);
    assert_false(stream_has_more(&stream));
    assert_false(stream.is_damaged);
}

/* Writes a trace on CPU 3 that maps the file "input", and calls getpid and `last_syscall`. */
static void write_trace(int last_syscall)
{
    g_autoptr(GByteArray) header = create_message(), frame = create_message();
    g_autoptr(GByteArray) map = create_message(), packed = g_byte_array_new();

    capnp_set(capnp_get_root(header), HEADER_CPU, 3);
    capnp_write(header, g_byte_array_append(packed, (const uint8_t *)"85\n", 3));
    assert_true(g_file_set_contents(RR_VERSION_FILE, (char *)packed->data, packed->len, NULL));

    capnp_set(capnp_get_root(frame), FRAME_KIND, EVENT_SYSCALL);
    capnp_set(capnp_get_root(frame), FRAME_SYSCALL, SYS_getpid);
    capnp_write(frame, g_byte_array_set_size(packed, 0));
    capnp_set(capnp_get_root(frame), FRAME_SYSCALL, last_syscall);
    capnp_write(frame, packed);
    write_stream(RR_EVENTS_FILE, packed);

    capnp_set(capnp_get_root(map), MAP_SOURCE, SOURCE_FILE);
    capnp_set(capnp_get_root(map), MAP_MODE_AND_UID, 0644);
    assert_true(capnp_set_text(capnp_get_root(map), MAP_ORIGINAL_NAME, "/data/input"));
    assert_true(capnp_set_text(capnp_get_root(map), MAP_BACKING_NAME, "input"));
    capnp_write(map, g_byte_array_set_size(packed, 0));
    write_stream(RR_MMAPS_FILE, packed);

    assert_true(g_file_set_contents("input", "contents", -1, NULL));
    assert_true(g_file_set_contents(RR_DATA_FILE, "", 0, NULL));
    assert_true(g_file_set_contents(RR_TASKS_FILE, "", 0, NULL));
}

static void test_unpack_runs_of_zero_and_literal_words(void **state G_GNUC_UNUSED)
{
    static const char packed[] = "\x10\x04"
                                 "\0\1"
                                 "\377abcdefgh\1ijklmnop";
    static const char expected[] = "\0\0\0\0\4\0\0\0"
                                   "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0abcdefghijklmnop";
    AUTO_STREAM stream = {.block = g_byte_array_new()};
    g_autoptr(GByteArray) message = g_byte_array_new();

    g_byte_array_append(stream.block, (const uint8_t *)packed, sizeof packed - 1);
    assert_true(capnp_read(&stream, message));
    assert_int_equal(message->len, sizeof expected - 1);
    assert_memory_equal(message->data, expected, message->len);
    assert_false(capnp_read(&stream, message));
    assert_false(stream.is_damaged);
}

static void test_preserve_fields_through_packing(void **state G_GNUC_UNUSED)
{
    g_autoptr(GByteArray) message = create_message(), copy = g_byte_array_new();
    AUTO_STREAM stream = {.block = g_byte_array_new()};
    struct capnp_object root = capnp_get_root(message);

    capnp_set(root, 64, 64, UINT64_MAX);
    capnp_set(root, 80, 16, 0x1234);
    capnp_set(root, (size_t)DATA_WORD_COUNT * 64, 64, 7);
    assert_true(capnp_set_text(root, 1, "more than one word"));
    assert_false(capnp_set_text(root, POINTER_COUNT, "out of bounds"));
    capnp_write(message, stream.block);
    assert_true(capnp_read(&stream, copy));

    root = capnp_get_root(copy);
    g_autofree char *absent = capnp_get_text(root, 0), *text = capnp_get_text(root, 1);
    assert_int_equal(capnp_get(root, 64, 64), 0xffffffff1234ffff);
    assert_int_equal(capnp_get(root, (size_t)DATA_WORD_COUNT * 64, 64), 0);
    assert_string_equal(absent, "");
    assert_string_equal(text, "more than one word");
}

static void test_reject_truncated_message(void **state G_GNUC_UNUSED)
{
    g_autoptr(GByteArray) message = create_message();
    AUTO_STREAM stream = {.block = g_byte_array_new()};

    capnp_write(message, stream.block);
    g_byte_array_set_size(stream.block, stream.block->len - 1);
    assert_false(capnp_read(&stream, message));
    assert_true(stream.is_damaged);
}

static void test_replace_tail_within_second_block(void **state G_GNUC_UNUSED)
{
    enum { SIZE = 5 << 19, PREFIX_SIZE = (1 << 20) + 100 };
    g_autoptr(GByteArray) contents = g_byte_array_set_size(g_byte_array_new(), SIZE);
    GByteArray tail = {(uint8_t *)"tail", 4};
    AUTO_STREAM stream = {0};

    for (size_t i = 0; i < SIZE; i++)
        contents->data[i] = i % 251;
    write_stream("stream", contents);
    assert_stream_equal("stream", contents);
    assert_true(stream_open(&stream, "stream", NULL));
    for (size_t i = 0; i < PREFIX_SIZE; i++)
        stream_read_byte(&stream);
    assert_int_equal(stream.position.offset, 100);
    assert_true(stream_replace_tail("stream", stream.position, &tail));
    g_byte_array_append(g_byte_array_set_size(contents, PREFIX_SIZE), tail.data, tail.len);
    assert_stream_equal("stream", contents);
}

static void test_report_damaged_and_missing_files(void **state G_GNUC_UNUSED)
{
    g_autoptr(GError) damaged = NULL, missing = NULL;
    struct trace_summary summary;

    write_trace(SYS_getpid);
    assert_int_equal(truncate(RR_EVENTS_FILE, 12), 0);
    assert_false(events_read_summary(".", &summary, &damaged));
    assert_string_equal(damaged->message, "./events is damaged");
    assert_int_equal(unlink(RR_VERSION_FILE), 0);
    assert_false(events_read_summary(".", &summary, &missing));
    assert_string_equal(missing->message, "rr was killed before it closed .");
}

static void test_remove_trailing_exec(void **state G_GNUC_UNUSED)
{
    struct trace_summary summary;

    write_trace(SYS_execve);
    assert_true(events_read_summary(".", &summary, NULL));
    assert_int_equal(summary.events, 2);
    assert_int_equal(summary.cpu, 3);
    assert_false(summary.has_ticks);
    assert_true(events_repair(".", NULL, NULL));
    assert_true(events_read_summary(".", &summary, NULL));
    assert_int_equal(summary.events, 1);
}

static bool rename_backing_file(const struct map *map, void *name, GError **error)
{
    return map_set_backing_file(map, name, error);
}

static bool describe_mapping(const struct map *map, void *output, GError **error G_GNUC_UNUSED)
{
    g_string_append_printf(output, "%s %s %d;", map->original, map->path,
                           map_refers_to_original(map));
    return true;
}

static void test_rewrite_backing_file(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) output = g_string_new("");

    write_trace(SYS_getpid);
    assert_true(maps_read(".", describe_mapping, output, NULL));
    assert_true(maps_rewrite(".", RR_MMAPS_FILE, rename_backing_file, "a longer name", NULL));
    assert_true(maps_read(".", describe_mapping, output, NULL));
    assert_string_equal(output->str, "/data/input ./input 1;/data/input ./a longer name 0;");
}

static void test_detect_change_after_finalization(void **state G_GNUC_UNUSED)
{
    struct rank rank = {.trace = ".", .metadata_path = "metadata.json"};
    g_autoptr(GError) error = NULL;

    write_trace(SYS_getpid);
    rank_metadata_init(&rank.metadata);
    assert_true(finalize_trace(&rank, NULL, NULL));
    assert_true(rank_metadata_save(&rank.metadata, rank.metadata_path, NULL));
    assert_true(verify_or_finalize_rank(&rank, NULL));
    assert_true(g_file_set_contents("input", "modified", -1, NULL));
    assert_false(verify_or_finalize_rank(&rank, &error));
    assert_string_equal(error->message, "./input has changed since it was recorded");
    rank_metadata_clear(&rank.metadata);
}

#define TRACE_TEST(test) cmocka_unit_test_setup_teardown(test, enter_directory, remove_directory)

RUN_TESTS(cmocka_unit_test(test_unpack_runs_of_zero_and_literal_words),
          cmocka_unit_test(test_preserve_fields_through_packing),
          cmocka_unit_test(test_reject_truncated_message),
          TRACE_TEST(test_replace_tail_within_second_block),
          TRACE_TEST(test_report_damaged_and_missing_files), TRACE_TEST(test_remove_trailing_exec),
          TRACE_TEST(test_rewrite_backing_file), TRACE_TEST(test_detect_change_after_finalization))
