/*
 * A library such as PETSc may have dozens of frames between the user's code and MPI. A deep stack
 * is therefore reduced to the innermost frames of each module, and the function by which each
 * module was entered.
 */
#include "shim/pmpi/call_stack.h"

#include <link.h>
#include <string.h>
#include <unwind.h>

#include "shim/libc.h"
#include "shim/pmpi/python.h"

enum { MAX_DEPTH = 160, MAX_TOOL_DEPTH = 8 };

/* The frames are small, because the thread's stack may be. */
struct unwinder {
    const struct pmpi_call *call;
    struct {
        const mpi_word *slot;
        uint8_t priority; /* frames with lower values are selected first */
        bool is_runtime;
    } frames[MAX_DEPTH];
    size_t depth, program_frame_count;
    struct loaded_module module, interpreter; /* `module` is that of the last frame */
    size_t module_frame_count;                /* the consecutive frames in it */
    bool is_runtime, is_python;
};

/* The unwinder is loaded with dlopen so that the shim links only libc. */
static __typeof__(_Unwind_Backtrace) *unwind;
static __typeof__(_Unwind_GetCFA) *get_cfa;
static __typeof__(_Unwind_GetIP) *get_ip;

static void open_unwinder(void)
{
    void *library = dlopen("libgcc_s.so.1", RTLD_NOW);

    if (!library)
        return;
    get_cfa = dlsym(library, "_Unwind_GetCFA");
    get_ip = dlsym(library, "_Unwind_GetIP");
    unwind = dlsym(library, "_Unwind_Backtrace");
}

static void load_unwinder(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, open_unwinder);
}

bool is_runtime_code(const void *address)
{
    static const char *const patterns[] = {
        "libmpifort.so*", "libmpichfort.so*", "libmpi_mpifh*",   "libmpi_usempi*",
        "libmpicxx.so*",  "libmpichcxx.so*",  "libmpi_cxx.so*",  "libmpi_ilp64.so*",
        "mca_*.so",       "libmca_common_*",  "libgfortran.so*", "libc.so*",
        "librrmpi.so*",   "librrpreload.so",  "libmpi_java.so*", NULL,
    };

    return shim_is_in_library(address, patterns) || shim_is_mpi_code(address);
}

/* On entry, module->start is the address to find. */
static int match_module(struct dl_phdr_info *info, size_t size, void *data)
{
    struct loaded_module *module = data;

    (void)size;
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum;
         segment++) {
        mpi_word start = info->dlpi_addr + segment->p_vaddr;

        if (segment->p_type == PT_LOAD && module->start - start < segment->p_memsz) {
            *module = (struct loaded_module){info->dlpi_name, info->dlpi_addr, start,
                                             start + segment->p_memsz};
            return 1;
        }
    }
    return 0;
}

/* dladdr would also search the module's symbols, which in a large library takes far longer. */
static struct loaded_module find_module(mpi_word address)
{
    struct loaded_module module = {.start = address, .end = address + 1};

    dl_iterate_phdr(match_module, &module);
    return module;
}

/* Whether `address` is in another PMPI tool's C or Fortran wrapper of `function`. */
static bool is_wrapper(const void *address, const char *function)
{
    size_t length = strlen(function);
    Dl_info info;
    const char *symbol = dladdr(address, &info) ? info.dli_sname : NULL;

    return symbol && strncasecmp(symbol, function, length) == 0 &&
           !symbol[length + strspn(symbol + length, "_")];
}

