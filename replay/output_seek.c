/*
 * The output log tells which MPI call precedes the text. Replay runs to that call at full speed,
 * and only then stops at each write. For a text that the log no longer has, a first replay stops at
 * every write, and rebuilds the log.
 */
#include "replay/output_seek.h"

#include <sys/uio.h>
#include <unistd.h>

#include "analysis/final_state.h"
#include "common/output_format.h"
#include "replay/call_markers.h"
#include "replay/execution.h"

enum { DWARF_RDX = 1, DWARF_RSI = 4, DWARF_RDI = 5, MAX_WRITE_SIZE = 64 << 20 };
enum { WRITE, WRITEV, STDOUT_OBJECT, SYMBOL_COUNT, LIBRARY_COUNT = 2 };

struct write_tracer {
    struct replay_process *process;
    uint64_t symbols[LIBRARY_COUNT][SYMBOL_COUNT];
    breakpoint_set *breakpoints;
};

/* The writes are those of a log, whose journal_length fields have been replaced by call numbers. */
struct output_target {
    const struct output_log *log;
    guint index;    /* of the write that has the text's last byte */
    size_t end;     /* the offset in log->text after that byte */
    guint first;    /* the first write after `call` began */
    uint32_t call;  /* the last to begin before the previous write to the same descriptor */
    guint previous; /* the index after that write, or 0 */
};

#define get_write(log, index) (&g_array_index((log)->writes, struct output_write, index))
#define get_write_start(log, index) ((index) ? get_write(log, (index)-1)->end : 0)

static bool start_tracer(struct write_tracer *tracer, struct replay_engine *engine, int rank,
                         uint32_t call, GError **error)
{
    static const char *const names[SYMBOL_COUNT] = {"write", "writev", "_IO_2_1_stdout_"};
    /* Before glibc 2.34, libpthread has its own write. */
    static const char *const libraries[LIBRARY_COUNT] = {"/libc[.-]", "/libpthread[.-]"};
    uint64_t echo_address = 0;

    *tracer = (struct write_tracer){start_at_call(engine, rank, call, error),
                                    .breakpoints = breakpoint_set_new()};
    for (size_t i = 0; tracer->process && i < LIBRARY_COUNT; i++) {
        find_library_symbols(tracer->process, libraries[i], names, tracer->symbols[i],
                             SYMBOL_COUNT);
        for (int symbol = WRITE; symbol <= WRITEV; symbol++)
            if (tracer->symbols[i][symbol])
                breakpoint_set_add(
                    tracer->breakpoints,
                    (struct breakpoint){BREAK_SOFTWARE, {tracer->symbols[i][symbol], 1}, 0});
    }
    if (tracer->process)
        find_library_symbols(tracer->process, "/librrmpi\\.so",
                             (const char *[]){ECHO_OUTPUT_SYMBOL}, &echo_address, 1);
    if (echo_address)
        breakpoint_set_add(tracer->breakpoints,
                           (struct breakpoint){BREAK_SOFTWARE, {echo_address, 1}, 0});
    return tracer->process;
}

static void append_range(struct output_log *log, struct replay_process *process, int fd,
                         struct iovec range)
{
    size_t size = MIN(range.iov_len, MAX_WRITE_SIZE);
    g_autofree char *bytes = g_malloc(size);

    if (size && replay_read_memory(process, (uint64_t)range.iov_base, bytes, size))
        output_log_append(log, fd, bytes, size, read_last_call(process));
}

/* Appends what the replay is about to write, if it is at a write to stdout or stderr. */
static void read_pending_write(const struct write_tracer *tracer, struct output_log *log)
{
    struct replay_process *process = tracer->process;
    uint64_t registers[REGISTER_COUNT];
    struct iovec range;

    if (!stop_is_breakpoint(&process->stop) || !replay_read_registers(process, registers))
        return;
    int fd = (int)registers[DWARF_RDI];
    if (fd != STDOUT_FILENO && fd != STDERR_FILENO)
        return;
    if (registers[REGISTER_RIP] != tracer->symbols[0][WRITEV]) {
        append_range(log, process, fd,
                     (struct iovec){(void *)registers[DWARF_RSI], registers[DWARF_RDX]});
        return;
    }
    for (int i = 0; i < MIN((int)registers[DWARF_RDX], IOV_MAX); i++)
        if (replay_read_memory(process, registers[DWARF_RSI] + i * sizeof range, &range,
                               sizeof range))
            append_range(log, process, fd, range);
}

static bool rebuild_log(struct output_log *log, struct replay_engine *engine, int rank,
                        GError **error)
{
    struct write_tracer tracer;
    g_autoptr(GError) cause = NULL;

    if (start_tracer(&tracer, engine, rank, 0, &cause)) {
        while (replay_continue(tracer.process, tracer.breakpoints, &cause))
            read_pending_write(&tracer, log);
        if (replay_is_at_end(tracer.process))
            g_clear_error(&cause);
        replay_release(tracer.process);
    }
    g_array_unref(tracer.breakpoints);
    return !cause || set_error(error, "%s", cause->message);
}

/* Fails if `log` lacks the text, or the writes from which a replay can count. */
static bool find_target(const struct output_log *log, const char *text,
                        struct output_target *target)
{
    const char *found = g_strrstr(log->text->str, text);

