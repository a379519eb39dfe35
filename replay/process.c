/* Starts rr as a debug server. This is the only file that sends protocol requests to it. */
#include "replay/process.h"

#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/subprocess.h"

#define PORT_ANNOUNCEMENT "'target extended-remote 127.0.0.1:"

enum { POLL_STDOUT, POLL_STDERR, POLL_INTERRUPT, POLL_CONNECTION };
enum { MAX_IDLE_PROCESSES = 16, WAKEUP_MS = 100, CONTROL_FD = 3, CLIENT_FD };
#define PROGRESS_SECONDS 0.25

bool replay_set_error(const struct replay_process *process, GError **error, const char *predicate)
{
    return set_error(error, "The replay of rank %d %s.", replay_get_rank(process), predicate);
}

bool replay_check_status(const struct replay_process *process, GError **error)
{
    if (process->is_interrupted)
        return replay_set_error(process, error, "was interrupted");
    return !process->is_broken || replay_set_error(process, error, "cannot be replayed: rr failed");
}

/* rr's errors are forwarded even while the program's output is discarded. */
static void read_output(struct replay_process *process, int index)
{
    char text[65536];
    ssize_t size = read(process->output_fds[index], text, sizeof text - 1);

    if (size <= 0) {
        close(process->output_fds[index]);
        process->output_fds[index] = -1;
        process->is_broken |= index == POLL_STDERR;
        return;
    }
    text[size] = 0;
    process->has_missed_final_kill |=
        index == POLL_STDERR && has_missed_only_final_kill(process->target, text);
    const char *start = process->forwards_output ? text : NULL;
    if (!start && index == POLL_STDERR && !(start = strstr(text, "[ERROR ")))
        start = strstr(text, "[FATAL ");
    if (start && process->engine->on_output)
        process->engine->on_output(STDOUT_FILENO + index, start, text + size - start);
    if (index == POLL_STDERR && process->startup_output)
        g_string_append_len(process->startup_output, text, size);
}

#define has_own_interrupts(process) ((process)->control && !(process)->is_diverted)

/* rr reads its socket only between events. It ignores SIGSTKFLT, which ends a computation early. */
static void request_interrupt(struct replay_process *process)
{
    g_assert(process->control);
    process->control->is_interrupt_requested = true;
    int pid = process->control->running_pid;

    if (pid)
        kill(pid, SIGSTKFLT);
}

static void handle_interrupt(struct replay_process *process)
{
    struct replay_engine *engine = process->engine;
    enum interrupt interrupt =
        engine->read_interrupt ? engine->read_interrupt(engine) : INTERRUPT_TERMINATE;

    if (interrupt == INTERRUPT_NONE)
        return;
    if (has_own_interrupts(process))
        request_interrupt(process);
    else if (!process->is_interrupted)
        rsp_send_interrupt(&process->connection);
    process->is_interrupted = true;
    process->is_broken |= interrupt == INTERRUPT_TERMINATE || !process->survives_interrupt;
}

void replay_get_poll_fds(const struct replay_process *process, struct pollfd *fds)
{
    fds[POLL_STDOUT] = (struct pollfd){process->output_fds[POLL_STDOUT], POLLIN, 0};
    fds[POLL_STDERR] = (struct pollfd){process->output_fds[POLL_STDERR], POLLIN, 0};
    fds[POLL_INTERRUPT] = (struct pollfd){process->engine->interrupt_fd, POLLIN, 0};
    fds[POLL_CONNECTION] = (struct pollfd){process->connection.fd, POLLIN, 0};
}

