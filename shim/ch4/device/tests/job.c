/* Forks a job's ranks, and mocks a process manager with PMI-1 semantics: the only barrier is
 * job-wide, a key is put once, and it cannot be read before the next barrier. */
#define _GNU_SOURCE
#include "job.h"

#include "noshm_pmi.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_KEYS = 256, RANK_TIMEOUT = 20 };

struct entry {
    char key[64], value[1024];
    int length;
    atomic_int readable_from; /* a count of barriers; 0 until the entry is complete */
};

static struct manager {
    pthread_barrier_t barrier;
    atomic_int entry_count, fetched_address_count;
    struct entry entries[MAX_KEYS];
} * manager;

static int barrier_count;
struct job_rank_info job;

void job_fail(const char *condition, int line)
{
    dprintf(STDERR_FILENO, "rank %d, line %d: failed: %s\n", job.rank, line, condition);
    _exit(2);
}

static struct entry *find_entry(const char *key)
{
    for (struct entry *entry = manager->entries; entry < manager->entries + MAX_KEYS; entry++)
        if (entry->readable_from && strcmp(entry->key, key) == 0)
            return entry;
    return NULL;
}

static void store_entry(const char *key, const void *value, int length)
{
    int index = manager->entry_count++;
    REQUIRE(index < MAX_KEYS && !find_entry(key));
    struct entry *entry = &manager->entries[index];
    snprintf(entry->key, sizeof entry->key, "%s", key);
    memcpy(entry->value, value, (size_t)length);
    entry->length = length;
    entry->readable_from = barrier_count + 1;
}

static void load_entry(const char *key, void *value, int capacity)
{
    const struct entry *entry = find_entry(key);
    REQUIRE(entry && entry->readable_from <= barrier_count && entry->length <= capacity);
    memcpy(value, entry->value, (size_t)entry->length);
}

int noshm_pmi_put(const char *key, const char *value)
{
    store_entry(key, value, (int)strlen(value) + 1);
    return 0;
}

int noshm_pmi_get(int rank, const char *key, char *value, int capacity)
{
    REQUIRE(rank >= 0 && rank < job.size);
    load_entry(key, value, capacity);
    return 0;
}

int noshm_pmi_barrier(void)
{
    pthread_barrier_wait(&manager->barrier);
    barrier_count++;
    return 0;
}

static const char *format_key(int barrier, int rank)
{
    static char key[64];
    snprintf(key, sizeof key, "%d-%d", barrier, rank);
    return key;
}

static void publish_data(const void *data, int length)
{
    store_entry(format_key(barrier_count + 1, job.rank), data, length);
    noshm_pmi_barrier();
}

int noshm_pmi_bcast_local(void *data, int length)
{
    publish_data(data, length);
    load_entry(format_key(barrier_count, job.world_ranks[0]), data, length);
    return 0;
}

static void fetch_addresses(int first, int count, char *table, int stride)
{
    for (int rank = first; rank < first + count && rank < job.size; rank++) {
        load_entry(format_key(barrier_count, rank), table + (ptrdiff_t)rank * stride, stride);
        manager->fetched_address_count++;
    }
}

int noshm_pmi_allgather(const void *address, int length, void *table, int stride)
{
    publish_data(address, length);
    fetch_addresses(0, job.size, table, stride);
    return 0;
}

int noshm_pmi_allgather_slice(const void *address, int length, void *table, int stride)
{
    int slice_length = job.size / job.local_size + (job.size % job.local_size != 0);
    publish_data(address, length);
    fetch_addresses(job.local_rank * slice_length, slice_length, table, stride);
    return 0;
}

static void init_rank_info(const char *hosts, int rank)
{
    job = (struct job_rank_info){.rank = rank, .size = (int)strlen(hosts)};
    for (int other = 0; other < job.size; other++) {
        if (other == rank)
            job.local_rank = job.local_size;
        if (hosts[other] == hosts[rank])
            job.world_ranks[job.local_size++] = other;
    }
}

static void start_manager(int size)
{
    pthread_barrierattr_t shared;

    manager =
        mmap(NULL, sizeof *manager, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(manager, MAP_FAILED);
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&manager->barrier, &shared, (unsigned)size);
}

struct job_result job_run(const char *hosts, void (*rank_main)(void))
{
    struct job_result result = {0};
    int size = (int)strlen(hosts), errors[2];
    pid_t ranks[JOB_MAX_RANKS];

    start_manager(size);
    assert_int_equal(pipe(errors), 0);
    for (int rank = 0; rank < size; rank++) {
        ranks[rank] = fork();
        assert_true(ranks[rank] >= 0);
        if (ranks[rank] == 0) {
            alarm(RANK_TIMEOUT);
            dup2(errors[1], STDERR_FILENO);
            init_rank_info(hosts, rank);
            rank_main();
            _exit(0);
        }
    }
    close(errors[1]);
    for (int rank = 0; rank < size; rank++) {
        int status;
        assert_int_equal(waitpid(ranks[rank], &status, 0), ranks[rank]);
        result.failed_ranks |= (status != 0) << rank;
    }
    assert_true(read(errors[0], result.errors, sizeof result.errors - 1) >= 0);
    close(errors[0]);
    result.fetched_address_count = manager->fetched_address_count;
    munmap(manager, sizeof *manager);
    return result;
}

struct job_result job_assert_success(const char *hosts, void (*rank_main)(void))
{
    struct job_result result = job_run(hosts, rank_main);
    assert_string_equal(result.errors, "");
    assert_int_equal(result.failed_ranks, 0);
    return result;
}
