/* Probes rr, and describes the cause and the fix if it does not work. */
#include "rr/rr.h"

#include <fcntl.h>

#include <sys/file.h>
#include <sys/ptrace.h>
#include <sys/stat.h>

#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#include "common/settings.h"
#include "rr/bundled.h"
#include "rr/counter.h"
#include "rr/events.h"
#include "rr/limits.h"
#include "rr/recovery.h"
#include "support/files.h"
#include "support/subprocess.h"

/* In order of preference. */
static const struct rr configurations[] = {
    {.mode = RR_PMU, .has_syscall_buffer = true},
    {.mode = RR_SOFT, .has_syscall_buffer = true},
    {.mode = RR_COUNTERLESS, .has_syscall_buffer = true},
    /* Before Linux 6.10, perf_event_paranoid 2 allows the counter but not the syscall buffer. */
    {.mode = RR_PMU, .has_syscall_buffer = false},
    {.mode = RR_COUNTERLESS, .has_syscall_buffer = false},
};

struct probe {
    struct counter_probe counter;
    char *output;  /* of the last rr that ran */
    GError *error; /* a failure of rrmpi itself, which ends the search */
};

GStrvBuilder *rr_build_argv(const struct rr *rr, const char *verb)
{
    bool is_record = strcmp(verb, "record") == 0;
    GStrvBuilder *argv = g_strv_builder_new();

    add_rr_executable(argv, rr->path);
    /* With fake counters any model works, even on a processor that rr does not support. */
    if (rr->mode == RR_COUNTERLESS)
        strv_add(argv, "--microarch=AMD Zen");
    /* Otherwise a failing rr prints on the program's terminal, and waits for a debugger. */
    if (is_record)
        strv_add(argv, "--non-interactive");
    strv_add(argv, verb);
    if (rr->mode == RR_SOFT && (is_record || strcmp(verb, "replay") == 0))
        strv_add(argv, "-W");
    if (is_record && !rr->has_syscall_buffer)
        strv_add(argv, "-n");
    return argv;
}

/* Returns `environment` with the library `name` first in LD_PRELOAD. On error, frees it. */
static GStrv prepend_library(GStrv environment, const char *name, GError **error)
{
    g_autofree char *library = environment ? find_own_library(name, error) : NULL;

    if (!library) {
        g_strfreev(environment);
        return NULL;
    }
    g_autofree char *preload =
        g_strconcat(library, ":", g_environ_getenv(environment, "LD_PRELOAD"), NULL);
    return g_environ_setenv(environment, "LD_PRELOAD", preload, true);
}

GStrv rr_add_observer(GStrv environment, GError **error)
{
    return prepend_library(environment, "librrmpi-observer.so", error);
}

GStrv rr_build_environment(const struct rr *rr, GError **error)
{
    GStrv environment = prepend_library(g_get_environ(), "librrmpi-hooks.so", error);

    return rr->mode == RR_COUNTERLESS
               ? prepend_library(environment, "librrmpi-counterless.so", error)
               : environment;
}

GStrv rr_build_durable_environment(const struct rr *rr, GError **error)
{
    GStrv environment = rr_build_environment(rr, error);

    if (environment && rr->is_durable)
        environment = g_environ_setenv(environment, ENV_DURABLE, "1", true);
    return prepend_library(environment, "librrmpi-durable.so", error);
}

static bool is_ptrace_allowed(void)
{
    pid_t pid = fork();
    int status = -1;

    if (pid == 0)
        _exit(ptrace(PTRACE_TRACEME, 0, 0, 0) != 0);
    waitpid(pid, &status, 0);
    return status == 0;
}

static bool run_rr(const struct rr *rr, GStrvBuilder *builder, struct probe *probe)
{
    g_auto(GStrv) argv = g_strv_builder_end(builder),
                  environment = (rr->is_durable ? rr_build_durable_environment
                                                : rr_build_environment)(rr, &probe->error);
    /* A debug log would displace the program's output. */
    environment = environment ? g_environ_unsetenv(environment, "RR_LOG") : NULL;
    struct subprocess process = {.argv = argv, .environment = environment, .timeout_seconds = 30};
    bool success = environment &&
                   (subprocess_run(&process) || (rr->is_durable && process.status == SIGKILL)) &&
                   strstr(process.output, "rr works\n");

    g_free(probe->output);
    probe->output = process.output;
    return success;
}