/* Returns whether the next frame is needed too. */
static bool add_frame(struct unwinder *unwinder, const mpi_word *slot)
{
    const char *address = (const char *)*slot - 1;
    size_t index = unwinder->depth;

    if ((mpi_word)address < unwinder->module.start || (mpi_word)address >= unwinder->module.end) {
        unwinder->module = find_module((mpi_word)address);
        unwinder->is_python = index && unwinder->module.start == unwinder->interpreter.start;
        if (unwinder->is_python)
            return false;
        unwinder->is_runtime = is_runtime_code(address);
        if (index && !unwinder->is_runtime && unwinder->frames[index - 1].priority > 1)
            unwinder->frames[index - 1].priority = 1;
        unwinder->module_frame_count = 0;
    }
    bool is_program = unwinder->module.name && !*unwinder->module.name;
    size_t position = unwinder->module_frame_count++;
    size_t priority = is_program ? position : 2 * position + (position > 0);

    unwinder->frames[index].slot = slot;
    unwinder->frames[index].priority = priority < UINT8_MAX ? priority : UINT8_MAX;
    unwinder->frames[index].is_runtime = unwinder->is_runtime;
    if (index < MAX_TOOL_DEPTH && !unwinder->is_runtime &&
        is_wrapper(address, unwinder->call->function->name))
        for (size_t i = 0; i <= index; i++)
            unwinder->frames[i].is_runtime = true;
    unwinder->program_frame_count += is_program;
    return ++unwinder->depth < MAX_DEPTH && unwinder->program_frame_count < MAX_SITE_FRAMES;
}

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *context, void *data)
{
    struct unwinder *unwinder = data;
    const mpi_word *frame = (const mpi_word *)get_cfa(context);

    if (frame <= unwinder->call->frame)
        return _URC_NO_REASON;
    /* A signal frame or the outermost frame has no return address below it. */
    return get_ip(context) && frame[-1] == get_ip(context) && add_frame(unwinder, frame - 1)
               ? _URC_NO_REASON
               : _URC_END_OF_STACK;
}

/* Frames are selected in ascending order of this key. */
static size_t get_selection_key(const struct unwinder *unwinder, size_t index)
{
    size_t priority =
        unwinder->frames[index].is_runtime ? UINT8_MAX + 1 : unwinder->frames[index].priority;

    return index ? priority * MAX_DEPTH + index : 0;
}

static bool is_selected(const struct unwinder *unwinder, size_t index)
{
    size_t preceding_count = 0;

    for (size_t i = 0; i < unwinder->depth; i++)
        preceding_count += get_selection_key(unwinder, i) < get_selection_key(unwinder, index);
    return preceding_count < MAX_SITE_FRAMES;
}

void unwind_call_stack(const struct pmpi_call *call, struct call_stack *stack)
{
    struct unwinder unwinder = {call,
                                .interpreter = find_module((mpi_word)python_find_interpreter())};
    bool follows_gap = false;

    load_unwinder();
    if (add_frame(&unwinder, call->frame - 1) && unwind)
        unwind(visit_frame, &unwinder);
    *stack = (struct call_stack){.is_python = unwinder.is_python};
    for (size_t i = 0; i < unwinder.depth; i++) {
        const mpi_word *slot = unwinder.frames[i].slot;
        bool is_runtime = unwinder.frames[i].is_runtime;

        if (!is_selected(&unwinder, i)) {
            follows_gap |= !is_runtime;
            continue;
        }
        stack->frames[stack->count++] =
            (struct stack_frame){slot, find_module(*slot - 1), is_runtime, follows_gap};
        follows_gap &= is_runtime;
    }
}

static _Unwind_Reason_Code visit_runtime_frame(struct _Unwind_Context *context, void *data)
{
    struct mpi_entry *entry = data;
    const char *address = (const char *)get_ip(context) - 1;
    Dl_info info;

    if (!get_ip(context))
        return _URC_END_OF_STACK;
    if (!is_runtime_code(address)) {
        entry->frame = (const mpi_word *)get_cfa(context);
        return _URC_END_OF_STACK;
    }

    if (dladdr(address, &info) && info.dli_sname &&
        strncmp(info.dli_sname + (*info.dli_sname == 'P'), "MPI_", strlen("MPI_")) == 0)
        entry->symbol = info.dli_sname + (*info.dli_sname == 'P');
    return _URC_NO_REASON;
}

struct mpi_entry find_mpi_entry(void)
{
    struct mpi_entry entry = {0};

    load_unwinder();
    if (unwind)
        unwind(visit_runtime_frame, &entry);
    return entry;
}
