/* rrmpi doctor: checks that this machine, rr and MPI can record, and gives each cause and fix. */
#include <dlfcn.h>

#include "cli/cli.h"
#include "cli/program.h"
#include "common/identity.h"
#include "rr/counter.h"
#include "rr/rr.h"

enum severity { OK, NOTE, FAIL };

static json_t *json_findings; /* NULL if findings are printed as text */
static bool has_failed;

G_GNUC_PRINTF(4, 5)
static void add_finding(const char *check, enum severity severity, const char *fix,
                        const char *format, ...)
{
    static const char *const names[] = {"ok", "note", "fail"};
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *detail = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    has_failed |= severity == FAIL;
    if (json_findings) {
        json_array_append_new(json_findings,
                              json_pack("{ss ss so so}", "check", check, "status", names[severity],
                                        "detail", json_from_bytes(detail), "fix",
                                        json_from_bytes(fix)));
        return;
    }
    printf("%-5s %-9s %s\n", names[severity], check, detail);
    if (fix)
        printf("%15s %s\n", "fix:", fix);
}

static void check_counter(const struct rr *rr)
{
    struct counter_probe probe = probe_counter();
    struct counter_obstacle obstacle = find_counter_obstacle(&probe);

    if (rr->mode != RR_COUNTERLESS)
        add_finding("counter", OK, NULL, "rr counts branches.");
    else if (probe.has_branch_counter && obstacle.cause)
        add_finding("counter", NOTE, obstacle.fix, "%s, so rrmpi uses counterless mode.",
                    obstacle.cause);
    else
        add_finding("counter", OK, NULL, "%s, so rrmpi uses counterless mode.",
                    obstacle.cause ? obstacle.cause : "rr cannot use this host's branch counter");
    if (!probe.has_perf_events || !rr->has_syscall_buffer)
        add_finding("perf", NOTE, PERF_PERMISSION_FIX,
                    "rr's syscall buffer needs a perf event that is forbidden (perf_event_paranoid "
                    "is %d). Recording is slower.",
                    probe.paranoid_level);
}

static void check_tools(void)
{
    g_autofree char *gdb = g_find_program_in_path("gdb");
    struct rr_problem problem;
    struct rr rr;

    if (rr_find(&rr, false, &problem)) {
        add_finding("rr", OK, NULL, "%s records and replays, in %s mode.", rr.path,
                    rr_mode_names[rr.mode]);
        check_counter(&rr);
        if (!rr.is_durable)
            add_finding("durable", NOTE, "Use rr 5.9, and check that /tmp has free space.",
                        "a trace cannot be recovered if this rr is killed with SIGKILL.");
    } else {
        add_finding(problem.check, FAIL, problem.fix, "%s", problem.cause);
    }
    add_finding("gdb", gdb ? OK : NOTE, gdb ? NULL : "Install gdb.", "%s",
                gdb ? gdb : "gdb is not installed, so only --autopilot replays.");
}

static void *mpi_library;

static void *find_mpi_symbol(const char *name)
{
    return dlsym(mpi_library, name);
}

static void check_mpi_identity(const char *library)
{
    struct mpi_identity mpi = identify_mpi(find_mpi_symbol);
    char fabrics[64];

    if (mpi.family == FAMILY_UNKNOWN)
        add_finding("mpi", FAIL,
                    "Build with MPICH, Open MPI, Intel MPI or MVAPICH. Or try it as it is: it gets "
                    "the generic settings, and any shared memory that remains is reported.",
                    "%s (%s) is not a supported MPI.", mpi.name, library);
    else if (mpi.needs_rdma)
        add_finding("mpi", FAIL, "Run with an MPICH or MVAPICH 3 library, which has the same ABI.",
                    "%s (%s) was built without TCP, so its ranks cannot be replayed.", mpi.name,
                    library);
    else
        add_finding("mpi", OK, NULL, "%s (%s), with fabrics: %s.", mpi.name, library,
                    setting_list_choices(SETTING_FABRIC, mpi.fabrics, fabrics, sizeof fabrics));
}

static void check_program(const char *program)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *library = NULL;

    if (!check_recordable(program, &error))
        add_finding("program", FAIL, NULL, "%s", error->message);
    else if (!(library = find_mpi_library(program)))
        add_finding("mpi", NOTE,
                    "For a script or Python, this is normal. Otherwise check LD_LIBRARY_PATH.",
                    "%s is not linked with an MPI library that can be found.", program);
    else if (!(mpi_library = dlopen(library, RTLD_LAZY)))
        add_finding("mpi", FAIL, "Set up the MPI's environment first.", "%s", dlerror());
    else
        check_mpi_identity(library);
}

int run_doctor_command(int argc, char **argv)
{
    bool json = false;
    struct option_spec specs[] = {OPTION_JSON(json), {0}};
    const char *program = *parse_command_line(argc, argv, TAKES_PROGRAM, specs).rest;
    char error[256];

    /* Options may also follow the program, which is not run. */
    if (json || strcmp(argv[argc - 1], "--json") == 0)
        json_findings = json_array();
    if (!settings_check(true, error, sizeof error))
        add_finding("settings", FAIL, "Correct the variable, or unset it.", "%s", error);
    check_tools();
    if (program)
        check_program(program);
    if (json_findings)
        print_json(json_pack("{sb so}", "ok", !has_failed, "checks", json_findings));
    return has_failed;
}
