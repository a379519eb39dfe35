/* Tests the parsing and validation of RRMPI_* variables. */
#include "unit.h"

#include <stdlib.h>

#include "common/settings.h"

static void test_ignore_case_and_whitespace(void **state)
{
    static const char *const spellings[] = {"ucx", "UCX", " ucx\t", "Ucx\r\n"};

    (void)state;
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++) {
        setenv("RRMPI_FABRIC", spellings[i], 1);
        assert_int_equal(setting_get_choice(SETTING_FABRIC), FABRIC_UCX);
    }
    setenv("RRMPI_FABRIC", " ", 1);
    assert_int_equal(setting_get_choice(SETTING_FABRIC), FABRIC_AUTO);
}

static void test_reject_invalid_value(void **state)
{
    char error[256];

    (void)state;
    setenv("RRMPI_FABRIC", "uc", 1);
    assert_false(settings_check(false, error, sizeof error));
    assert_string_equal(error, "RRMPI_FABRIC is 'uc', but must be one of: auto, ofi, ucx, tcp.");
}

static void test_suggest_similar_names(void **state)
{
    (void)state;
    assert_string_equal(setting_suggest_name("RRMPI_NOSHM"), "RRMPI_NO_SHM");
    assert_string_equal(setting_suggest_name("rrmpi_iface"), "RRMPI_IFACE");
    assert_null(setting_suggest_name("RRMPI_DIR"));
    assert_null(setting_suggest_name("RRMPI_SOMETHING_ELSE"));
}

RUN_TESTS(cmocka_unit_test(test_ignore_case_and_whitespace),
          cmocka_unit_test(test_reject_invalid_value), cmocka_unit_test(test_suggest_similar_names))
