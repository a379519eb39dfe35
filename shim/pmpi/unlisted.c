/* The shim records handles, and the analysis tracks the objects that they refer to. */
#include "shim/pmpi/unlisted.h"

#include "shim/pmpi/contexts.h"
#include "shim/pmpi/sites.h"
#include "shim/pmpi/writer.h"

static const struct object_role {
    enum role role;
    enum object_class class;
    enum object_action action;
} object_roles[] = {
    {NEW_TYPE, OBJECT_DATATYPE, OBJECT_CREATED},
    {COMMITTED_TYPE, OBJECT_DATATYPE, OBJECT_COMMITTED},
    {FREED_TYPE, OBJECT_DATATYPE, OBJECT_FREED},
    {NEW_GROUP, OBJECT_GROUP, OBJECT_CREATED},
    {FREED_GROUP, OBJECT_GROUP, OBJECT_FREED},
    {NEW_OPERATION, OBJECT_OPERATION, OBJECT_CREATED},
    {FREED_OPERATION, OBJECT_OPERATION, OBJECT_FREED},
};

void add_predefined_operations(void)
{
    for (uint32_t id = REDUCTION_NULL; id < REDUCTION_UNKNOWN; id++)
        handle_set(CLASS_OPERATION, abi.operations[id], (struct handle_info){.id = id});
}

/* Returns NULL if `call` has no object argument, or if its address is NULL. */
static const struct object_role *find_object_role(const struct pmpi_call *call)
{
    for (size_t i = 0; i < sizeof object_roles / sizeof *object_roles; i++)
        if (get_arg(call, object_roles[i].role))
            return &object_roles[i];
    return NULL;
}

/* Needs the writer's lock. */
static void write_object(const struct pmpi_call *call, const struct object_role *object)
{
    static uint32_t operation_count;
    struct object_record record = {object->class, object->action, 0,
                                   abi_read_handle(get_pointer_arg(call, object->role), 0)};

    if (object->class == OBJECT_GROUP && record.handle == abi.group_empty)
        return;
    if (object->role == NEW_OPERATION)
        record.id = REDUCTION_USER + operation_count++;
    if (object->class == OBJECT_OPERATION &&
        (record.id || handle_find(CLASS_OPERATION, record.handle).id >= REDUCTION_USER))
        handle_set(CLASS_OPERATION, record.handle, (struct handle_info){.id = record.id});
    if (object->class == OBJECT_DATATYPE && object->action != OBJECT_COMMITTED &&
        handle_find(CLASS_TYPE, record.handle).id)
        handle_set(CLASS_TYPE, record.handle, (struct handle_info){0});
    write_definition(RECORD_OBJECT, 0, &record, sizeof record, NULL, 0);
}

int run_unlisted_call(struct pmpi_call *call)
{
    const struct object_role *object = find_object_role(call);
    struct context context;

    get_context(call, &context);
    writer_begin();
    uint32_t site = get_site_id(call);
    context.info = handle_find(context.class, context.handle);
    write_definition(RECORD_UNLISTED, site, call->arguments,
                     call->function->count * sizeof *call->arguments, NULL, 0);
    if (context.info.id)
        write_record(RECORD_VALUE, VALUE_CONTEXT, context.info.id);
    if (object && object->action != OBJECT_CREATED)
        write_object(call, object);
    writer_end();
    context_write_name(call, context.info.id);

    int result = call->function->handler(call);
    if (!result && object && object->action == OBJECT_CREATED && writer_is_ready()) {
        writer_begin();
        write_object(call, object);
        writer_end();
    }
    return result;
}