static bool probe_configuration(const struct rr *rr, struct probe *probe)
{
    g_autofree char *directory = get_host_path("probe-XXXXXX", &probe->error);

    if (!directory)
        return false;
    if (!mkdtemp(directory))
        return set_error(&probe->error, "cannot make %s: %m.", directory);
    g_autofree char *trace = g_strdup_printf("%s/trace", directory);
    g_autoptr(GStrvBuilder) record = rr_build_argv(rr, "record"),
                            replay = rr_build_argv(rr, "replay");
    struct rr replaying_rr = *rr;

    replaying_rr.is_durable = false;
    if (rr->is_durable)
        strv_add(record, "-o", trace, "/bin/sh", "-c", "echo rr works; kill -KILL $PPID");
    else
        strv_add(record, "-o", trace, "/bin/echo", "rr works");
    strv_add(replay, "-a", trace);
    bool success = run_rr(rr, record, probe) && recover_trace(trace, NULL) &&
                   events_repair(trace, NULL, NULL) && run_rr(&replaying_rr, replay, probe);
    remove_tree(directory);
    return success;
}

/* The file caches an index into `configurations`. Its name hashes every input to that result. */
static int open_probe_cache(const char *path, const struct counter_probe *counter, GError **error)
{
    struct stat file = {0};
    struct utsname host;

    stat(path, &file);
    uname(&host);
    g_autofree char *key = g_strdup_printf("%s %ld %ld %s %s", path, file.st_mtime, file.st_size,
                                           host.release, host.version);
    g_autofree char *name = g_strdup_printf(
        "rr-%016lx", XXH3_64bits_withSeed(key, strlen(key), XXH3_64bits(counter, sizeof *counter)));
    g_autofree char *cache_file = get_host_path(name, error);
    int fd = cache_file ? open(cache_file, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;

    flock(fd, LOCK_EX); /* ranks that start together probe once */
    return fd;
}

/* Its result follows the index. A failure may be transient, as on a full disk, so it expires. */
static void probe_durability(struct rr *rr, int cache_fd, bool use_cache)
{
    enum { FAILURE_LIFETIME_SECONDS = 600 };
    struct probe probe = {0};
    time_t failure_time; /* or 0 */

    rr->is_durable = true;
    if (!use_cache ||
        pread(cache_fd, &failure_time, sizeof failure_time, sizeof(size_t)) !=
            sizeof failure_time ||
        (failure_time && time(NULL) > failure_time + FAILURE_LIFETIME_SECONDS)) {
        failure_time = probe_configuration(rr, &probe) ? 0 : time(NULL);
        if (pwrite(cache_fd, &failure_time, sizeof failure_time, sizeof(size_t)) < 0)
            print_debug_message("cannot cache the probe of %s: %m", rr->path);
    }
    rr->is_durable = !failure_time;
    g_clear_error(&probe.error);
    g_free(probe.output);
}

static bool find_configuration(struct rr *rr, char *path, bool use_cache, struct probe *probe)
{
    int cache_fd = open_probe_cache(path, &probe->counter, &probe->error);
    size_t index = 0;

    if (!use_cache || pread(cache_fd, &index, sizeof index, 0) != sizeof index ||
        index > G_N_ELEMENTS(configurations)) {
        for (index = 0; index < G_N_ELEMENTS(configurations); index++) {
            *rr = configurations[index];
            rr->path = path;
            if (!probe->error && is_mode_allowed(&probe->counter, rr->mode) &&
                probe_configuration(rr, probe))
                break;
        }
        if (index == G_N_ELEMENTS(configurations) ? ftruncate(cache_fd, 0)
                                                  : pwrite(cache_fd, &index, sizeof index, 0) < 0)
            print_debug_message("cannot cache the probe of %s: %m", path);
    }
    if (index < G_N_ELEMENTS(configurations)) {
        *rr = configurations[index];
        rr->path = path;
        probe_durability(rr, cache_fd, use_cache);
    }
    close(cache_fd);
    return index < G_N_ELEMENTS(configurations);
}

static struct rr_problem describe_failure(const char *path, const char *output)
{
    g_autofree char *script = find_own_file("get-rr", NULL);
    char *fix =
        g_strdup_printf("On Debian 12 or 13, run %s, which needs no root. Elsewhere install rr 5.9 "
                        "or later. RRMPI_RR, if set, must name that rr.",
                        script ? script : "get-rr");
    char configured_path[PATH_MAX];

    if (!path && setting_get_text(SETTING_RR, configured_path))
        return (struct rr_problem){
            "rr",
            g_strdup_printf("RRMPI_RR is %s, which is not an executable file.", configured_path),
            fix};
    if (!path)
        return (struct rr_problem){"rr", g_strdup("rr is not installed."), fix};

    g_autoptr(GStrvBuilder) builder =
        rr_build_argv(&(struct rr){.path = (char *)path}, "--version");
    g_auto(GStrv) argv = g_strv_builder_end(builder);
    struct subprocess version = {.argv = argv, .timeout_seconds = 10};
    struct utsname host;
    subprocess_run(&version);
    uname(&host);
    g_autofree char *version_output = version.output;
    const char *number = version_output + strcspn(version_output, "0123456789");
    bool is_too_old = *number && strverscmp(number, "5.9") < 0;
    output += strspn(output, "\n");
    return (struct rr_problem){
        "rr",
        g_strdup_printf("%s (version %.*s) %s Linux %s. Its output was: %.*s", path,
                        (int)strcspn(number, " \n"), number,
                        is_too_old ? "is too old for" : "cannot record and replay on", host.release,
                        (int)strcspn(output, "\n"), output),
        fix};
}

bool rr_find(struct rr *rr, bool use_cache, struct rr_problem *problem)
{
    g_autofree char *private_path = get_data_path("rr/usr/bin/rr"), *last_path = NULL;
    char configured_path[PATH_MAX];
    g_autofree char *bundled_path = find_bundled_rr();
    const char *candidates[] = {bundled_path ? bundled_path : "", "rr", private_path, NULL};
    struct probe probe = {.counter = probe_counter()};
    struct counter_obstacle obstacle = find_counter_obstacle(&probe.counter);
    bool is_found = false;

    if (!limits_check(problem))
        return false;
    if (!is_ptrace_allowed()) {
        int scope = read_sysctl("/proc/sys/kernel/yama/ptrace_scope");

        *problem = (struct rr_problem){
            "ptrace", g_strdup("ptrace is forbidden here, and rr cannot work without it."),
            g_strdup(scope >= 2 ? "As root: sysctl kernel.yama.ptrace_scope=1 (from 3, this "
                                  "takes a reboot)."
                                : "In a container, start it with --cap-add=SYS_PTRACE "
                                  "--security-opt seccomp=unconfined. Under a debugger or "
                                  "strace, run without it.")};
        return false;
    }
    if (probe.counter.setting == COUNTER_PMU && obstacle.cause) {
        *problem = (struct rr_problem){
            "perf", g_strdup_printf("RRMPI_COUNTER is pmu, but %s.", obstacle.cause),
            g_strconcat(obstacle.fix, " Or unset RRMPI_COUNTER.", NULL)};
        return false;
    }
    if (setting_get_text(SETTING_RR, configured_path)) {
        candidates[0] = configured_path;
        candidates[1] = NULL;
    }
    for (const char **name = candidates; *name && !is_found && !probe.error; name++) {
        char *path = **name ? g_find_program_in_path(*name) : NULL;

        if (!path)
            continue;
        g_free(last_path);
        last_path = path;
        is_found = find_configuration(rr, path, use_cache, &probe);
    }
    if (is_found)
        rr->path = g_steal_pointer(&last_path);
    else if (probe.error)
        *problem = (struct rr_problem){"rr", g_strdup(probe.error->message), g_strdup("")};
    else
        *problem = describe_failure(last_path, probe.output ? probe.output : "");
    g_clear_error(&probe.error);
    g_free(probe.output);
    return is_found;
}

bool rr_require(struct rr *rr, GError **error)
{
    struct rr_problem problem = {0};

    if (rr_find(rr, true, &problem))
        return true;
    set_error(error, "%s%s%s", problem.cause, *problem.fix ? "\n       " : "", problem.fix);
    g_free(problem.cause);
    g_free(problem.fix);
    return false;
}