/* Handles one ready descriptor. Output has priority, so that it is complete before a stop. */
static void dispatch_input(struct replay_process *process, bool is_interruptible, int timeout_ms)
{
    struct pollfd fds[REPLAY_POLL_FD_COUNT];

    replay_get_poll_fds(process, fds);
    if (!is_interruptible)
        fds[POLL_INTERRUPT].fd = -1;
    if (process->startup_output)
        fds[POLL_CONNECTION].fd = -1;
    TEMP_FAILURE_RETRY(poll(fds, G_N_ELEMENTS(fds), timeout_ms));
    if (fds[POLL_STDOUT].revents || fds[POLL_STDERR].revents)
        read_output(process, fds[POLL_STDOUT].revents ? POLL_STDOUT : POLL_STDERR);
    else if (fds[POLL_INTERRUPT].revents)
        handle_interrupt(process);
    else if (fds[POLL_CONNECTION].revents)
        process->is_broken |= !rsp_receive(&process->connection);
}

/* Does what is due while the replay runs. Returns the milliseconds until the next call. */
static int handle_timers(struct replay_process *process)
{
    double now = get_monotonic_seconds();
    uint32_t call = 0;

    if (process->engine->on_progress && now >= process->progress_time) {
        if (process->control && process->markers.call &&
            pread(replay_get_memory_fd(process), &call, sizeof call, (off_t)process->markers.call) <
                0)
            call = 0;
        process->engine->on_progress(process->engine, replay_get_rank(process), call);
        process->progress_time = now + PROGRESS_SECONDS;
    }
    if (process->interrupt_time && now >= process->interrupt_time) {
        request_interrupt(process);
        process->interrupt_time = 0;
    }
    return process->interrupt_time ? (int)MIN(1 + 1e3 * (process->interrupt_time - now), WAKEUP_MS)
                                   : WAKEUP_MS;
}

static const GString *wait_for_reply(struct replay_process *process, bool is_interruptible)
{
    while (!process->is_broken && rsp_parse_input(&process->connection) != RSP_PACKET)
        dispatch_input(process, is_interruptible, is_interruptible ? handle_timers(process) : -1);
    if (process->is_broken)
        g_string_assign(process->connection.packet, "E01");
    return process->connection.packet;
}

static void forget_selection(struct replay_process *process)
{
    process->selected_tid = 0;
    process->selected_pc = 0;
}

const GString *replay_forward_packet(struct replay_process *process, const char *packet,
                                     size_t size)
{
    /* These packets neither move the replay nor select a thread. */
    if (!size || !strchr("gpmZz", *packet))
        forget_selection(process);
    rsp_send(&process->connection, packet, size);
    return wait_for_reply(process, false);
}

G_GNUC_PRINTF(2, 3)
static const char *send_request(struct replay_process *process, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *packet = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return replay_forward_packet(process, packet, strlen(packet))->str;
}

static struct stop_event parse_stop(const char *reply)
{
    if (*reply != 'T')
        return (struct stop_event){.kind = *reply == 'W' ? STOP_EXITED : STOP_FAILED};
    g_autoptr(GString) signal = hex_decode(reply + 1);
    const char *thread = strstr(reply, "thread:"), *reason;
    struct stop_event stop = {STOP_SIGNAL, (uint8_t)*signal->str,
                              rsp_parse_thread(thread ? thread + strlen("thread:") : ""), 0};

    for (enum stop_kind kind = 0; kind < STOP_EXITED; kind++) {
        if (rsp_stop_reasons[kind] && (reason = strstr(reply, rsp_stop_reasons[kind]))) {
            stop.kind = kind;
            stop.watched_address = strtoull(reason + strlen(rsp_stop_reasons[kind]), NULL, 16);
        }
    }
    return stop;
}

