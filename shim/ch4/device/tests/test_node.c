/* Tests the barrier, blocks and address table, through PMI and through sockets. */
#define _GNU_SOURCE
#include "job.h"

#include "noshm_node.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

/* One rank; one host; 3, 2 and 1 ranks per host; round-robin placement; one rank per host. */
static const char *const layouts[] = {"a", "aaaaa", "aaabbc", "abcabaa", "abc"};

static struct noshm_settings settings;
static struct noshm_node node;

static const char *open_node(void)
{
    static struct noshm_block blocks[JOB_MAX_RANKS];
    static int sockets[JOB_MAX_RANKS];

    node = (struct noshm_node){.settings = settings,
                               .rank = job.rank,
                               .size = job.size,
                               .local_rank = job.local_rank,
                               .local_size = job.local_size,
                               .world_ranks = job.world_ranks,
                               .blocks = blocks,
                               .sockets = sockets};
    return noshm_node_open(&node);
}

static void run_in_every_layout(void (*rank_main)(void))
{
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++)
        job_assert_success(layouts[i], rank_main);
}

static struct noshm_block make_block(int rank, int round)
{
    struct noshm_block block;
    for (int i = 0; i < NOSHM_BLOCK_SIZE; i++)
        block.bytes[i] = (char)(i * 2 + rank * 16 + round);
    return block;
}

static void require_blocks(int round)
{
    for (int i = 0; i < job.local_size; i++) {
        struct noshm_block expected = make_block(job.world_ranks[i], round);
        void *block;
        REQUIRE(!noshm_node_query(&node, i, &block));
        REQUIRE(memcmp(block, &expected, sizeof expected) == 0);
    }
}

/* Opens the node twice, as a program with two consecutive sessions does. */
static void exchange_blocks(void)
{
    for (int round = 0; round < 2; round++) {
        struct noshm_block local_block = make_block(job.rank, round);
        REQUIRE(!open_node());
        noshm_node_put(&node, &local_block, sizeof local_block);
        for (int barrier_count = 0; barrier_count < 2; barrier_count++) {
            REQUIRE(!noshm_node_barrier(&node));
            require_blocks(round);
        }
        noshm_node_close(&node);
    }
}

static void test_keep_blocks_across_barriers(void **state)
{
    (void)state;
    run_in_every_layout(exchange_blocks);
}

/* As with UCX, the addresses differ in length. */
static void exchange_addresses(void)
{
    enum { STRIDE = JOB_MAX_RANKS + 1 };
    char address[STRIDE], table[JOB_MAX_RANKS][STRIDE] = {{0}};

    memset(address, 'a' + job.rank, sizeof address);
    REQUIRE(!open_node());
    REQUIRE(!noshm_node_gather_addresses(&node, address, job.rank + 1, table, STRIDE));
    for (int rank = 0; rank < JOB_MAX_RANKS; rank++)
        for (int i = 0; i < STRIDE; i++)
            REQUIRE(table[rank][i] == (rank < job.size && i <= rank ? 'a' + rank : 0));
}

static void test_gather_all_addresses(void **state)
{
    (void)state;
    run_in_every_layout(exchange_addresses);
}

static void test_fetch_each_address_once_per_node(void **state)
{
    (void)state;
    assert_int_equal(job_assert_success("aaabbc", exchange_addresses).fetched_address_count, 3 * 6);
    assert_int_equal(job_assert_success("aaaa", exchange_addresses).fetched_address_count, 0);
}

static long get_milliseconds(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static void wait_for_rank_1(void)
{
    long start = get_milliseconds(CLOCK_MONOTONIC);
    REQUIRE(!open_node());
    if (job.rank == 1)
        usleep(400000);
    REQUIRE(!noshm_node_barrier(&node));
    REQUIRE(get_milliseconds(CLOCK_MONOTONIC) - start >= 300);
    REQUIRE(get_milliseconds(CLOCK_PROCESS_CPUTIME_ID) < 100);
}

static void test_block_in_barrier_without_spinning(void **state)
{
    (void)state;
    job_assert_success("aaa", wait_for_rank_1);
}

static void omit_rank_1(void)
{
    if (job.rank != 1)
        open_node();
}

static void test_time_out_on_missing_rank(void **state)
{
    (void)state;
    settings.timeout = 1;
    struct job_result result = job_run("aaa", omit_rank_1);
    assert_int_equal(result.failed_ranks, 1 << 0 | 1 << 2);
    assert_non_null(strstr(result.errors, " waited 1 s in MPI start-up"));
}

static int set_up_pmi(void **state)
{
    (void)state;
    settings = (struct noshm_settings){.barrier = NOSHM_BARRIER_PMI, .timeout = 15};
    return 0;
}

static int set_up_socket(void **state)
{
    (void)state;
    settings = (struct noshm_settings){.barrier = NOSHM_BARRIER_SOCKET, .timeout = 15};
    return 0;
}

#define WITH_BOTH(test)                                                                            \
    cmocka_unit_test_setup(test, set_up_pmi), cmocka_unit_test_setup(test, set_up_socket)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_BOTH(test_keep_blocks_across_barriers),
        WITH_BOTH(test_gather_all_addresses),
        WITH_BOTH(test_block_in_barrier_without_spinning),
        WITH_BOTH(test_time_out_on_missing_rank),
        cmocka_unit_test_setup(test_fetch_each_address_once_per_node, set_up_socket),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
