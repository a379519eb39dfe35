/* Runs a function in several processes, as the ranks of a job under a mock of PMI-1. */
#ifndef JOB_H
#define JOB_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

enum { JOB_MAX_RANKS = 8 };

/* A forked rank cannot use cmocka's assertions: after a failure it would run the other tests. */
#define REQUIRE(condition) ((condition) ? (void)0 : job_fail(#condition, __LINE__))
_Noreturn void job_fail(const char *condition, int line);

/* This process's world rank and local rank. */
extern struct job_rank_info {
    int rank, size, local_rank, local_size;
    int world_ranks[JOB_MAX_RANKS];
} job;

struct job_result {
    int failed_ranks; /* bit r is set if rank r did not exit with status 0 */
    int fetched_address_count;
    char errors[4096]; /* what the ranks wrote to stderr */
};

/* `hosts` has one letter for each rank, which names its host. */
struct job_result job_run(const char *hosts, void (*rank_main)(void));

/* Fails the test, showing the ranks' messages, unless every rank succeeds. */
struct job_result job_assert_success(const char *hosts, void (*rank_main)(void));

#endif
