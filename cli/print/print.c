/* rrmpi print: evaluates expressions at a location, on ranks in parallel, and prints in order. */
#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/format/progress_bar.h"
#include "cli/print/worker.h"
#include "replay/parallel.h"
#include "support/memory.h"

enum { POLL_TIMEOUT_MS = 100, READ_SIZE = 65536 };

struct print_job {
    struct recording *recording;
    json_t *request;
    bool prints_json;
    struct worker *workers; /* parallel to recording->ranks */
    size_t started_count, running_count, printed_count;
    uint64_t hit_count;
    bool has_ended; /* the rank that is being printed has sent its last record */
    bool has_failed;
    GHashTable *warnings; /* those that were printed */
    size_t unresolved_count;
    char *unresolved_message;
};

#define get_text(object, key) json_string_value(json_object_get(object, key))

static void print_hit(const struct print_job *job, int rank, json_t *values)
{
    if (job->prints_json) {
        json_auto_t *line = json_pack("{si sO}", "rank", rank, "values", values);

        print_json_line(line);
        return;
    }
    const json_t *expressions = json_object_get(job->request, "expressions");

    printf("rank %d:", rank);
    for (size_t i = 0; i < json_array_size(values); i++)
        printf("%s %s = %s", i ? "," : "", json_string_value(json_array_get(expressions, i)),
               json_string_value(json_array_get(values, i)));
    putchar('\n');
}

static void handle_record(struct print_job *job, int rank, const json_t *record)
{
    const char *message;

    if (json_object_get(record, "values")) {
        job->hit_count++;
        print_hit(job, rank, json_object_get(record, "values"));
        return;
    }
    fflush(stdout);
    if ((message = get_text(record, "error")))
        die("rank %d: %s", rank, message);
    if ((message = get_text(record, "failure") ?: get_text(record, "skipped"))) {
        job->has_failed = true;
        print_message("rank %d: %s", rank, message);
    } else if ((message = get_text(record, "warning"))) {
        if (g_hash_table_add(job->warnings, g_strdup(message)))
            print_message("%s", message);
    } else if ((message = get_text(record, "unresolved"))) {
        job->unresolved_count++;
        g_free(job->unresolved_message);
        job->unresolved_message = g_strdup(message);
    }
    job->has_ended |= json_object_get(record, "end") || json_object_get(record, "failure");
}

/* Prints the complete records of the first unfinished rank, and of the finished ones before it. */
static void print_records(struct print_job *job)
{
    for (; job->printed_count < job->started_count; job->printed_count++) {
        struct worker *worker = &job->workers[job->printed_count];

        g_assert(worker->input);
        char *line = worker->input->str;

        for (char *end; (end = strchr(line, '\n')); line = end + 1) {
            json_auto_t *record = json_loadb(line, end - line, 0, NULL);

            if (line == worker->input->str)
                clear_progress();
            handle_record(job, worker->rank->number, record);
        }
        g_string_erase(worker->input, 0, line - worker->input->str);
        if (fflush(stdout) != 0)
            exit(EXIT_FAILURE);
        if (worker->fd >= 0)
            return;
        if (!job->has_ended)
            print_message("rank %d: its replay ended early.", worker->rank->number);
        job->has_failed |= !job->has_ended;
        job->has_ended = false;
        g_string_free(g_steal_pointer(&worker->input), true);
    }
}

static void read_records(struct print_job *job)
{
    struct worker *workers = job->workers + job->printed_count;
    size_t count = job->started_count - job->printed_count;
    g_autofree struct pollfd *fds = g_new(struct pollfd, count);
    char bytes[READ_SIZE];

    for (size_t i = 0; i < count; i++)
        fds[i] = (struct pollfd){workers[i].fd, POLLIN, 0};
    poll(fds, count, POLL_TIMEOUT_MS);
    for (size_t i = 0; i < count; i++) {
        ssize_t size = fds[i].revents ? read(workers[i].fd, bytes, sizeof bytes) : 0;

        if (size > 0) {
            g_string_append_len(workers[i].input, bytes, size);
        } else if (fds[i].revents) {
            close(workers[i].fd);
            workers[i].fd = -1;
            *workers[i].progress = 1;
            TEMP_FAILURE_RETRY(waitpid(workers[i].pid, NULL, 0));
            job->running_count--;
        }
    }
}

