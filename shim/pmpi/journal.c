/* Writes a call's inputs to the journal on entry, and its results on return. */
#include "shim/pmpi/journal.h"

#include "common/launcher.h"
#include "shim/libc.h"
#include "shim/pmpi/capture_point.h"
#include "shim/pmpi/contexts.h"
#include "shim/pmpi/details.h"
#include "shim/pmpi/errors.h"
#include "shim/pmpi/requests.h"
#include "shim/pmpi/sites.h"
#include "shim/pmpi/unlisted.h"
#include "shim/pmpi/writer.h"
#include "shim/policy.h"
#include "shim/policy/apply.h"

/* Call markers for debuggers: see common/journal_format.h. */
EXPORT volatile uint32_t rrmpi_call, rrmpi_begun[JOURNAL_MARKER_COUNT],
    rrmpi_returned[JOURNAL_MARKER_COUNT];

enum { POLL_SETS = 4096, POLL_WAYS = 4 };

static uint32_t call_count, open_calls;
static int pmi_fd = -1;

static THREAD_LOCAL struct {
    uint32_t open_calls;
    uint32_t last_call; /* number of the last call that was not an empty poll */
    uint64_t repeats;   /* empty polls since the last journal entry */
} thread;

struct entry {
    struct pmpi_call *call;
    uint32_t number;
    struct context context;
    struct requests requests;
};

static void write_repeats(void)
{
    write_record(RECORD_REPEATS, thread.repeats >> 32, thread.repeats);
    thread.repeats = 0;
    writer.header->polls = journal_pack_checked(0, 0);
}

__attribute__((always_inline)) static inline void begin_entry(struct entry *entry,
                                                              bool lists_requests)
{
    const struct pmpi_call *call = entry->call;
    struct context *context = &entry->context;
    uint64_t words[MAX_CALL_WORDS], *transfers = words + 1;

    get_context(call, context);
    writer_begin();
    uint32_t site = get_site_id(call);
    if (context->class)
        context->info = handle_find(context->class, context->handle);
    uint64_t *end = encode_transfers(transfers, call, &context->info);
    unsigned details = call->function->details;

    if (details & DETAIL_TARGET)
        end = encode_target(end, call);
    if (details & DETAIL_LAYOUTS && context->info.id)
        end = encode_layouts(transfers, end, call, &context->info);
    if (details & DETAIL_OTHER || (context->class && !context->info.id))
        end = encode_other_details(transfers, end, call, context);
    words[0] = encode_record(RECORD_CALL, site, context->info.id);
    if (thread.repeats)
        write_repeats();
    write_words(words, end);
    if (lists_requests && entry->requests.count)
        requests_write_used(&entry->requests, call);
    rrmpi_call = entry->number = ++call_count;
    thread.open_calls++;
    writer.header->inside = ++open_calls;
    writer.header->kind = call->function->kind;
    writer.header->on_file = context->class == CLASS_FILE || has_arg(call, NEW_FILE);
    writer_end();

    if (has_arg(call, GROUP))
        context_write_groups(call, context);
    if (call->function->kind == KIND_FINALIZE)
        contexts_remove_world(call);
    rrmpi_begun[entry->number % JOURNAL_MARKER_COUNT] = entry->number;
    pass_capture_point(encode_moment(entry->number, false));
}

/* A receive that fails with MPI_ERR_TRUNCATE has still consumed its message. */
static bool is_truncation(const struct pmpi_call *call, int result)
{
    int class;

    return has_arg(call, STATUS) && NEXT(PMPI_Error_class)(result, &class) == 0 &&
           class == abi.error_truncate;
}

