/* Finds the requests and other objects that still exist at MPI_Finalize. */
#include "analysis/check/checker.h"

struct object {
    uint32_t index;    /* of the unlisted call that created it */
    uint32_t previous; /* the number of an older reference to the same handle, or 0 */
    bool is_live, is_committed;
};

struct objects {
    ARRAY(struct object) all;
    GHashTable *numbers; /* from a class and a handle to an index in `all`, + 1 */
};

static void check_request(struct checker *checker, const struct journal *journal, struct call_id id)
{
    struct request_info info = analysis_get_request_info(checker->analysis, id);
    struct call call = analysis_get_call(checker->analysis, id);
    const struct transfer_entry *transfer =
        call.transfers ? &journal->transfers.items[journal->calls.items[id.number].first] : NULL;

    if (call.kind == KIND_PROBE) {
        if (transfer && journal->routes.items[transfer->route].peer != PEER_NULL)
            report_error(checker, FINDING_MISSING_CALL, id,
                         "the matched message is never received with MPI_Mrecv");
    } else if (info.active_since && !info.completed_by && !(transfer && transfer->cancelling)) {
        id.number = info.active_since;
        report_error(checker, FINDING_MISSING_WAIT, id,
                     "no wait or test completes the request before MPI_Finalize");
    } else {
        report_finding(checker, (struct finding){FINDING_LEAK, id, .is_warning = true},
                       "the request is never freed");
    }
}

/* MPI allows it, but nothing then tells the program when the buffer is filled. */
static void check_freed_receives(struct checker *checker, const struct journal *journal)
{
    for (uint32_t call = 1; journal->request_frees && call < journal->calls.count; call++) {
        if (get_call_site(journal, call)->record->kind != KIND_RECEIVE ||
            !int_map_get(journal->request_frees, call) ||
            journal->calls.items[call].first == get_transfers_end(journal, call))
            continue;
        const struct transfer_entry *entry =
            &journal->transfers.items[journal->calls.items[call].first];
        int rank = journal->rank->number;

        if (!entry->done && !entry->cancelling &&
            journal->routes.items[entry->route].peer != PEER_NULL)
            report_finding(checker,
                           (struct finding){FINDING_MISSING_WAIT,
                                            {rank, call},
                                            {rank, int_map_get(journal->request_frees, call)},
                                            .is_warning = true},
                           "the request is freed before a wait or test completes the receive");
    }
}

static void check_contexts(struct checker *checker, const struct journal *journal)
{
    ARRAY_FOREACH (context, journal->contexts) {
        enum context_origin origin = context->record.origin;
        struct finding finding = {
            FINDING_LEAK, {journal->rank->number, context->created_by}, .is_warning = true};

        if (origin > ORIGIN_PARENT && context->created_by && !context->freed_by)
            report_finding(checker, finding, "the %s",
                           origin == ORIGIN_FILE     ? "file is never closed"
                           : origin == ORIGIN_WINDOW ? "window is never freed"
                                                     : "communicator is never freed");
    }
}

static void track_object(struct checker *checker, int rank, struct objects *objects,
                         const struct unlisted_call *call, uint32_t index)
{
    uint64_t key = HASH_VALUES(call->object_class, call->handle);
    uint32_t number = int_map_get(objects->numbers, key);
    struct object *object = number ? &objects->all.items[number - 1] : NULL;
    struct call_id next = {rank, call->last_call + 1};

    if (call->action == OBJECT_CREATED) {
        /* MPI_Type_dup inherits the committed state, which may be that of a predefined type. */
        *array_append(objects->all) =
            (struct object){index, number, true, g_strcmp0(call->function, "MPI_Type_dup") == 0};
        int_map_set(&objects->numbers, key, objects->all.count);
    } else if (object && call->action == OBJECT_COMMITTED) {
        object->is_committed = true;
    } else if (object && call->action == OBJECT_FREED) {
        object->is_live = false;
        int_map_set(&objects->numbers, key, object->previous);
    } else if (object && !object->is_committed &&
               next.number <= analysis_get_call_count(checker->analysis, rank)) {
        report_error(checker, FINDING_INVALID_ARGUMENT, next, "the datatype is not committed");
    }
}

static void check_unlisted_calls(struct checker *checker, const struct journal *journal)
{
    static const char *const names[] = {
        [OBJECT_DATATYPE] = "datatype", [OBJECT_GROUP] = "group", [OBJECT_OPERATION] = "operation"};
    int rank = journal->rank->number;
    struct objects objects = {0};

    for (uint32_t i = 0; i < journal->unlisted_calls.count; i++) {
        struct unlisted_call call = analysis_get_unlisted_call(checker->analysis, rank, i);

        check_unlisted_arguments(checker, rank, &call);
        if (call.object_class && call.object_class < G_N_ELEMENTS(names))
            track_object(checker, rank, &objects, &call, i);
    }
    ARRAY_FOREACH (object, objects.all) {
        if (!object->is_live || !journal->finalize)
            continue;
        struct unlisted_call call =
            analysis_get_unlisted_call(checker->analysis, rank, object->index);
        struct finding finding = {FINDING_LEAK,
                                  {rank, MAX(call.last_call, 1)},
                                  .is_warning = true,
                                  .unlisted_site = call.site};

        report_finding(checker, finding, "the %s is never freed", names[call.object_class]);
    }
    array_free(objects.all);
    g_clear_pointer(&objects.numbers, g_hash_table_unref);
}

void check_objects(struct checker *checker, const struct journal *journal)
{
    if (journal->calls.count <= 1)
        return;
    check_unlisted_calls(checker, journal);
    check_freed_receives(checker, journal);
    if (!journal->finalize)
        return;
    ARRAY_FOREACH (request, journal->live_requests)
        check_request(checker, journal, (struct call_id){journal->rank->number, request->key});
    check_contexts(checker, journal);
}