/* Returns the descriptor of process->control, or -1 if rr's own timeline is used. */
static int create_control(struct replay_process *process)
{
    int fd =
        target_uses_rr_timeline(process->target) ? -1 : memfd_create("rrmpi-control", MFD_CLOEXEC);
    void *control =
        fd < 0 || ftruncate(fd, sizeof *process->control)
            ? MAP_FAILED
            : mmap(NULL, sizeof *process->control, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    process->control = control == MAP_FAILED ? NULL : control;
    return fd;
}

static void unmap_control(struct replay_control *control)
{
    munmap(control, sizeof *control);
}

static bool spawn_rr(struct replay_process *process, GError **error)
{
    const struct rank *rank = process->target->rank;
    g_autoptr(GStrvBuilder) builder = rr_build_argv(&process->target->rr, "replay");
    uint64_t exec_event = events_find_last_exec(rank->trace, rank->metadata.pid);
    g_autofree char *pid = g_strdup_printf("%d", rank->metadata.pid);
    g_autofree char *event = g_strdup_printf("%lu", exec_event);

    /* Debug the process that called MPI_Init: the recorded command may be a script. */
    if (exec_event)
        strv_add(builder, "-p", pid, "-g", event);
    strv_add(builder, "--dbghost=127.0.0.1", "--dbgport=0", process->target->trace);
    g_auto(GStrv) argv = g_strv_builder_end(builder);
    struct rr rr = process->target->rr;

    if (!target_uses_rr_timeline(process->target))
        rr.mode = RR_COUNTERLESS; /* for the library that serves process->control */
    g_auto(GStrv) environment = rr_build_environment(&rr, error);
    if (!environment)
        return false;
    const int fds[] = {create_control(process), process->connection.fd};
    g_autofree char *numbers = g_strdup_printf("%d,%d", CONTROL_FD, CLIENT_FD);

    if (process->control)
        environment = g_environ_setenv(environment, ENV_REPLAY_CONTROL, numbers, true);
    /* rr gets its own process group, so that only the client receives Ctrl-C. */
    bool is_spawned = g_spawn_async_with_pipes_and_fds(
        NULL, (const char **)argv, (const char **)environment,
        G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_SEARCH_PATH | G_SPAWN_CLOEXEC_PIPES, isolate_subprocess,
        NULL, -1, -1, -1, fds, (int[]){CONTROL_FD, CLIENT_FD},
        process->control ? G_N_ELEMENTS(fds) : 0, &process->rr_pid, NULL,
        &process->output_fds[POLL_STDOUT], &process->output_fds[POLL_STDERR], error);
    close(fds[0]);
    return is_spawned;
}

/* rr announces its port once it has replayed up to the program's start. */
static bool connect_to_rr(struct replay_process *process)
{
    g_autoptr(GString) output = process->startup_output = g_string_new(NULL);
    const char *line = NULL;

    while (!process->is_broken && !(line && output->str[output->len - 1] == '\n')) {
        dispatch_input(process, true, -1);
        line = memmem(output->str, output->len, PORT_ANNOUNCEMENT, strlen(PORT_ANNOUNCEMENT));
    }
    process->startup_output = NULL;
    if (process->is_broken)
        return false;
    struct sockaddr_in address =
        make_loopback_address(strtol(line + strlen(PORT_ANNOUNCEMENT), NULL, 10));
    return connect(process->connection.fd, &address, sizeof address) == 0;
}

static void clear_checkpoint(void *element)
{
    struct position *position = ((struct checkpoint *)element)->position;

    position->pin_count++; /* a checkpoint's reference does not count as a pin */
    position_unref(position);
}

/* Makes process->position the start of the current event. Returns whether the replay is there. */
static bool identify_event_start(struct replay_process *process)
{
    replay_execute_command(process, CONTROL_NONE, 0, process->stop.thread.tid);
    position_unref(process->position);
    process->position =
        position_new((struct position){POSITION_EVENT, process->control->event,
                                       .stop = process->stop, .seconds = process->seconds});
    return process->control->is_event_start;
}

static void initialize_position(struct replay_process *process)
{
    if (process->control && !process->control->is_supported)
        g_clear_pointer(&process->control, unmap_control);
    if (process->target->summary.has_ticks && !process->control)
        process->start_mark = replay_create_mark(process);
    if (!process->control)
        return;
    identify_event_start(process);
    g_array_append_vals(process->checkpoints, &(struct checkpoint){.position = process->position},
                        1);
    process->position->reference_count++;
}

struct replay_process *replay_start(struct replay_engine *engine, int rank, GError **error)
{
    const struct replay_target *target = engine_get_target(engine, rank, error);

    if (!target)
        return NULL;
    struct replay_process *process = g_new(struct replay_process, 1);
    *process = (struct replay_process){
        engine,
        target,
        .breakpoints = breakpoint_set_new(),
        .checkpoints = g_array_new(false, false, sizeof(struct checkpoint)),
        .connection = rsp_open(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)),
        .output_fds = {-1, -1},
        .memory_fd = -1,
    };
    g_array_set_clear_func(process->checkpoints, clear_checkpoint);
    engine->processes = g_list_prepend(engine->processes, process);
    if (!spawn_rr(process, error)) {
        replay_free(process);
        return NULL;
    }
    process->is_broken = !connect_to_rr(process);
    send_request(process, "QStartNoAckMode");
    send_request(process, RSP_FEATURE_QUERY);
    process->stop = parse_stop(send_request(process, "?"));
    process->pid = process->stop.thread.pid;
    replay_select_stopped_thread(process);
    initialize_position(process);
    if (!replay_check_status(process, error))
        g_clear_pointer(&process, replay_free);
    return process;
}