__attribute__((always_inline)) static inline void end_entry(struct entry *entry, int result,
                                                            bool empty)
{
    const struct pmpi_call *call = entry->call;
    enum call_kind kind = call->function->kind;
    unsigned flags = empty                                    ? RETURN_EMPTY
                     : !result || is_truncation(call, result) ? 0
                                                              : RETURN_VOID;
    bool received = !flags && kind != KIND_WAIT && entry->requests.statuses;

    if (!result && kind == KIND_INIT)
        contexts_add_world(call);
    if (!result && kind == KIND_MANAGE)
        contexts_update(call, &entry->context);

    writer_begin();
    write_record(received ? RECORD_RECEIVED : RECORD_RETURN, flags, entry->number);
    if (received) {
        struct status_record status = abi_read_status(entry->requests.statuses, 0);

        write_bytes(&status, sizeof status);
    }
    if (result)
        write_record(RECORD_VALUE, 0, result);
    if (!flags && has_arg(call, NEW_REQUEST))
        requests_write_created(call);
    if (!empty && kind == KIND_WAIT)
        requests_write_completed(&entry->requests, call, result != 0);
    thread.open_calls--;
    writer.header->inside = --open_calls;
    writer_end();

    if (result && kind != KIND_INIT && kind != KIND_FINALIZE && kind != KIND_ABORT)
        write_error_text(result);
    if (!empty)
        thread.last_call = entry->number;
    rrmpi_returned[entry->number % JOURNAL_MARKER_COUNT] = entry->number;
    pass_capture_point(encode_moment(entry->number, true));
}

/* Whether this thread has made an identical poll since its last call other than an empty poll. */
static bool is_repeated_poll(const struct entry *entry)
{
    static _Atomic uint64_t seen[POLL_SETS][POLL_WAYS];
    const struct pmpi_call *call = entry->call;
    uint64_t key = journal_hash((uint64_t)writer_thread << 32 | thread.last_call, call->frame[-1]);

    key = journal_hash(key, (mpi_word)call->function);
    key = journal_hash(key, abi_get_handle(get_arg(call, COMM) | get_arg(call, WINDOW)));
    key = journal_hash(key, get_arg(call, SOURCE) << 32 | (uint32_t)get_arg(call, RECEIVE_TAG));
    for (int i = 0; i < entry->requests.count; i++)
        key = journal_hash(key, entry->requests.handles[i]);

    _Atomic uint64_t *set = seen[key % POLL_SETS];
    for (int way = 0; way < POLL_WAYS; way++)
        if (set[way] == key)
            return true;
    /* Random replacement, so that the polls of a loop soon stop evicting each other. */
    set[journal_hash(key, rrmpi_call) % POLL_WAYS] = key;
    return false;
}

__attribute__((noinline)) static int run_poll(struct entry *entry)
{
    int result = entry->call->function->handler(entry->call);
    bool empty = !result && requests_is_empty_poll(&entry->requests, entry->call);

    if (!writer.header)
        return result;
    if (empty && is_repeated_poll(entry)) {
        writer.header->polls = journal_pack_checked(++thread.repeats, 0);
    } else {
        begin_entry(entry, empty);
        end_entry(entry, result, empty);
    }
    return result;
}

__attribute__((always_inline)) static inline int run_call(struct entry *entry)
{
    begin_entry(entry, true);
    int result = entry->call->function->handler(entry->call);

    /* A callback may have forked. */
    if (writer.header)
        end_entry(entry, result, false);
    return result;
}

/* `is_in_mpi` means that the library itself is ending the job. */
static void begin_fatal_call(bool is_in_mpi)
{
    static char name[sizeof((struct site_record *)0)->function];
    static struct function function = {.name = name, .kind = KIND_LOCAL};

    if (thread.open_calls || *name || !writer_is_ready())
        return;
    struct mpi_entry found = find_mpi_entry();

    if (!found.frame || !(found.symbol || is_in_mpi))
        return;
    strncpy(name, found.symbol ? found.symbol : "an MPI function", sizeof name - 1);
    begin_entry(
        &(struct entry){.call = &(struct pmpi_call){.function = &function, .frame = found.frame}},
        false);
}

