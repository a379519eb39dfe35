/* The choice of rr's mode, for each result of the host's probe. */
#include "unit.h"

#include "common/settings.h"
#include "rr/counter.h"

#define WORKING_COUNTER .has_perf_events = true, .has_branch_counter = true

static void test_choose_mode(void **state G_GNUC_UNUSED)
{
    enum { PMU = 1 << RR_PMU, SOFT = 1 << RR_SOFT, NONE = 1 << RR_COUNTERLESS };
    static const struct {
        struct counter_probe probe;
        unsigned modes;
        const char *cause;
    } cases[] = {
        {{WORKING_COUNTER, .has_context_switches = true}, PMU | SOFT | NONE, NULL},
        {{WORKING_COUNTER, .paranoid_level = 2}, PMU | SOFT | NONE, NULL},
        {{.paranoid_level = 3}, SOFT | NONE, "forbidden"},
        {{.has_perf_events = true}, SOFT | NONE, "no hardware branch counter"},
        {{WORKING_COUNTER, .has_speclockmap = true}, SOFT | NONE, "SpecLockMap"},
        {{WORKING_COUNTER, .has_efficiency_cores = true}, SOFT | NONE, "efficiency cores"},
        {{COUNTER_PMU, WORKING_COUNTER, .has_efficiency_cores = true}, PMU, NULL},
        {{COUNTER_PMU, WORKING_COUNTER, .has_speclockmap = true}, 0, "SpecLockMap"},
        {{COUNTER_NONE, WORKING_COUNTER}, NONE, "RRMPI_COUNTER"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct counter_obstacle obstacle = find_counter_obstacle(&cases[i].probe);

        for (enum rr_mode mode = RR_PMU; mode < RR_MODE_COUNT; mode++)
            assert_int_equal(is_mode_allowed(&cases[i].probe, mode), cases[i].modes >> mode & 1);
        assert_int_equal(!obstacle.cause, !cases[i].cause);
        if (obstacle.cause && cases[i].cause)
            assert_non_null(strstr(obstacle.cause, cases[i].cause));
    }
}

static void test_detect_unreliable_counter(void **state G_GNUC_UNUSED)
{
    struct counter_probe reliable = {COUNTER_PMU, WORKING_COUNTER};
    struct counter_probe hybrid = {COUNTER_PMU, WORKING_COUNTER, .has_efficiency_cores = true};

    assert_false(is_counter_unreliable(&reliable, RR_PMU));
    assert_true(is_counter_unreliable(&hybrid, RR_PMU));
    assert_false(is_counter_unreliable(&hybrid, RR_COUNTERLESS));
}

RUN_TESTS(cmocka_unit_test(test_choose_mode), cmocka_unit_test(test_detect_unreliable_counter))
