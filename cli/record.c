/* rrmpi record: the wrapper that the launcher starts for each rank. */
#include "cli/record.h"

#include <sched.h>
#include <unistd.h>

#include "cli/program.h"
#include "common/settings.h"
#include "recorder/supervisor.h"
#include "support/files.h"

static void export_choice(const char *option, enum setting_id id, const char *value)
{
    char choices[64];

    if (!value)
        return;
    setenv(settings[id].name, value, 1);
    if (setting_get_choice(id) < 0)
        die_usage("%s is '%s', but must be one of: %s.", option, value,
                  setting_list_choices(id, ~0U, choices, sizeof choices));
}

void apply_record_options(const struct record_options *options, int job_size, bool warn_on_typos)
{
    struct rank_list_query ranks = parse_rank_list(options->ranks, 0);
    char error[256];

    export_choice("--fabric", SETTING_FABRIC, options->fabric);
    export_choice("--payloads", SETTING_PAYLOADS, options->payloads);
    if (!settings_check(warn_on_typos, error, sizeof error))
        die_usage("%s", error);
    if (job_size && ranks.highest >= job_size)
        die_usage("--ranks has rank %d, but the job's ranks are 0 to %d.", ranks.highest,
                  job_size - 1);
    if (options->directory && !*options->directory)
        die_usage("-o needs the name of a directory.");
}

/* Returns "VARIABLE=...:library". The user's entries come first, as a sanitizer's must. */
static char *append_to_variable(const char *variable, const char *library)
{
    GError *error = NULL;
    g_autofree char *path = find_own_library(library, &error);
    const char *value = getenv(variable);

    die_on_error(error);
    if (!value || !*value)
        return g_strconcat(variable, "=", path, NULL);
    return g_strconcat(variable, "=", value, ":", path, NULL);
}

/* A rank that is not recorded must still use the same transport as the others. */
static _Noreturn void run_unrecorded(char **command)
{
    if (setting_get_choice(SETTING_NO_SHM) == NO_SHM_AUTO)
        setenv(settings[SETTING_NO_SHM].name, "1", 1);
    putenv(append_to_variable("LD_PRELOAD", "librrmpi.so"));
    exec_program(command, NULL);
}

static void export_shim_variables(struct rank_reservation *reservation, bool chaos)
{
    reservation->rank.metadata.payloads =
        g_strdup(settings[SETTING_PAYLOADS].choices[setting_get_choice(SETTING_PAYLOADS)]);
    setenv(ENV_JOB, reservation->directory, 1);
    setenv(ENV_TRACE, reservation->rank.trace, 1);
    if (chaos) {
        reservation->rank.metadata.chaos_seed = g_random_int();
        putenv(g_strdup_printf(ENV_CHAOS "=%ld", reservation->rank.metadata.chaos_seed));
    }
}

/* rr shows the program one CPU by default. shim/hooks/cpus.c covers what its option cannot. */
static void add_cpu_options(GStrvBuilder *options)
{
    enum { MAX_RR_CORES = 128 };
    cpu_set_t allowed;
    int count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    g_autofree char *cores = g_strdup_printf("--num-cores=%d", MIN(count, MAX_RR_CORES));

    strv_add(options, cores);
    putenv(g_strdup_printf(ENV_ALLOWED_CPUS "=%d", count));
    putenv(g_strdup_printf(ENV_ONLINE_CPUS "=%ld", sysconf(_SC_NPROCESSORS_ONLN)));
}

static GStrv build_rr_options(const struct rr *rr, bool chaos)
{
    g_autoptr(GStrvBuilder) options = g_strv_builder_new();

    /* -v keeps the shim out of rr itself. */
    strv_add(options, "-v", append_to_variable("LD_PRELOAD", "librrmpi.so"));
    add_cpu_options(options);
    /* rr's chaos mode needs ticks. Without them, rr/preload/deferral.c shortens the time slices. */
    if (chaos && rr->mode != RR_COUNTERLESS)
        strv_add(options, "--chaos");
    return g_strv_builder_end(options);
}

static _Noreturn void record_rank(const struct job_request *request, bool chaos)
{
    struct supervision job = {.rr = find_rr_or_die(), .command = request->command};
    GError *error = NULL;
    int status;

    if (!job_reserve_rank(request, &job.reservation, &error))
        die("%s", error->message);
    export_shim_variables(&job.reservation, chaos);
    print_job_message("recording into %s", job.reservation.directory);
    if (job.rr.mode == RR_COUNTERLESS)
        print_job_message("counterless mode, as there is no usable branch counter here.");
    if (!job.rr.has_syscall_buffer)
        print_job_message(
            "system calls are slow without rr's syscall buffer. 'rrmpi doctor' has the fix.");
    if (!job.rr.is_durable)
        print_job_message(
            "with this rr, SIGKILL to every process loses the recording. See 'rrmpi doctor'.");
    job.rr_options = build_rr_options(&job.rr, chaos);
    if (!supervise_rank(&job, &status, &error))
        die("%s", error->message);
    exit_with_status(status);
}

int run_record_command(int argc, char **argv)
{
    struct record_options options = {0};
    struct job_request request = {.launch = launcher_get_info()};
    const char *iface = NULL;
    GError *error = NULL;
    struct option_spec specs[] = {RECORD_OPTIONS(options),
                                  {"spawned", .flag = &request.is_spawned},
                                  {"iface", 0, "NAME", .text = &iface},
                                  {0}};

    request.command = parse_command_line(argc, argv, TAKES_PROGRAM, specs).rest;
    if (!*request.command)
        die_usage("name the program to record, as in: mpiexec -n 4 rrmpi record ./app");
    /* Open MPI's daemon for a program with no launcher is recorded with it, as are its spawns. */
    if (is_under_rr())
        exec_program(request.command, NULL);
    struct rank_list_query ranks = parse_rank_list(options.ranks, request.launch.rank);

    putenv(
        g_strdup_printf("%s=%d", ENV_REPORTING_RANK, request.is_spawned ? INT_MAX : ranks.lowest));
    setenv(ENV_COMMAND, get_own_program(), 1);
    if (iface)
        setenv(settings[SETTING_IFACE].name, iface, 1);
    apply_record_options(&options, request.launch.size, true);
    check_recordable(*request.command, &error);
    die_on_error(error);
    if (!ranks.contains)
        run_unrecorded(request.command);
    request.directory = options.directory;
    request.ranks = options.ranks;
    record_rank(&request, options.chaos);
}