bool journal_begin_fatal_call(void)
{
    begin_fatal_call(true);
    return thread.open_calls;
}

static void write_exit(int status, void *unused)
{
    static struct function exit_function = {.name = "exit", .kind = KIND_UNLISTED};
    struct timespec now;

    (void)unused;
    if (!writer_is_ready())
        return;
    /* Record the time: the launcher can kill the other ranks within one sampling interval. */
    get_libc()->clock_gettime(CLOCK_REALTIME, &now);
    if (status)
        begin_fatal_call(false);
    writer_begin();
    uint32_t site = get_site_id(
        &(struct pmpi_call){.function = &exit_function, .frame = __builtin_dwarf_cfa()});
    write_record(RECORD_EXIT, site, status);
    write_definition(RECORD_TIME, 0, &now, sizeof now, NULL, 0);
    writer_end();
}

void journal_record_abort(int status)
{
    begin_fatal_call(true);
    write_exit(status, NULL);
}

void journal_detect_pmi_abort(int fd, const void *request, size_t size)
{
    if (fd == pmi_fd && fd >= 0 && memmem(request, size, "cmd=abort", strlen("cmd=abort")))
        journal_record_abort(EXIT_FAILURE);
}

static void open_journal(void)
{
    int saved_errno = errno;

    /* Create the file first, so that a rank whose metadata names its MPI always has a journal. */
    writer_open();
    policy_apply();
    pmi_fd = launcher_get_pmi_fd();
    if (!abi_select())
        writer.header = NULL;
    if (writer.header) {
        add_predefined_operations();
        on_exit(write_exit, NULL);
    }
    errno = saved_errno;
}

static void open_journal_once(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, open_journal);
}

/* A call before MPI_Init is a fatal error, which then needs a journal. */
__attribute__((cold, noinline)) static int run_unjournaled_call(struct pmpi_call *call)
{
    enum call_kind kind = call->function->kind;

    if (kind != KIND_INIT && kind != KIND_UNLISTED && kind != KIND_ABORT &&
        !policy.is_mpi_initialized) {
        int is_initialized = true;

        NEXT(PMPI_Initialized)(&is_initialized);
        if (!is_initialized)
            open_journal_once();
    }
    return call->function->handler(call);
}

int journal_run_call(struct pmpi_call *call)
{
    struct entry entry;

    if (call->function->kind == KIND_INIT) {
        open_journal_once();
        write_child_journal(call);
    }
    if (!writer_is_ready())
        return run_unjournaled_call(call);
    if (call->function->kind == KIND_UNLISTED)
        return run_unlisted_call(call);
    entry.call = call;
    if (!call->function->has_requests && !(call->function->traits & POLLS)) {
        entry.requests.count = 0;
        entry.requests.statuses = NULL;
        return run_call(&entry);
    }
    requests_capture(&entry.requests, call);
    int result = call->function->traits & POLLS ? run_poll(&entry) : run_call(&entry);
    requests_release(&entry.requests);
    return result;
}

int journal_run_nested_call(struct pmpi_call *call)
{
    if (!writer_is_ready())
        return pmpi_forward(call);
    /* A callback's tail call returns straight to the library. No library calls MPI_Abort. */
    if (call->function->kind != KIND_ABORT && !frees_object(call) &&
        is_runtime_code((const void *)call->frame[-1]))
        return pmpi_forward(call);
    uint8_t outer_kind = writer.header->kind;
    int result = journal_run_call(call);

    if (writer.header)
        writer.header->kind = outer_kind;
    return result;
}

void journal_close_open_calls(void)
{
    if (!writer_is_ready())
        return;
    writer_begin();
    writer.header->inside = open_calls -= thread.open_calls;
    for (; thread.open_calls; thread.open_calls--)
        write_record(RECORD_RETURN, RETURN_VOID, 0);
    writer_end();
}
