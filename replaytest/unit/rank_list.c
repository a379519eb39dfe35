/* Rank lists, as users type them. */
#include "unit.h"

#include "recording/rank_list.h"
#include "support/support.h"

static void test_parse_equivalent_spellings(void **state)
{
    static const char *const lists[] = {"0,5-7", " 0, 5 - 7\r\n", "0 5 6 7", "5-7,0,",
                                        "00,5-6,6-7"};

    (void)state;
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        for (int rank = 0; rank < 10; rank++) {
            struct rank_list_query result = rank_list_query(lists[i], rank);

            assert_true(result.is_valid);
            assert_int_equal(result.contains, rank == 0 || (rank >= 5 && rank <= 7));
            assert_int_equal(result.lowest, 0);
            assert_int_equal(result.highest, 7);
        }
    }
}

static void test_reject_invalid_lists(void **state)
{
    static const char *const lists[] = {"", ",", "-1", "3-1", "1-", "a", "1,,2", "99999999999"};

    (void)state;
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        assert_false(rank_list_query(lists[i], 1).is_valid);
}

static void test_format_ranges(void **state)
{
    static const int ranks[] = {0, 2, 3, 4, 7, 9, 10};
    g_autofree char *complete = rank_list_format(ranks, G_N_ELEMENTS(ranks), 4);
    g_autofree char *truncated = rank_list_format(ranks, G_N_ELEMENTS(ranks), 2);

    (void)state;
    assert_string_equal(complete, "0,2-4,7,9-10");
    assert_string_equal(truncated, "0,2-4 and 3 more");
}

RUN_TESTS(cmocka_unit_test(test_format_ranges), cmocka_unit_test(test_parse_equivalent_spellings),
          cmocka_unit_test(test_reject_invalid_lists))