void replay_free(struct replay_process *process)
{
    if (!process)
        return;
    if (process->rr_pid) {
        kill(process->rr_pid, SIGKILL); /* the kernel then kills its tracees */
        TEMP_FAILURE_RETRY(waitpid(process->rr_pid, NULL, 0));
    }
    process->engine->processes = g_list_remove(process->engine->processes, process);
    rsp_close(&process->connection);
    close(process->output_fds[POLL_STDOUT]);
    close(process->output_fds[POLL_STDERR]);
    close(process->memory_fd);
    g_array_unref(process->breakpoints);
    g_array_unref(process->checkpoints);
    g_clear_pointer(&process->used_ranges, g_array_unref);
    g_clear_pointer(&process->control, unmap_control);
    position_unref(process->position);
    position_unref(process->start_mark);
    g_free(process);
}

static void set_idle(struct replay_process *process, bool is_idle)
{
    GList **processes = &process->engine->processes;

    process->is_idle = is_idle;
    *processes = g_list_prepend(g_list_remove(*processes, process), process);
}

struct replay_process *replay_acquire(struct replay_engine *engine, int rank, GError **error)
{
    for (GList *node = engine->processes; node; node = node->next) {
        struct replay_process *process = node->data;

        if (process->is_idle && replay_get_rank(process) == rank) {
            set_idle(process, false);
            return process;
        }
    }
    return replay_start(engine, rank, error);
}

void replay_release(struct replay_process *process)
{
    if (!process || process->is_broken || !process->engine->checkpoint_budget) {
        replay_free(process);
        return;
    }
    set_idle(process, true);
    struct replay_process *oldest = g_list_nth_data(process->engine->processes, MAX_IDLE_PROCESSES);
    if (oldest && oldest->is_idle)
        replay_free(oldest);
}

void replay_free_all(struct replay_engine *engine)
{
    while (engine->processes)
        replay_free(engine->processes->data);
}

bool replay_insert_breakpoint(struct replay_process *process, const struct breakpoint *breakpoint)
{
    const char *reply =
        send_request(process, "Z%d,%lx,%zx%s", breakpoint->type, breakpoint->range.address,
                     breakpoint->range.size,
                     breakpoint->conditions ? g_quark_to_string(breakpoint->conditions) : "");

    return g_str_equal(reply, "OK") && breakpoint_set_add(process->breakpoints, *breakpoint);
}

bool replay_remove_breakpoint(struct replay_process *process, const struct breakpoint *breakpoint)
{
    const char *reply = send_request(process, "z%d,%lx,%zx", breakpoint->type,
                                     breakpoint->range.address, breakpoint->range.size);

    breakpoint_set_remove(process->breakpoints, breakpoint);
    return g_str_equal(reply, "OK");
}

void replay_remove_breakpoints_at(struct replay_process *process, uint64_t address)
{
    struct breakpoint breakpoint = {BREAK_SOFTWARE, {address, 1}, 0};

    if (breakpoint_set_find(process->breakpoints, &breakpoint))
        replay_remove_breakpoint(process, &breakpoint);
}

