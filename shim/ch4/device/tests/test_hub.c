/* Tests the sockets between a node's ranks: data transfer, uid checks and error propagation. */
#define _GNU_SOURCE
#include "job.h"

#include "noshm_hub.h"
#include "noshm_pmi.h"

#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

static struct noshm_hub hub;
static struct noshm_hub_name name;

static void broadcast_socket_name(void)
{
    static int sockets[JOB_MAX_RANKS];

    noshm_hub_init(&hub, job.rank, job.size, sockets);
    REQUIRE(job.rank != 0 || !noshm_hub_listen(&hub, &name));
    noshm_pmi_bcast_local(&name, sizeof name);
}

static const char *connect_hub(void)
{
    return job.rank == 0 ? noshm_hub_accept(&hub) : noshm_hub_connect(&hub, &name);
}

static const char *run_barrier(void)
{
    char table[JOB_MAX_RANKS] = {0};
    return noshm_hub_allgather(&hub, table, 1, (size_t)job.size);
}

static void require_error(const char *error, const char *expected)
{
    REQUIRE(error && strstr(error, expected));
}

static void ignore_signal(int signal)
{
    (void)signal;
}

/* The slices exceed a socket's buffer size. Rank 2's is truncated, and rank 3's is empty. */
static void gather_under_signals(void)
{
    enum { SLICE_SIZE = 1000000, TOTAL = 2500000 };
    static char table[TOTAL];

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore_signal}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL);
    broadcast_socket_name();
    REQUIRE(!connect_hub());
    for (int i = job.rank * SLICE_SIZE; i < (job.rank + 1) * SLICE_SIZE && i < TOTAL; i++)
        table[i] = (char)(i % 101);
    REQUIRE(!noshm_hub_allgather(&hub, table, SLICE_SIZE, TOTAL));
    for (int i = 0; i < TOTAL; i++)
        REQUIRE(table[i] == i % 101);
}

static void test_gather_uneven_slices_under_signals(void **state)
{
    (void)state;
    job_assert_success("aaaa", gather_under_signals);
}

static void exit_rank_2_early(void)
{
    broadcast_socket_name();
    REQUIRE(!connect_hub());
    if (job.rank == 2)
        return;
    require_error(run_barrier(), job.rank == 0 ? "lost local rank 2" : "lost local rank 0");
    REQUIRE(run_barrier());
}

static void test_propagate_peer_exit_to_all_ranks(void **state)
{
    (void)state;
    job_assert_success("aaaa", exit_rank_2_early);
}

static void close_listener_early(void)
{
    broadcast_socket_name();
    if (job.rank == 0)
        noshm_hub_close(&hub);
    noshm_pmi_barrier();
    if (job.rank != 0)
        require_error(connect_hub(), "cannot reach local rank 0");
}

static void test_fail_to_connect_to_closed_listener(void **state)
{
    (void)state;
    job_assert_success("aa", close_listener_early);
}

static void send_duplicate_rank(void)
{
    broadcast_socket_name();
    if (job.rank == 0) {
        require_error(connect_hub(), "wrong local rank");
    } else {
        hub.rank = 1;
        REQUIRE(connect_hub() || run_barrier());
    }
}

static void test_reject_duplicate_rank(void **state)
{
    (void)state;
    job_assert_success("aaa", send_duplicate_rank);
}

/* Only root can change its uid, so the test changes the expected uid instead. */
static void reject_listener_uid(void)
{
    broadcast_socket_name();
    hub.user++;
    if (job.rank != 0)
        require_error(connect_hub(), "another user");
    noshm_pmi_barrier();
}

static void reject_client_uid(void)
{
    broadcast_socket_name();
    if (job.rank != 0) {
        require_error(connect_hub() ? "lost" : run_barrier(), "lost");
        return;
    }
    hub.user++;
    alarm(1);
    REQUIRE(connect_hub() || run_barrier());
}

static void test_check_uid_at_both_ends(void **state)
{
    (void)state;
    job_assert_success("aa", reject_listener_uid);

    /* Rank 0 rejects the client, and blocks in accept until SIGALRM terminates it. */
    struct job_result result = job_run("aa", reject_client_uid);
    assert_string_equal(result.errors, "");
    assert_int_equal(result.failed_ranks, 1 << 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_gather_uneven_slices_under_signals),
        cmocka_unit_test(test_propagate_peer_exit_to_all_ranks),
        cmocka_unit_test(test_fail_to_connect_to_closed_listener),
        cmocka_unit_test(test_reject_duplicate_rank),
        cmocka_unit_test(test_check_uid_at_both_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
