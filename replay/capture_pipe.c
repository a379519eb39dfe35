/* rr refuses a debugger's writes, so the patch goes through /proc/PID/mem. */
#include "replay/capture_pipe.h"

#include <fcntl.h>
#include <unistd.h>

#include "replay/call_markers.h"
#include "support/files.h"

enum { OPCODE_RETURN = 0xc3, OPCODE_NOP = 0x90, PIPE_SIZE = 256 << 10 };

struct capture_patch {
    uint64_t point_address, state_address;
    struct capture_state state;
};

static bool patch_process(int pid, const struct capture_patch *patch)
{
    int fd = open_process_memory(pid);
    struct capture_state old_state;
    uint8_t opcode = 0;
    bool is_patched =
        pread(fd, &opcode, 1, (off_t)patch->point_address) == 1 && opcode == OPCODE_RETURN &&
        pread(fd, &old_state, sizeof old_state, (off_t)patch->state_address) == sizeof old_state &&
        memcmp(&old_state, &(struct capture_state){0}, sizeof old_state) == 0 &&
        pwrite(fd, &patch->state, sizeof patch->state, (off_t)patch->state_address) > 0 &&
        pwrite(fd, &(uint8_t){OPCODE_NOP}, 1, (off_t)patch->point_address) == 1;

    close(fd);
    return is_patched;
}

/*
 * With ticks, rr does not reveal the real pid. So this patches each of its descendants that has the
 * shim at that address. The others are checkpoints, or have no journal: they never pass the point.
 */
static bool patch_descendants(int pid, const struct capture_patch *patch)
{
    g_autofree char *directory = g_strdup_printf("/proc/%d/task", pid);
    g_autoptr(GPtrArray) tasks = list_directory(directory, "*");
    bool is_patched = false;

    for (guint i = 0; i < tasks->len; i++) {
        g_autofree char *path = g_build_filename(tasks->pdata[i], "children", NULL);
        g_autofree char *children = NULL;
        int child;

        g_file_get_contents(path, &children, NULL, NULL);
        for (char *next = children; next && (child = (int)strtol(next, &next, 10));) {
            is_patched |= patch_process(child, patch);
            is_patched |= patch_descendants(child, patch);
        }
    }
    return is_patched;
}

static bool enable_capture(struct capture_pipe *pipe)
{
    static const char *const names[] = {CAPTURE_POINT_SYMBOL, CAPTURE_STATE_SYMBOL};
    struct replay_process *process = pipe->process;
    uint64_t addresses[G_N_ELEMENTS(names)];

    find_library_symbols(process, "/librrmpi\\.so", names, addresses, G_N_ELEMENTS(names));
    struct capture_patch patch = {addresses[0], .state_address = addresses[1]};

    snprintf(patch.state.plan_path, sizeof patch.state.plan_path, "/proc/%d/fd/%d", getpid(),
             pipe->plan_fds[0]);
    snprintf(patch.state.output_path, sizeof patch.state.output_path, "/proc/%d/fd/%d", getpid(),
             pipe->output_fds[1]);
    pipe->moment_address = patch.state_address + offsetof(struct capture_state, moment);
    /* A constructor may have made MPI calls before the program's entry point. */
    pipe->first_moment = encode_moment(read_last_call(process) + 1, false);
    return patch.point_address && patch.state_address &&
           replay_set_breakpoints(process, &(breakpoint_set){0}, NULL) &&
           (process->control ? patch_process(process->control->pid, &patch)
                             : patch_descendants(process->rr_pid, &patch));
}

static void resume_replay(struct replay_process *process)
{
    struct resume_request request = {.action = RESUME_CONTINUE};

    memset(request.passed_signals, 0xff, sizeof request.passed_signals);
    replay_resume(process, &request);
}

bool capture_pipe_open(struct capture_pipe *pipe, struct replay_engine *engine, int rank,
                       GError **error)
{
    *pipe = (struct capture_pipe){
        .plan_fds = {-1, -1}, .output_fds = {-1, -1}, .plan = g_byte_array_new()};
    /* The replay reopens its ends through /proc, so they are blocking. */
    if (pipe2(pipe->plan_fds, O_CLOEXEC | O_NONBLOCK) ||
        pipe2(pipe->output_fds, O_CLOEXEC | O_NONBLOCK))
        return set_error(error, "cannot create a pipe to the replay of rank %d: %m.", rank);
    fcntl(pipe->output_fds[0], F_SETPIPE_SZ, PIPE_SIZE);
    if (!(pipe->process = replay_start(engine, rank, error)) ||
        !markers_run_until_loaded(pipe->process, error))
        return false;
    if (enable_capture(pipe))
        resume_replay(pipe->process);
    else
        g_clear_pointer(&pipe->process, replay_free);
    return true;
}

