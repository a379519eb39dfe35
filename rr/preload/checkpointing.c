/*
 * Part of librrmpi-counterless.so: the side of common/replay_control.h that runs inside rr.
 * rr's own checkpoints are ordered by ticks, and without them by single-stepping from one to the
 * next. So these are plain copies of the ReplaySession, and the engine keeps their order.
 */
#include "rr/preload/checkpointing.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/user.h>
#include <unistd.h>

#include "common/replay_control.h"
#include "rr/preload/detour.h"
#include "rr/preload/search.h"

enum { RUN_SINGLESTEP = 1, DISABLE_MEMORY_PARAMS = 1, RETURN_ADDRESS_COUNT = 8 };
enum { MAX_OBJECT_WORDS = 512 }; /* more than any of rr's objects that is constructed here */

/* libstdc++'s std::shared_ptr<ReplaySession>. ReplayTimeline starts with the current one. */
struct shared_session {
    void *session;
    struct reference_count {
        const struct {
            void *destructors[2];
            void (*dispose)(struct reference_count *), (*destroy)(struct reference_count *);
        } * methods;
        int use_count, weak_count;
    } * count;
};

/* The start of ReplayTimeline::ProtoMark. */
struct proto_mark {
    uint64_t event, ticks;
    int step_action; /* 0 until the event has been set up */
    uint64_t rest[MAX_OBJECT_WORDS];
};

/* A returned object's address is passed first, and `this` next. */
static struct {
    void (*get_proto_mark)(struct proto_mark *result, void *timeline);
    void (*unapply_breakpoints)(void *timeline), (*remove_breakpoints)(void *timeline);
    void (*clone)(struct shared_session *result, void *session);
    bool (*can_clone)(void *session);
    void *(*find_task)(void *session, int tid);
    int (*get_real_pid)(void *task);
    void (*begin_syscalls)(void *syscalls, void *task, int mode), (*end_syscalls)(void *syscalls);
    void (*map)(void *syscalls, uint64_t address, size_t size, int protection, int flags, int fd,
                uint64_t offset);
} rr;

static struct detour step_detour, continue_detour, syscall_detour, command_detour;
static struct replay_control *control;
static struct shared_session *timeline;
static int client_fd;

static void release_session(struct shared_session shared)
{
    if (--shared.count->use_count)
        return;
    shared.count->methods->dispose(shared.count);
    if (!--shared.count->weak_count)
        shared.count->methods->destroy(shared.count);
}

static void publish_position(void)
{
    struct proto_mark mark;

    rr.get_proto_mark(&mark, timeline);
    if (!mark.step_action)
        async_target_address = 0;
    control->event = mark.event;
    control->is_event_start = !mark.step_action;
    control->async_address = async_target_address;
}

void publish_running_thread(pid_t thread)
{
    if (!timeline)
        return;
    control->running_pid = thread;
    if (thread && control->is_interrupt_requested && !control->is_interrupt_sent &&
        !control->is_signal_sent)
        control->is_signal_sent = kill(thread, SIGSTKFLT) == 0;
}

/* rr's end of the engine's connection, or -1. */
static int find_server_socket(void)
{
    struct sockaddr_in client = {0}, peer;

    getsockname(client_fd, &client, &(socklen_t){sizeof client});
    for (int fd = 0, limit = getdtablesize(); fd < limit; fd++)
        if (getpeername(fd, &peer, &(socklen_t){sizeof peer}) == 0 &&
            memcmp(&peer, &client, sizeof peer) == 0)
            return fd;
    return -1;
}

/*
 * Loopback TCP may deliver the byte after write has returned: under load, Linux before 6.5 leaves
 * that to ksoftirqd. rr would meanwhile replay past the event at which it must stop.
 */
static bool send_interrupt(void)
{
    static struct pollfd server = {-1, POLLIN, 0};

    if (server.fd < 0)
        server.fd = find_server_socket();
    if (server.fd < 0 || write(client_fd, "\3", 1) != 1)
        return false;
    return TEMP_FAILURE_RETRY(poll(&server, 1, -1)) == 1;
}