bool replay_set_breakpoints(struct replay_process *process, const breakpoint_set *set,
                            GError **error)
{
    for (guint i = process->breakpoints->len; i-- > 0;)
        if (!breakpoint_set_find(set, breakpoint_set_get(process->breakpoints, i)))
            replay_remove_breakpoint(process, breakpoint_set_get(process->breakpoints, i));
    for (guint i = 0; i < set->len; i++)
        if (!breakpoint_set_contains(process->breakpoints, breakpoint_set_get(set, i)) &&
            !replay_insert_breakpoint(process, breakpoint_set_get(set, i)))
            return process->is_broken
                       ? replay_check_status(process, error)
                       : replay_set_error(process, error,
                                          "needs more hardware watchpoints than the processor has");
    return true;
}

void replay_resume(struct replay_process *process, const struct resume_request *request)
{
    const uint8_t *passed = request->passed_signals;
    g_autoptr(GString) packet = g_string_new("QPassSignals:");

    if (memcmp(passed, process->request.passed_signals, sizeof request->passed_signals) != 0) {
        for (int signal = 0; signal < SIGNAL_NUMBER_LIMIT; signal++)
            if (passed[signal / 8] & 1 << signal % 8)
                g_string_append_printf(packet, "%x;", signal);
        replay_forward_packet(process, packet->str, packet->len);
    }
    if (request->action >= RESUME_REVERSE_CONTINUE)
        g_string_assign(packet, request->action == RESUME_REVERSE_STEP ? "bs" : "bc");
    else if (request->signal)
        g_string_printf(packet, "vCont;%c%02x", "CS"[request->action], request -> signal);
    else
        g_string_printf(packet, "vCont;%c", "cs"[request->action]);
    if (request->thread.tid > 0)
        g_string_append_printf(packet, ":p%x.%x", request->thread.pid, request->thread.tid);
    process->request = *request;
    if (process->control)
        process->control->is_interrupt_requested = process->control->is_interrupt_sent =
            process->control->is_signal_sent = false;
    forget_selection(process);
    rsp_send(&process->connection, packet->str, packet->len);
}

bool replay_poll_stop(struct replay_process *process)
{
    dispatch_input(process, true, 0);
    return process->is_broken || strchr(process->connection.input->str, '#');
}

bool replay_wait(struct replay_process *process, GError **error)
{
    process->stop = parse_stop(wait_for_reply(process, true)->str);
    process->has_rr_exited = process->stop.kind == STOP_EXITED;
    /* If another stop raced with the interrupt, rr replies to the interrupt too. */
    if (process->stop.signal && (has_own_interrupts(process) ? process->control->is_interrupt_sent
                                                             : process->is_interrupted)) {
        wait_for_reply(process, false);
        replay_select_stopped_thread(process);
    } else if (process->stop.signal && replay_is_alive(process)) {
        process->selected_tid =
            process->stop.thread.tid; /* rr selects the thread that it reports */
    }
    return replay_check_status(process, error);
}

bool replay_resume_once(struct replay_process *process, const struct resume_request *request,
                        uint64_t stop_event, double timeout_seconds)
{
    double start_time = get_monotonic_seconds();

    process->control->stop_event = stop_event;
    process->interrupt_time = timeout_seconds ? start_time + timeout_seconds : 0;
    replay_resume(process, request);
    replay_wait(process, NULL);
    process->control->stop_event = 0;
    process->interrupt_time = 0;
    process->seconds += get_monotonic_seconds() - start_time;
    return !process->is_broken;
}

/* Returns the output of one of rr's gdb commands. */
static char *execute_rr_command(struct replay_process *process, const char *name)
{
    replay_select_stopped_thread(process);
    return g_string_free(hex_decode(send_request(process, "qRRCmd:%s:-1:00", name)), false);
}

struct position *replay_create_mark(struct replay_process *process)
{
    g_autofree char *reply = execute_rr_command(process, "checkpoint");

    if (!g_str_has_prefix(reply, "Checkpoint "))
        return NULL;
    return position_new((struct position){
        POSITION_MARK, .count = strtoull(strchr(reply, ' '), NULL, 10), .stop = process->stop});
}

