/* Each worker takes every n-th part of the ranks, and prints one line for each of its ranks. */
#include "cli/distribute.h"

#include "cli/format/progress_bar.h"
#include "common/launcher.h"
#include "support/files.h"
#include "support/subprocess.h"

/* A launcher may put a label before it. */
#define RESULT_PREFIX "rrmpi-result "

enum { MAX_ERROR_LENGTH = 600 }; /* keeps a line, once escaped, within one atomic write */

struct collection {
    const struct recording *recording;
    GError **errors;
    bool *is_reported;
    size_t reported_count;
};

static GPtrArray *list_ranks(struct recording *recording)
{
    GPtrArray *ranks = g_ptr_array_new();

    for (size_t i = 0; i < recording->rank_count; i++)
        g_ptr_array_add(ranks, &recording->ranks[i]);
    return ranks;
}

static json_t *format_result(const struct rank *rank, const char *error)
{
    return json_pack("{si sb so}", "rank", rank->number, "ok", !error, "error",
                     json_from_bytes(error));
}

static GError **apply_locally(GPtrArray *ranks, rank_operation *operation)
{
    GError **errors = g_new0(GError *, ranks->len);
    struct rr rr = find_rr_or_die();

    operation((struct rank **)ranks->pdata, ranks->len, &rr, show_progress_bar, errors);
    return errors;
}

static _Noreturn void run_worker(GPtrArray *ranks, rank_operation *operation)
{
    struct launch_info launch = launcher_get_info();

    if (launch.size < 1)
        die("the launcher does not tell its tasks how many they are. Use srun or mpiexec.");
    for (guint i = 0; i < ranks->len; i++)
        rank_wait_and_load(ranks->pdata[i], NULL);
    g_autofree size_t *partition = partition_ranks((struct rank **)ranks->pdata, ranks->len);

    for (guint i = ranks->len; i-- > 0;)
        if (partition[i] % launch.size != (size_t)launch.rank)
            g_ptr_array_remove_index(ranks, i);
    GError **errors = ranks->len ? apply_locally(ranks, operation) : NULL;

    for (guint i = 0; errors && i < ranks->len; i++) {
        g_autofree char *error = errors[i] ? g_strndup(errors[i]->message, MAX_ERROR_LENGTH) : NULL;
        json_auto_t *result = format_result(ranks->pdata[i], error);
        g_autofree char *text = json_dumps(result, JSON_COMPACT);

        printf(RESULT_PREFIX "%s\n", text);
        fflush(stdout);
    }
    /* After a failure status, the launcher would kill the other workers. */
    exit(EXIT_SUCCESS);
}

static bool collect_result(const char *line, void *context)
{
    struct collection *collection = context;
    const char *prefix = strstr(line, RESULT_PREFIX);
    json_auto_t *result = prefix ? json_loads(prefix + strlen(RESULT_PREFIX), 0, NULL) : NULL;
    const char *error = json_string_value(json_object_get(result, "error"));
    int number;

    if (json_unpack(result, "{si}", "rank", &number) != 0)
        return false;
    const struct rank *rank = recording_find_rank(collection->recording, number, NULL);
    size_t index = rank ? (size_t)(rank - collection->recording->ranks) : 0;

    if (!rank || collection->is_reported[index])
        return true;
    collection->is_reported[index] = true;
    if (error)
        set_error(&collection->errors[index], "%s", error);
    show_progress_bar((double)++collection->reported_count /
                          (double)collection->recording->rank_count,
                      "waiting for the launcher");
    return true;
}

static GStrv build_worker_argv(const char *launcher, const char *command,
                               const struct recording *recording)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_auto(GStrv) launcher_argv = NULL;
    g_autofree char *program = get_own_program();
    g_autofree int *numbers = g_new(int, recording->rank_count);

    for (size_t i = 0; i < recording->rank_count; i++)
        numbers[i] = recording->ranks[i].number;
    g_autofree char *ranks = rank_list_format(numbers, recording->rank_count, SIZE_MAX);

    if (!g_shell_parse_argv(launcher, NULL, &launcher_argv, NULL))
        die_usage("--launcher takes a command, as in 'srun -N 4', not '%s'.", launcher);
    g_strv_builder_addv(builder, (const char **)launcher_argv);
    strv_add(builder, program, command, recording->directory, "--worker");
    strv_add(builder, "--ranks", ranks);
    return g_strv_builder_end(builder);
}

static GError **launch_workers(const char *launcher, const char *command,
                               const struct recording *recording)
{
    g_auto(GStrv) argv = build_worker_argv(launcher, command, recording);
    g_autofree bool *is_reported = g_new0(bool, recording->rank_count);
    struct collection collection = {recording, g_new0(GError *, recording->rank_count),
                                    .is_reported = is_reported};
    /* The job may wait in a queue, and the workers have timeouts of their own. */
    struct subprocess process = {argv, NULL, G_MAXINT, collect_result, .context = &collection};

    subprocess_run(&process);
    g_autofree char *output = process.output;
    clear_progress();
    if (!collection.reported_count)
        die("--launcher '%s' ran no replay. Its output was: %s", launcher, g_strchomp(output));
    fputs(output, stderr);
    for (size_t i = 0; i < recording->rank_count; i++)
        if (!is_reported[i])
            set_error(&collection.errors[i], "the launcher's task for it gave no result");
    return collection.errors;
}

struct rank_request parse_rank_request(int argc, char **argv, const char *ranks_help)
{
    struct rank_request request = {.command = *argv};
    const char *list = NULL;
    struct command_line line = parse_command_line(
        argc, argv, TAKES_DIRECTORY,
        (struct option_spec[]){
            {"ranks", 0, "LIST", ranks_help, .text = &list},
            {"launcher", 0, "CMD", "replay in the tasks that CMD starts, as in 'srun -N 4'",
             .text = &request.launcher},
            {"worker", .flag = &request.is_worker},
            OPTION_JSON(request.json),
            {0},
        });

    request.recording = open_recording_or_die(line.directory, list);
    return request;
}

GError **apply_to_ranks(const struct rank_request *request, rank_operation *operation)
{
    g_autoptr(GPtrArray) ranks = list_ranks(request->recording);

    if (request->is_worker)
        run_worker(ranks, operation);
    return request->launcher
               ? launch_workers(request->launcher, request->command, request->recording)
               : apply_locally(ranks, operation);
}

int print_rank_results(const struct rank_request *request, GError *const *errors,
                       const char *outcome)
{
    const struct recording *recording = request->recording;
    json_t *ranks = json_array();
    size_t passed_count = 0;

    for (size_t i = 0; i < recording->rank_count; i++) {
        const char *error = errors[i] ? errors[i]->message : NULL;

        passed_count += !error;
        json_array_append_new(ranks, format_result(&recording->ranks[i], error));
        if (error && !request->json)
            printf("rank %d FAILED: %s\n", recording->ranks[i].number, error);
    }
    bool has_passed = passed_count == recording->rank_count;
    json_auto_t *result = json_pack("{sb so}", "ok", has_passed, "ranks", ranks);

    if (request->json)
        print_json(result);
    else
        printf("%zu of %zu ranks %s.\n", passed_count, recording->rank_count, outcome);
    return has_passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
