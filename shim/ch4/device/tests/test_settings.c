/* Tests how the device option reads its settings and restricts the network libraries. */
#define _GNU_SOURCE
#include "job.h"

#include "noshm_settings.h"

#include <stdlib.h>
#include <string.h>

static struct noshm_settings settings;

static int clear_environment(void **state)
{
    (void)state;
    return clearenv();
}

static void test_use_cvars_for_blank_variables(void **state)
{
    (void)state;
    setenv("RRMPI_NO_SHM", " ", 1);
    assert_null(noshm_settings_read(&settings, true, " PMI", 7));
    assert_true(settings.enabled);
    assert_int_equal(settings.barrier, NOSHM_BARRIER_PMI);
    assert_int_equal(settings.timeout, 7);
}

static void test_override_cvars_with_variables(void **state)
{
    (void)state;
    setenv("RRMPI_NO_SHM", " Yes ", 1);
    setenv("RRMPI_BARRIER", "\tSocket ", 1);
    setenv("RRMPI_BARRIER_TIMEOUT", " 30 ", 1);
    assert_null(noshm_settings_read(&settings, false, "pmi", 7));
    assert_true(settings.enabled);
    assert_int_equal(settings.barrier, NOSHM_BARRIER_SOCKET);
    assert_int_equal(settings.timeout, 30);
}

static void test_ignore_settings_while_disabled(void **state)
{
    (void)state;
    setenv("RRMPI_NO_SHM", "0", 1);
    setenv("RRMPI_BARRIER", "spin", 1);
    assert_null(noshm_settings_read(&settings, true, "socket", 7));
    assert_false(settings.enabled);
}

static void assert_error_contains(const char *error, const char *expected)
{
    assert_non_null(error);
    assert_non_null(strstr(error, expected));
}

static void test_report_invalid_values(void **state)
{
    static const char *const bad[][2] = {
        {"RRMPI_NO_SHM", "10"},           {"RRMPI_BARRIER", "pmix"},
        {"RRMPI_BARRIER_TIMEOUT", "5s"},  {"RRMPI_BARRIER_TIMEOUT", "-1"},
        {"RRMPI_BARRIER_TIMEOUT", "few"}, {"RRMPI_BARRIER_TIMEOUT", "99999999999"},
    };

    (void)state;
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        setenv(bad[i][0], bad[i][1], 1);
        const char *error = noshm_settings_read(&settings, true, "socket", 7);
        assert_error_contains(error, bad[i][0]);
        assert_error_contains(error, bad[i][1]);
        unsetenv(bad[i][0]);
    }
    assert_error_contains(noshm_settings_read(&settings, true, "spin", 7),
                          "MPIR_CVAR_RRMPI_BARRIER ");
    assert_error_contains(noshm_settings_read(&settings, true, "pmi", -1), "BARRIER_TIMEOUT");
}

static void test_restrict_transports_to_sockets(void **state)
{
    static const char *const providers[][2] = {
        {"", "tcp"}, {"shm", "tcp"}, {"tcp,verbs", "tcp"}, {" Sockets", "sockets"}};

    (void)state;
    setenv("UCX_TLS", "all", 1);
    for (size_t i = 0; i < sizeof providers / sizeof *providers; i++) {
        setenv("FI_PROVIDER", providers[i][0], 1);
        assert_null(noshm_restrict_transports());
        assert_string_equal(getenv("FI_PROVIDER"), providers[i][1]);
    }
    assert_string_equal(getenv("UCX_TLS"), "tcp,self");
    assert_string_equal(getenv("UCX_USE_MT_MUTEX"), "y");
    assert_string_equal(getenv("PMIX_MCA_gds"), "hash");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(test_use_cvars_for_blank_variables, clear_environment),
        cmocka_unit_test_setup(test_override_cvars_with_variables, clear_environment),
        cmocka_unit_test_setup(test_ignore_settings_while_disabled, clear_environment),
        cmocka_unit_test_setup(test_report_invalid_values, clear_environment),
        cmocka_unit_test_setup(test_restrict_transports_to_sockets, clear_environment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
