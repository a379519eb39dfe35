/* Hooks __cxa_throw and Open MPI's fatal error path. A call that succeeds runs none of this. */
#include "shim/pmpi/errors.h"

#include "common/journal_extensions.h"
#include "shim/libc.h"
#include "shim/pmpi/journal.h"
#include "shim/pmpi/sites.h"
#include "shim/pmpi/writer.h"

enum { MAX_ERROR_STRING = 1024, MAX_OPEN_MPI_ERROR_CLASS = 60 };

/* The Itanium C++ ABI. */
struct type_info {
    const void *vtable;
    const char *name;
};

struct exception_globals {
    const void *caught_exceptions;
    unsigned uncaught_count;
};

EXPORT _Noreturn void __cxa_throw(void *object, const struct type_info *type,
                                  void (*destroy)(void *));
const struct exception_globals *__cxa_get_globals(void);
EXPORT int ompi_mpi_abort(void *communicator, int code);
int PMPI_Error_string(int code, char *text, int *length);

/* It is kept out of the journal until it matters, since a program may throw millions of times. */
static struct {
    const void *thread;
    struct throw_record record;
    char type_name[256];
    __typeof__(__cxa_get_globals) *get_globals;
} last_throw;

/* A call in a handler or a destructor, MPI_Abort and exit each have a new site the first time. */
static void write_recent_exception(const struct function *function)
{
    if (last_throw.thread != &writer_thread || !last_throw.get_globals ||
        strcmp(function->name, "throw") == 0)
        return;
    const struct exception_globals *globals = last_throw.get_globals();

    last_throw.record.is_active = globals->caught_exceptions || globals->uncaught_count;
    if (last_throw.record.is_active || function->kind == KIND_ABORT ||
        function->kind == KIND_FINALIZE || strcmp(function->name, "exit") == 0)
        write_definition(RECORD_EXTENSION, EXTENSION_THROW, &last_throw.record,
                         sizeof last_throw.record, last_throw.type_name,
                         strlen(last_throw.type_name) + 1);
}

void __cxa_throw(void *object, const struct type_info *type, void (*destroy)(void *))
{
    static struct function throw_function = {.name = "throw", .kind = KIND_UNLISTED};

    if (writer_is_ready()) {
        __typeof__(__cxa_get_globals) *get_globals = NEXT(__cxa_get_globals);

        writer_begin();
        uint32_t site = get_site_id(
            &(struct pmpi_call){.function = &throw_function, .frame = __builtin_dwarf_cfa()});
        last_throw.record = (struct throw_record){.journal_length = writer.words, .site = site};
        site_observer = write_recent_exception;
        last_throw.thread = &writer_thread;
        last_throw.get_globals = get_globals;
        strncpy(last_throw.type_name, type->name, sizeof last_throw.type_name - 1);
        writer_end();
    }
    NEXT(__cxa_throw)(object, type, destroy);
    abort();
}

void write_error_text(int code)
{
    char text[MAX_ERROR_STRING + 1] = "";
    int length;

    if (NEXT(PMPI_Error_string)(code, text, &length) != 0)
        return;
    writer_begin();
    write_definition(RECORD_EXTENSION, EXTENSION_ERROR_TEXT, NULL, 0, text, strlen(text) + 1);
    writer_end();
}

/* Open MPI sends a fatal error's message to mpirun, so it is not in the rank's output. */
int ompi_mpi_abort(void *communicator, int code)
{
    enum call_kind kind =
        writer_is_ready() && journal_begin_fatal_call() ? writer.header->kind : KIND_ABORT;

    if (kind != KIND_ABORT && kind != KIND_INIT && kind != KIND_FINALIZE && code > 0 &&
        code <= MAX_OPEN_MPI_ERROR_CLASS)
        write_error_text(code);
    /* mpirun may stop the other ranks before this one exits, so the exit's own time is too late. */
    if (kind != KIND_ABORT)
        journal_record_abort(code);
    return NEXT(ompi_mpi_abort)(communicator, code);
}

void write_child_journal(const struct pmpi_call *call)
{
    if (!writer_open_for_child())
        return;
    writer_begin();
    get_site_id(call);
    writer_end();
    writer.header = NULL;
}