void capture_pipe_close(struct capture_pipe *pipe)
{
    replay_free(pipe->process);
    for (int i = 0; i < 2; i++) {
        close(pipe->plan_fds[i]);
        close(pipe->output_fds[i]);
    }
    g_byte_array_unref(pipe->plan);
    g_free(pipe->output);
}

static void write_plan(struct capture_pipe *pipe)
{
    ssize_t size =
        write(pipe->plan_fds[1], pipe->plan->data, pipe->plan->len - pipe->open_batch_size);

    if (size > 0)
        g_byte_array_remove_range(pipe->plan, 0, size);
}

static void close_batch(struct capture_pipe *pipe)
{
    size_t used_size = pipe->plan->len, padding_size = CAPTURE_BATCH_SIZE - pipe->open_batch_size;

    g_byte_array_set_size(pipe->plan, used_size + padding_size);
    memset(pipe->plan->data + used_size, 0, padding_size);
    pipe->open_batch_size = 0;
    pipe->closed_position = pipe->planned_position;
    write_plan(pipe);
}

void capture_pipe_add_entry(struct capture_pipe *pipe, const struct capture_entry *entry)
{
    g_byte_array_append(pipe->plan, (const void *)entry, sizeof *entry);
    pipe->planned_position += (uint64_t)entry->size * entry->count;
    pipe->open_batch_size += sizeof *entry;
    if (pipe->open_batch_size + sizeof *entry == CAPTURE_BATCH_SIZE)
        close_batch(pipe);
}

static void handle_replay_input(struct capture_pipe *pipe)
{
    if (!replay_poll_stop(pipe->process))
        return;
    if (replay_wait(pipe->process, NULL) && !replay_is_at_end(pipe->process))
        resume_replay(pipe->process);
    else
        g_clear_pointer(&pipe->process, replay_free);
}

static void wait_for_output(struct capture_pipe *pipe)
{
    enum { OUTPUT = REPLAY_POLL_FD_COUNT, PLAN };
    bool has_plan = pipe->plan->len > pipe->open_batch_size, has_input = false;
    struct pollfd fds[] = {[OUTPUT] = {pipe->output_fds[0], POLLIN, 0},
                           [PLAN] = {has_plan ? pipe->plan_fds[1] : -1, POLLOUT, 0}};

    replay_get_poll_fds(pipe->process, fds);
    poll(fds, G_N_ELEMENTS(fds), -1);
    for (int i = 0; i < REPLAY_POLL_FD_COUNT; i++)
        has_input |= fds[i].revents;
    if (fds[PLAN].revents)
        write_plan(pipe);
    if (has_input)
        handle_replay_input(pipe);
}

static void reserve_output(struct capture_pipe *pipe, size_t size)
{
    if (pipe->output_start)
        memmove(pipe->output, pipe->output + pipe->output_start,
                pipe->output_end - pipe->output_start);
    pipe->output_end -= pipe->output_start;
    pipe->output_start = 0;
    if (pipe->output_capacity < size)
        pipe->output = g_realloc(pipe->output, pipe->output_capacity = size);
}

const uint8_t *capture_pipe_read(struct capture_pipe *pipe, size_t size)
{
    size_t limit = MAX(size, PIPE_SIZE / 4);

    if ((pipe->read_position += size) > pipe->closed_position)
        close_batch(pipe);
    if (pipe->output_end - pipe->output_start < size)
        reserve_output(pipe, limit);
    while (pipe->output_end - pipe->output_start < size) {
        ssize_t read_size =
            read(pipe->output_fds[0], pipe->output + pipe->output_end, limit - pipe->output_end);

        if (read_size > 0)
            pipe->output_end += read_size;
        else if (pipe->process)
            wait_for_output(pipe);
        else
            return NULL;
    }
    pipe->output_start += size;
    return pipe->output + pipe->output_start - size;
}