uint64_t replay_execute_command(struct replay_process *process, enum control_command command,
                                uint64_t operand, int tid)
{
    struct replay_control *control = process->control;

    control->command = command;
    control->operand = operand;
    control->tid = tid;
    g_free(execute_rr_command(process, "when"));
    if (command == CONTROL_RESTORE_CHECKPOINT || command == CONTROL_NONE) {
        close(process->memory_fd);
        process->memory_fd = -1;
    }
    return process->is_broken ? 0 : control->operand;
}

void replay_restart(struct replay_process *process, const char *argument)
{
    g_autofree char *hex = hex_encode(argument);

    process->stop = parse_stop(send_request(process, "vRun;%s%s", *hex ? ";" : "", hex));
    process->has_rr_exited = false;
    g_array_set_size(process->breakpoints, 0);
    if (!replay_is_alive(process))
        return;
    process->stop = parse_stop(send_request(process, "vCont;c")); /* rr stops at once */
    replay_select_stopped_thread(process);
}

void replay_restart_at(struct replay_process *process, const char *argument)
{
    replay_restart(process, argument);
    while (process->control && replay_is_alive(process) && !identify_event_start(process) &&
           !replay_is_at_end(process))
        replay_resume_once(process, &(struct resume_request){.action = RESUME_CONTINUE},
                           process->control->event + 1, 0);
}

void replay_leave_end_state(struct replay_process *process)
{
    rsp_send_interrupt(&process->connection);
    wait_for_reply(process, false);
}

bool replay_is_at_end(const struct replay_process *process)
{
    return !process->is_broken && (!replay_is_alive(process) || process->stop.signal == SIGKILL);
}

static bool select_thread(struct replay_process *process, struct thread_id thread)
{
    if (thread.tid > 0 && thread.tid == process->selected_tid && !process->is_broken)
        return true;
    bool is_selected = g_str_equal(send_request(process, "Hgp%x.%x", thread.pid, thread.tid), "OK");

    process->selected_tid = is_selected ? thread.tid : 0;
    return is_selected;
}

void replay_select_stopped_thread(struct replay_process *process)
{
    select_thread(process, process->stop.thread);
}

/* Copies the first `size` bytes of `reply`. The odd length of "E01" marks an error. */
static bool decode_reply(const char *reply, void *bytes, size_t size)
{
    g_autoptr(GString) decoded = hex_decode(reply);

    return strlen(reply) % 2 == 0 && decoded->len >= size && memcpy(bytes, decoded->str, size);
}

bool replay_read_registers(struct replay_process *process, uint64_t registers[REGISTER_COUNT])
{
    return replay_read_thread_registers(process, process->stop.thread, registers);
}

bool replay_read_thread_registers(struct replay_process *process, struct thread_id thread,
                                  uint64_t registers[REGISTER_COUNT])
{
    if (!select_thread(process, thread) ||
        !decode_reply(send_request(process, "g"), registers, REGISTER_COUNT * sizeof *registers))
        return false;
    uint64_t rbx = registers[1]; /* DWARF has rbx and rdx in the opposite order */
    registers[1] = registers[3];
    registers[3] = rbx;
    return true;
}

bool replay_take_snapshot(struct replay_process *process, uint64_t registers[REGISTER_COUNT])
{
    enum { BYTES_BELOW_STACK_POINTER = 256 };

    if (!replay_read_thread_registers(process, process->position->stop.thread, registers))
        return false;
    const GString *reply = process->connection.packet;
    struct stop_snapshot *snapshot =
        g_realloc(process->position->snapshot, sizeof *snapshot + reply->len + 1);

    memcpy(snapshot->registers, reply->str, reply->len + 1);
    snapshot->stack_address = registers[REGISTER_RSP] - BYTES_BELOW_STACK_POINTER;
    ssize_t size = pread(replay_get_memory_fd(process), snapshot->stack, sizeof snapshot->stack,
                         (off_t)snapshot->stack_address);
    snapshot->stack_size = MAX(size, 0);
    snapshot->pc = registers[REGISTER_RIP];
    snapshot->stack_top = 0;
    if (snapshot->stack_size >= BYTES_BELOW_STACK_POINTER + sizeof snapshot->stack_top)
        memcpy(&snapshot->stack_top, snapshot->stack + BYTES_BELOW_STACK_POINTER,
               sizeof snapshot->stack_top);
    process->position->snapshot = snapshot;
    return true;
}

