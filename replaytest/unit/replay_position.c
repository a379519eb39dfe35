/* Breakpoint sets, positions and packet framing. */
#include "unit.h"

#include <unistd.h>

#include "replay/rsp_connection.h"

static const struct breakpoint watchpoint = {WATCH_WRITE, {0x1000, 8}, 0};

static void test_replace_breakpoint_conditions(G_GNUC_UNUSED void **state)
{
    g_autoptr(breakpoint_set) set = breakpoint_set_add(breakpoint_set_new(), watchpoint);
    struct breakpoint conditional = {WATCH_WRITE, {0x1000, 8}, g_quark_from_string(";X1,27")};

    breakpoint_set_add(set, conditional);
    assert_int_equal(set->len, 1);
    assert_true(breakpoint_set_contains(set, &conditional));
    assert_false(breakpoint_set_contains(set, &watchpoint));
    breakpoint_set_remove(set, &watchpoint);
    assert_int_equal(set->len, 0);
}

static void test_pin_parents_of_relative_positions(G_GNUC_UNUSED void **state)
{
    g_autoptr(replay_position) first = position_new((struct position){POSITION_STATE, .event = 7});
    g_autoptr(replay_position) second =
        position_new((struct position){POSITION_STATE, 7, .parent = first});
    g_autoptr(replay_position) later =
        position_new((struct position){POSITION_HIT, 8, .parent = second});

    assert_null(later->parent);
    assert_int_equal(first->reference_count, 2);
    assert_int_equal(first->pin_count, 1);
    position_rebase(second, POSITION_HIT, first, 1);
    assert_int_equal(first->reference_count, 2);
    assert_int_equal(first->pin_count, 2);
    position_assign(&second, NULL);
    assert_int_equal(first->reference_count, 1);
    assert_int_equal(first->pin_count, 1);
}

static void test_parse_split_packet(G_GNUC_UNUSED void **state)
{
    int fds[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    struct rsp_connection connection = rsp_open(fds[0]);
    assert_int_equal(write(fds[1], "+$OK#9", 6), 6);
    assert_true(rsp_receive(&connection));
    assert_int_equal(rsp_parse_input(&connection), RSP_INCOMPLETE);
    assert_int_equal(write(fds[1], "a\3", 2), 2);
    assert_true(rsp_receive(&connection));
    assert_int_equal(rsp_parse_input(&connection), RSP_PACKET);
    assert_string_equal(connection.packet->str, "OK");
    assert_int_equal(rsp_parse_input(&connection), RSP_INTERRUPT);
    close(fds[1]);
    assert_false(rsp_receive(&connection));
    rsp_close(&connection);
}

RUN_TESTS(cmocka_unit_test(test_replace_breakpoint_conditions),
          cmocka_unit_test(test_pin_parents_of_relative_positions),
          cmocka_unit_test(test_parse_split_packet))