/*
 * rr looks for an interrupt between two of these calls. The call that merely sets an event up must
 * not be interrupted: the thread may never execute the instruction that it is at.
 */
static void *replay_step_forward(void *result, void *self, int command)
{
    uint64_t previous_event = control->event;
    bool was_event_start = control->is_event_start;

    timeline = self;
    detour_toggle(&step_detour);
    ((__typeof__(&replay_step_forward))step_detour.function)(result, self, command);
    detour_toggle(&step_detour);
    publish_position();
    bool is_new_event = control->event != previous_event;
    bool has_run = !was_event_start && !control->is_event_start;

    if (!control->is_interrupt_sent &&
        ((is_new_event && control->stop_event && control->event >= control->stop_event) ||
         (control->is_interrupt_requested && (is_new_event || has_run))))
        control->is_interrupt_sent = send_interrupt();
    return result;
}

/* On the way to a signal, rr resumes the thread after SIGSTKFLT, but not after a single step. */
static int continue_or_step(void *session, void *task, int *command, long ticks, int request)
{
    if (control->is_interrupt_requested && !control->is_interrupt_sent)
        *command = RUN_SINGLESTEP; /* the first member of StepConstraints */
    detour_toggle(&continue_detour);
    int completion = ((__typeof__(&continue_or_step))continue_detour.function)(
        session, task, command, ticks, request);
    detour_toggle(&continue_detour);
    return completion;
}

/*
 * To replay munmap or mprotect, rr executes the instruction again, and expects no breakpoint there.
 * This has one integer parameter in rr 5.9, and two later.
 */
static bool enter_syscall(void *task, long first, long second)
{
    if (timeline)
        rr.unapply_breakpoints(timeline);
    detour_toggle(&syscall_detour);
    bool has_entered = ((__typeof__(&enter_syscall))syscall_detour.function)(task, first, second);
    detour_toggle(&syscall_detour);
    return has_entered;
}

/* rr also refuses while it replays buffered system calls; the engine copies the buffers itself. */
static struct shared_session *create_checkpoint(void)
{
    struct shared_session *checkpoint = !control->is_event_start || rr.can_clone(timeline->session)
                                            ? malloc(sizeof *checkpoint)
                                            : NULL;

    if (checkpoint) {
        rr.unapply_breakpoints(timeline);
        rr.clone(checkpoint, timeline->session);
        control->checkpoint_pid = rr.get_real_pid(rr.find_task(checkpoint->session, control->tid));
    }
    return checkpoint;
}

static void restore_checkpoint(const struct shared_session *checkpoint)
{
    struct shared_session previous = *timeline;

    rr.remove_breakpoints(timeline);
    rr.clone(timeline, checkpoint->session);
    release_session(previous);
}

/* rr is not told about the page, which the recorded process never used. */
static void map_page(uint64_t address, int protection)
{
    uint64_t syscalls[MAX_OBJECT_WORDS];

    rr.begin_syscalls(syscalls, rr.find_task(timeline->session, control->tid),
                      DISABLE_MEMORY_PARAMS);
    rr.map(syscalls, address, PAGE_SIZE, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
           0);
    rr.end_syscalls(syscalls);
}

static void *process_command(void *result, void *server, void *task, void *request)
{
    struct shared_session *checkpoint = (void *)control->operand;

    detour_toggle(&command_detour);
    ((__typeof__(&process_command))command_detour.function)(result, server, task, request);
    detour_toggle(&command_detour);
    switch (control->command) {
    case CONTROL_NONE:
        break;
    case CONTROL_CREATE_CHECKPOINT:
        control->operand = (uintptr_t)create_checkpoint();
        break;
    case CONTROL_RESTORE_CHECKPOINT:
        restore_checkpoint(checkpoint);
        break;
    case CONTROL_DELETE_CHECKPOINT:
        release_session(*checkpoint);
        free(checkpoint);
        break;
    case CONTROL_MAP_CODE_PAGE:
    case CONTROL_MAP_DATA_PAGE:
        map_page(control->operand,
                 PROT_READ | (control->command == CONTROL_MAP_CODE_PAGE ? PROT_EXEC : PROT_WRITE));
        break;
    }
    control->command = CONTROL_NONE;
    if ((task = rr.find_task(timeline->session, control->tid)))
        control->pid = rr.get_real_pid(task);
    publish_position();
    return result;
}