    if (!found)
        return false;
    size_t end = found + strlen(text) - log->text->str;
    guint index = output_log_find_write(log, end - 1) - get_write(log, 0), previous = index;

    while (previous && get_write(log, previous - 1)->fd != get_write(log, index)->fd)
        previous--;
    *target = (struct output_target){log, index, end, .previous = previous};
    if (previous)
        target->call = get_write(log, previous - 1)->journal_length;
    while (get_write(log, target->first)->journal_length < target->call)
        target->first++;
    return target->first || !log->may_be_truncated;
}

/* The index after the first write from `next` on that equals write `index` of `seen`, or `next`. */
static guint match_write(const struct output_target *target, guint next,
                         const struct output_log *seen, guint index)
{
    size_t start = get_write_start(seen, index), size = get_write(seen, index)->end - start;

    /* The log also has the writes of child processes, and those that bypassed libc. */
    for (guint i = next; i <= target->index; i++) {
        size_t logged_start = get_write_start(target->log, i);

        if (get_write(target->log, i)->fd == get_write(seen, index)->fd &&
            get_write(target->log, i)->end - logged_start == size &&
            memcmp(target->log->text->str + logged_start, seen->text->str + start, size) == 0)
            return i + 1;
    }
    return next;
}

/* Whether stdout's buffer has the target's write, up to the end of the text. */
static bool is_text_buffered(const struct write_tracer *tracer, const struct output_target *target)
{
    size_t start = get_write_start(target->log, target->index), size = target->end - start;
    g_autofree char *bytes = g_malloc(size);
    struct _IO_FILE file;

    return replay_read_memory(tracer->process, tracer->symbols[0][STDOUT_OBJECT], &file,
                              sizeof file) &&
           file._IO_write_ptr - file._IO_write_base >= (ptrdiff_t)size &&
           replay_read_memory(tracer->process, (uint64_t)file._IO_write_base, bytes, size) &&
           memcmp(bytes, target->log->text->str + start, size) == 0;
}

static bool run_to_target(struct write_tracer *tracer, const struct output_target *target,
                          GError **error)
{
    uint64_t write_pointer =
        tracer->symbols[0][STDOUT_OBJECT] + offsetof(struct _IO_FILE, _IO_write_ptr);

    for (guint next = target->first; next <= target->index;) {
        if (next >= target->previous &&
            get_write(target->log, target->index)->fd == STDOUT_FILENO &&
            tracer->symbols[0][STDOUT_OBJECT])
            breakpoint_set_add(
                tracer->breakpoints,
                (struct breakpoint){WATCH_WRITE, {write_pointer, sizeof write_pointer}, 0});
        if (!replay_continue(tracer->process, tracer->breakpoints, error))
            return false;
        if (tracer->process->stop.kind == STOP_WATCHPOINT && is_text_buffered(tracer, target))
            return true;
        struct output_log seen = output_log_new();

        read_pending_write(tracer, &seen);
        for (guint i = 0; i < seen.writes->len; i++)
            next = match_write(target, next, &seen, i);
        output_log_clear(&seen);
    }
    return true;
}

static struct replay_process *replay_to_target(struct replay_engine *engine, int rank,
                                               const struct output_target *target, bool *is_flush,
                                               GError **error)
{
    const char *rest = target->log->text->str + target->end - 1,
               *write_end = target->log->text->str + get_write(target->log, target->index)->end;
    struct write_tracer tracer;

    if (start_tracer(&tracer, engine, rank, target->call, error) &&
        !run_to_target(&tracer, target, error)) {
        if (replay_is_at_end(tracer.process)) {
            g_clear_error(error);
            set_error(error,
                      "rank %d printed that text from a child process or without libc, "
                      "where a replay cannot stop.",
                      rank);
        }
        g_clear_pointer(&tracer.process, replay_release);
    }
    g_array_unref(tracer.breakpoints);
    *is_flush = tracer.process && stop_is_breakpoint(&tracer.process->stop) &&
                memchr(rest, '\n', write_end - rest - 1);
    return tracer.process;
}

struct replay_process *seek_output(struct replay_engine *engine, struct analysis *analysis,
                                   int rank, const char *text, bool *is_flush, GError **error)
{
    struct output_log log =
        output_log_read(recording_find_rank(engine->recording, rank, NULL)->trace);
    struct replay_process *process = NULL;
    struct output_target target;

    for (guint i = 0; i < log.writes->len; i++)
        get_write(&log, i)->journal_length =
            find_call_at_length(analysis, rank, get_write(&log, i)->journal_length);
    bool is_found = find_target(&log, text, &target), has_failed = false;
    if (!is_found && log.may_be_truncated) {
        output_log_clear(&log);
        log = output_log_new();
        has_failed = !rebuild_log(&log, engine, rank, error);
        is_found = !has_failed && find_target(&log, text, &target);
    }
    if (is_found)
        process = replay_to_target(engine, rank, &target, is_flush, error);
    else if (!has_failed)
        set_error(error, "rank %d never printed \"%s\" to stdout or stderr.", rank, text);
    output_log_clear(&log);
    return process;
}
