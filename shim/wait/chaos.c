/*
 * --chaos: seeded delays before MPI calls and sends. A rank is only delayed, as it could be on a
 * loaded machine, so every resulting order is one that MPI allows.
 */
#include "common/settings.h"
#include "shim/libc.h"
#include "shim/wait/wait.h"

/*
 * Race windows vary in length, so each power-of-two bucket from 16 us to 65 ms is equally likely.
 * Each bucket has a time budget, or long delays would dominate a job with many messages.
 */
enum {
    DELAY_ONE_IN = 3,
    MIN_DELAY_US = 16,
    BUCKET_COUNT = 12,
    EXEMPT_DELAYS = 3,                 /* per bucket, before its budget applies */
    BUDGET_DIVISOR = 2 * BUCKET_COUNT, /* all buckets together use half of the elapsed time */
};

static THREAD_LOCAL struct {
    enum { UNINITIALIZED, OFF, ON } state;
    unsigned seed;
    int64_t start_time, slept[BUCKET_COUNT];
} chaos;

static void init_chaos(void)
{
    static atomic_uint thread_count;
    const char *seed = getenv(ENV_CHAOS);

    chaos.state = seed ? ON : OFF;
    if (seed) {
        chaos.seed = strtoul(seed, NULL, 10) + thread_count++;
        chaos.start_time = get_monotonic_ns();
    }
}

__attribute__((cold, noinline)) static void sleep_at_random(void)
{
    if (chaos.state == UNINITIALIZED)
        init_chaos();
    if (chaos.state == OFF || rand_r(&chaos.seed) % DELAY_ONE_IN)
        return;
    int bucket = rand_r(&chaos.seed) % BUCKET_COUNT, min_us = MIN_DELAY_US << bucket;
    int saved_errno = errno;
    int64_t now = get_monotonic_ns();

    if (chaos.slept[bucket] >
        (now - chaos.start_time) / BUDGET_DIVISOR + EXEMPT_DELAYS * INT64_C(1000) * min_us)
        return;
    usleep(min_us + rand_r(&chaos.seed) % min_us);
    chaos.slept[bucket] += get_monotonic_ns() - now;
    errno = saved_errno;
}

void chaos_inject_delay(void)
{
    if (chaos.state != OFF)
        sleep_at_random();
}