static void skip_checkpoint(void)
{
}

/* rr would walk the stack before each step, for marks that are never compared. */
static void clear_return_addresses(uint64_t *addresses)
{
    memset(addresses, 0, RETURN_ADDRESS_COUNT * sizeof *addresses);
}

static bool find_functions(void)
{
#define FIND(member, symbol) (rr.member = (__typeof__(rr.member))dlsym(RTLD_DEFAULT, symbol))
    return FIND(get_proto_mark, "_ZNK2rr14ReplayTimeline10proto_markEv") &&
           FIND(unapply_breakpoints,
                "_ZN2rr14ReplayTimeline35unapply_breakpoints_and_watchpointsEv") &&
           FIND(remove_breakpoints,
                "_ZN2rr14ReplayTimeline34remove_breakpoints_and_watchpointsEv") &&
           FIND(clone, "_ZN2rr13ReplaySession5cloneEv") &&
           FIND(can_clone, "_ZN2rr13ReplaySession9can_cloneEv") &&
           FIND(find_task, "_ZNK2rr13ReplaySession9find_taskEi") &&
           FIND(get_real_pid, "_ZNK2rr4Task9real_tgidEv") &&
           FIND(begin_syscalls, "_ZN2rr18AutoRemoteSyscallsC1EPNS_4TaskENS0_16MemParamsEnabledE") &&
           FIND(end_syscalls, "_ZN2rr18AutoRemoteSyscallsD1Ev") &&
           FIND(map, "_ZN2rr18AutoRemoteSyscalls32infallible_mmap_syscall_if_aliveENS_10remote_"
                     "ptrIvEEmiiim");
#undef FIND
}

static bool install_detours(void)
{
    struct detour permanent;

    return detour_install(&permanent,
                          "_ZN2rr14ReplayTimeline33maybe_add_reverse_exec_checkpointENS0_"
                          "18CheckpointStrategyE",
                          skip_checkpoint) &&
           detour_install(&permanent, "_ZN2rr17ReturnAddressListC1EPNS_4TaskE",
                          clear_return_addresses) &&
           detour_install(&step_detour,
                          "_ZN2rr14ReplayTimeline19replay_step_forwardENS_10RunCommandE",
                          replay_step_forward) &&
           detour_install(&continue_detour,
                          "_ZN2rr13ReplaySession16continue_or_stepEPNS_10ReplayTaskERKNS0_"
                          "15StepConstraintsENS_12TicksRequestENS_13ResumeRequestE",
                          continue_or_step) &&
           (detour_install(&syscall_detour, "_ZN2rr4Task13enter_syscallEb", enter_syscall) ||
            detour_install(&syscall_detour, "_ZN2rr4Task13enter_syscallENS_13SupportedArchEb",
                           enter_syscall)) &&
           detour_install(&command_detour,
                          "_ZN2rr31DebuggerExtensionCommandHandler15process_commandB5cxx11ERNS_"
                          "9GdbServerEPNS_4TaskERKNS_10GdbRequest5RRCmdE",
                          process_command);
}

__attribute__((constructor)) static void connect_to_engine(void)
{
    char *numbers = getenv(ENV_REPLAY_CONTROL);

    if (!numbers)
        return;
    int fd = (int)strtol(numbers, &numbers, 10);
    client_fd = (int)strtol(numbers + 1, NULL, 10);
    fcntl(client_fd, F_SETFD, FD_CLOEXEC);
    control = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    if (control != MAP_FAILED)
        control->is_supported = find_functions() && install_detours();
}
