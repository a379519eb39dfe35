/*
 * The exported MPI functions, generated from functions.def. Each forwards to the next definition of
 * the same name, so another PMPI tool sees every call, whether loaded before or after the shim.
 */
#include <stdio.h>

#include "shim/pmpi/function.h"
#include "shim/pmpi/journal.h"
#include "shim/shim.h"
#include "shim/transport/transport.h"
#include "shim/wait/wait.h"

enum { REGISTER_ARGUMENTS = 6 };
enum name_prefix { PREFIX_MPI, PREFIX_PMPI };

/* The frame of this thread's outermost MPI call, or NULL. */
static THREAD_LOCAL const mpi_word *outermost_frame;

int pmpi_forward(struct pmpi_call *call)
{
    const mpi_word *a = call->arguments;
    /* The caller pops the arguments, so passing extra ones is harmless. */
    int (*next)(mpi_word, mpi_word, mpi_word, mpi_word, mpi_word, mpi_word, mpi_word, mpi_word,
                mpi_word, mpi_word, mpi_word, mpi_word, mpi_word) = call->next;

    return next(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12]);
}

__attribute__((cold, noinline)) static void *resolve_function(struct function *function,
                                                              enum name_prefix prefix)
{
    char name[64];

    function_index_arguments(function);
    snprintf(name, sizeof name, "%s%s", prefix == PREFIX_PMPI ? "P" : "", function->name);
    void *next = find_next_symbol(name);
    if (!next)
        shim_fail("the program called %s, which no library in it defines.", name);
    if (function->kind == KIND_INIT)
        pmpi_clear_unresolved_weak_symbols();
    function->next[prefix] = next;
    return next;
}

static int dispatch_call(struct pmpi_call *call, enum name_prefix prefix)
{
    struct function *function = call->function;

    call->next =
        function->next[prefix] ? function->next[prefix] : resolve_function(function, prefix);
    for (int i = REGISTER_ARGUMENTS; i < function->count; i++)
        call->arguments[i] = call->frame[i - REGISTER_ARGUMENTS];
    if (!shim_is_active())
        return pmpi_forward(call);

    /*
     * Nested calls by the library, or by a later tool's MPI_Send to PMPI_Send, belong to the outer
     * call. Calls from an error handler or attribute callback are the application's.
     */
    if (outermost_frame && call->frame < outermost_frame)
        return prefix == PREFIX_MPI ? journal_run_nested_call(call) : pmpi_forward(call);
    /* An error handler left the previous call by an exception or longjmp. */
    if (outermost_frame) {
        journal_close_open_calls();
        wait_leave_call();
    }
    outermost_frame = call->frame;
    if (wait_enter_call(function->traits & POLLS))
        transport_wake_sleepers();
    int result = journal_run_call(call);
    wait_leave_call();
    outermost_frame = NULL;
    return result;
}

#define PARAMETERS mpi_word a, mpi_word b, mpi_word c, mpi_word d, mpi_word e, mpi_word f

/* Arguments after the sixth are read from the caller's stack, up to the signature's length. */
#define WRAPPER(name, row, prefix)                                                                 \
    EXPORT int name(PARAMETERS);                                                                   \
    int name(PARAMETERS)                                                                           \
    {                                                                                              \
        return dispatch_call(&(struct pmpi_call){{{0, a, b, c, d, e, f, 0, 0, 0, 0, 0, 0, 0}},     \
                                                 NULL,                                             \
                                                 &(row),                                           \
                                                 __builtin_dwarf_cfa()},                           \
                             prefix);                                                              \
    }

#define FUNCTION(short_name, letters, call_kind, call_traits, call_handler)                        \
    _Static_assert(sizeof(letters) - 1 <= PMPI_MAX_ARGUMENTS, "too many arguments");               \
    static struct function row_##short_name = {.name = "MPI_" #short_name,                         \
                                               .signature = letters,                               \
                                               .count = sizeof(letters) - 1,                       \
                                               .kind = call_kind,                                  \
                                               .traits = call_traits,                              \
                                               .handler = call_handler};                           \
    WRAPPER(MPI_##short_name, row_##short_name, PREFIX_MPI)                                        \
    WRAPPER(PMPI_##short_name, row_##short_name, PREFIX_PMPI)

#include "common/functions.def"