bool replay_read_register_bytes(struct replay_process *process, unsigned number, void *bytes,
                                size_t size)
{
    return decode_reply(send_request(process, "p%x", number), bytes, size);
}

uint64_t replay_read_register(struct replay_process *process, unsigned number)
{
    if (number == REGISTER_RIP && process->selected_pc)
        return process->selected_pc;
    g_autoptr(GString) bytes = hex_decode(send_request(process, "p%x", number));
    uint64_t value = 0;

    memcpy(&value, bytes->str, MIN(bytes->len, sizeof value));
    if (number == REGISTER_RIP && bytes->len == sizeof value)
        process->selected_pc = value;
    return value;
}

int open_process_memory(int pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/mem", pid);

    return open(path, O_RDWR | O_CLOEXEC);
}

int replay_get_memory_fd(struct replay_process *process)
{
    if (process->memory_fd < 0)
        process->memory_fd = open_process_memory(process->control->pid);
    return process->memory_fd;
}

bool replay_read_memory(struct replay_process *process, uint64_t address, void *bytes, size_t size)
{
    return decode_reply(send_request(process, "m%lx,%zx", address, size), bytes, size);
}

/* Unescapes the last reply from `start` on, and appends it. Returns whether it had any bytes. */
static bool append_binary(const struct replay_process *process, const char *start, GString *out)
{
    const char *end = process->connection.packet->str + process->connection.packet->len;

    for (const char *next = start; next < end; next++)
        g_string_append_c(out, *next == '}' ? *++next ^ 0x20 : *next);
    return start < end;
}

char *replay_read_maps(struct replay_process *process)
{
    /* Use the stopped thread's directory, since the main thread may have exited. */
    g_autofree char *path = g_strdup_printf("/proc/%d/maps", process->stop.thread.tid);
    g_autofree char *hex = hex_encode(path);
    long fd = strtol(send_request(process, "vFile:open:%s,0,0", hex) + 1, NULL, 16);
    GString *text = g_string_new(NULL);

    for (bool has_more = fd >= 0; has_more;) {
        const char *data =
            strchr(send_request(process, "vFile:pread:%lx,100000,%zx", fd, text->len), ';');

        has_more = data && append_binary(process, data + 1, text);
    }
    if (fd >= 0)
        send_request(process, "vFile:close:%lx", fd);
    return g_string_free(text, false);
}

static GString *read_object(struct replay_process *process, const char *name)
{
    GString *object = g_string_new(NULL);
    const char *reply;

    do {
        reply = send_request(process, "qXfer:%s:read::%zx,1000", name, object->len);
        if (*reply == 'm' || *reply == 'l')
            append_binary(process, reply + 1, object);
    } while (*reply == 'm');
    return object;
}

GString *replay_read_siginfo(struct replay_process *process)
{
    GString *bytes = g_string_new(NULL);

    append_binary(process,
                  send_request(process, "qXfer:siginfo:read::0,%zx", sizeof(siginfo_t)) + 1, bytes);
    return bytes;
}

char *replay_read_executable_path(struct replay_process *process)
{
    return g_string_free(read_object(process, "exec-file"), false);
}

uint64_t replay_read_entry_point(struct replay_process *process)
{
    g_autoptr(GString) auxv = read_object(process, "auxv");
    const Elf64_auxv_t *entries = (void *)auxv->str;

    for (size_t i = 0; i < auxv->len / sizeof *entries; i++)
        if (entries[i].a_type == AT_ENTRY)
            return entries[i].a_un.a_val;
    return 0;
}