static void show_job_progress(const struct print_job *job)
{
    size_t rank_count = job->recording->rank_count;
    g_autofree char *detail =
        g_strdup_printf("%zu of %zu ranks", job->started_count - job->running_count, rank_count);
    double sum = 0;

    for (size_t i = 0; i < job->started_count; i++)
        sum += job->workers[i].progress ? *job->workers[i].progress : 0;
    show_progress_bar(sum / (double)rank_count, detail);
}

static void run_workers(struct print_job *job)
{
    size_t rank_count = job->recording->rank_count;
    size_t max_running_count = count_concurrent_replays(job->recording, get_available_memory());
    _Atomic double *progress = mmap(NULL, rank_count * sizeof *progress, PROT_READ | PROT_WRITE,
                                    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (progress == MAP_FAILED)
        die("cannot map shared memory: %m.");
    job->workers = g_new0(struct worker, rank_count);
    while (job->printed_count < rank_count) {
        for (; job->started_count < rank_count && job->running_count < max_running_count;
             job->running_count++) {
            size_t index = job->started_count++;

            job->workers[index] =
                (struct worker){&job->recording->ranks[index], .progress = &progress[index]};
            worker_start(&job->workers[index], job->recording, job->request);
        }
        read_records(job);
        print_records(job);
        show_job_progress(job);
    }
    clear_progress();
}

/* The first of several operands is DIR if it comes before --at, or if it names a recording. */
static bool has_directory_operand(char **argv, char **operands, const char *location)
{
    while (*argv != operands[0] && !(location >= *argv && location <= *argv + strlen(*argv)))
        argv++;
    return operands[1] && (*argv == operands[0] || recording_exists(operands[0]));
}

int run_print_command(int argc, char **argv)
{
    const char *location = NULL, *condition = NULL, *list = NULL;
    struct print_job job = {.warnings =
                                g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    char **operands =
        parse_command_line(
            argc, argv, TAKES_DIRECTORY_AND_EXPRESSIONS,
            (struct option_spec[]){
                {"at", 0, "LOCATION", "what gdb's 'break' takes, or 'end'", .text = &location},
                {"if", 0, "CONDITION", "print only where this is true", .text = &condition},
                {"ranks", 0, "LIST", "replay only these ranks, as in 0,5-7", .text = &list},
                OPTION_JSON(job.prints_json),
                {0},
            })
            .rest;
    g_autofree char *gdb = g_find_program_in_path("gdb");

    if (!location || !location[strspn(location, " \t")])
        die_usage("give a location, as in --at solver.c:40, --at update_field or --at end.");
    if (!*operands || (!operands[1] && recording_exists(*operands) && strchr(*operands, '/')))
        die_usage("give at least one expression to print.");
    if (!gdb)
        die("gdb is not installed, and it evaluates the expressions.");
    const char *directory = has_directory_operand(argv, operands, location) ? *operands++ : NULL;
    json_t *expressions = json_array();

    while (*operands)
        json_array_append_new(expressions, json_from_bytes(*operands++));
    job.request = json_pack("{so so so}", "location", json_from_bytes(location), "condition",
                            json_from_bytes(condition), "expressions", expressions);
    job.recording = open_recording_or_die(directory, list);
    restore_unprepared_ranks(&(struct replay_engine){job.recording, .rr = find_rr_or_die()},
                             show_progress_bar);
    run_workers(&job);
    if (job.unresolved_count == job.recording->rank_count)
        die("%s", job.unresolved_message);
    if (!job.hit_count && !job.has_failed)
        print_message("no rank reached %s%s%s.", location, condition ? " with " : "",
                      condition ?: "");
    return job.has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
