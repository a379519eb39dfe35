/* Adapts libdw's unwinder to a process under rr. */
#include "rr/unwind.h"

enum { MAX_FRAMES = 256, RR_PAGE_ADDRESS = 0x70000000, RR_PAGE_SIZE = 4096 };

struct unwinder {
    struct stopped_thread *thread; /* its registers are those of the last frame visited */
    GArray *frames;
    bool has_more_frames; /* libdw must start again from those registers */
};

static pid_t get_next_thread(Dwfl *dwfl, void *unwinder, void **thread_context)
{
    bool is_first = !*thread_context;

    *thread_context = unwinder;
    return is_first ? dwfl_pid(dwfl) : 0;
}

static bool read_word(G_GNUC_UNUSED Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *context)
{
    struct stopped_thread *thread = ((struct unwinder *)context)->thread;

    return thread->read_word(thread->context, address, word);
}

static bool set_initial_registers(Dwfl_Thread *state, void *context)
{
    return dwfl_thread_state_registers(state, 0, DWARF_REGISTER_COUNT,
                                       ((struct unwinder *)context)->thread->registers);
}

static int find_interrupting_signal(const struct stopped_thread *thread)
{
    for (int signal = 1; thread->interrupted_stacks && signal < STANDARD_SIGNAL_COUNT; signal++)
        if (thread->interrupted_stacks[signal] == thread->registers[DWARF_RSP])
            return signal;
    return 0;
}

static int add_frame(Dwfl_Frame *state, void *context)
{
    struct unwinder *unwinder = context;
    uint64_t *registers = unwinder->thread->registers, *rsp = &registers[DWARF_RSP];
    Dwarf_Addr address, bias = 0;
    bool is_activation;

    if (!dwfl_frame_pc(state, &address, &is_activation))
        return DWARF_CB_ABORT;
    address -= !is_activation; /* a return address may belong to the next line */
    for (unsigned i = 0; i < DWARF_RIP; i++)
        dwfl_frame_reg(state, i, &registers[i]);
    /* libdw rejects the CFI for rsp in rr's syscall hooks, which save it above the return address.
     */
    if (dwfl_frame_reg(state, DWARF_RSP, rsp) != 0) {
        registers[DWARF_RIP] = address;
        unwinder->has_more_frames = read_word(NULL, *rsp + sizeof *rsp, rsp, unwinder);
        return DWARF_CB_ABORT;
    }
    Dwfl_Module *module = dwfl_addrmodule(unwinder->thread->modules, address);
    bool is_in_rr_page = address - RR_PAGE_ADDRESS < RR_PAGE_SIZE;
    struct snapshot_frame frame = {.stack_pointer = *rsp};

    if (module && dwfl_module_getelf(module, &bias))
        frame.module = g_strdup(dwfl_module_info(module, NULL, NULL, NULL, NULL, NULL, NULL, NULL));
    frame.offset = address - bias;
    if (is_activation && unwinder->frames->len)
        frame.signal = find_interrupting_signal(unwinder->thread);
    g_array_append_val(unwinder->frames, frame);
    if (unwinder->frames->len >= MAX_FRAMES)
        return DWARF_CB_ABORT;
    /* rr's stubs are only "syscall; ret". A call through a bad pointer has not pushed either. */
    if (is_activation && (is_in_rr_page || !module)) {
        unwinder->has_more_frames =
            read_word(NULL, *rsp, &registers[DWARF_RIP], unwinder) &&
            dwfl_addrmodule(unwinder->thread->modules, --registers[DWARF_RIP]);
        *rsp += sizeof *rsp;
        return DWARF_CB_ABORT;
    }
    return DWARF_CB_OK;
}

void unwind_thread(struct stopped_thread *thread, GArray *frames)
{
    static const Dwfl_Thread_Callbacks callbacks = {.next_thread = get_next_thread,
                                                    .memory_read = read_word,
                                                    .set_initial_registers = set_initial_registers};
    /* libdw attaches a Dwfl only once, and keeps this address. */
    static _Thread_local struct unwinder unwinder;

    unwinder = (struct unwinder){
        thread, frames,
        dwfl_pid(thread->modules) > 0 ||
            dwfl_attach_state(thread->modules, NULL, thread->pid, &callbacks, &unwinder)};
    while (unwinder.has_more_frames) {
        unwinder.has_more_frames = false;
        dwfl_getthread_frames(thread->modules, thread->pid, add_frame, &unwinder);
    }
}

int find_no_debug_file(G_GNUC_UNUSED Dwfl_Module *module, G_GNUC_UNUSED void **context,
                       G_GNUC_UNUSED const char *name, G_GNUC_UNUSED Dwarf_Addr base,
                       G_GNUC_UNUSED const char *path, G_GNUC_UNUSED const char *link,
                       G_GNUC_UNUSED GElf_Word checksum, G_GNUC_UNUSED char **found)
{
    return -1;
}
