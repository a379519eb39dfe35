/* Finds a variable's DWARF entry with libdw, and selects the expressions that are valid at a pc. */
#include "replay/variable_layout.h"

#include <dwarf.h>

#include "replay/modules.h"

struct variable_search {
    const struct variable_query *query;
    Dwarf_Addr pc, bias; /* `pc` is relative to the module, and `bias` is the variable's module's */
    Dwarf_Die variable, function;
    unsigned match_count;
};

static bool has_name(Dwarf_Die *entry, const char *name)
{
    return !g_strcmp0(dwarf_diename(entry), name);
}

/* An artificial variable, such as `this`, has line 0. */
static int get_line(Dwarf_Die *entry)
{
    int line = 0;

    dwarf_decl_line(entry, &line);
    return line;
}

#define FOR_EACH_CHILD(child, parent)                                                              \
    for (int child##_status = dwarf_child(parent, &(child)); child##_status == 0;                  \
         child##_status = dwarf_siblingof(&(child), &(child)))

/* A Fortran procedure's entry can contain other procedures, whose code is outside its own. */
static void search_scope(struct variable_search *search, Dwarf_Die *scope, bool is_visible)
{
    Dwarf_Die child;

    FOR_EACH_CHILD(child, scope)
    {
        int tag = dwarf_tag(&child);

        if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) {
            if (is_visible && dwarf_hasattr(&child, DW_AT_location) &&
                has_name(&child, search->query->name) && get_line(&child) == search->query->line) {
                search->variable = child;
                search->match_count++;
            }
        } else if (tag == DW_TAG_module || tag == DW_TAG_namespace || tag == DW_TAG_common_block) {
            search_scope(search, &child, is_visible);
        } else if (tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block ||
                   tag == DW_TAG_inlined_subroutine) {
            bool has_pc = dwarf_haspc(&child, search->pc) > 0;

            if (has_pc && tag == DW_TAG_subprogram)
                search->function = child;
            search_scope(search, &child, has_pc);
        }
    }
}

/* The bytes of a constant that is stored as a block, or else the operation's first operand. */
static uint64_t get_operand(Dwarf_Attribute *attribute, const Dwarf_Op *operation, Dwarf_Addr bias)
{
    bool has_block = operation->atom == DW_OP_implicit_value ||
                     operation->atom == DW_OP_const_type || operation->atom == DW_OP_GNU_const_type;
    Dwarf_Attribute constant;
    Dwarf_Block block;
    uint64_t bits = 0;

    if (!has_block || dwarf_getlocation_attr(attribute, operation, &constant) != 0 ||
        dwarf_formblock(&constant, &block) != 0)
        return operation->number + (operation->atom == DW_OP_addr ? bias : 0);
    memcpy(&bits, block.data, MIN(block.length, sizeof bits));
    return bits;
}

/* `attribute` is the one that has the operations, or NULL. */
static json_t *encode_operations(Dwarf_Attribute *attribute, const Dwarf_Op *operations,
                                 size_t count, Dwarf_Addr bias)
{
    json_t *expression = json_array();

    for (const Dwarf_Op *next = operations; next < operations + count; next++) {
        json_t *operation =
            json_pack("[iII]", next->atom, (json_int_t)get_operand(attribute, next, bias),
                      (json_int_t)next->number2);
        Dwarf_Attribute encoding_attribute;
        Dwarf_Word encoding;
        Dwarf_Die type;

        if (dwarf_getlocation_die(attribute, next, &type) == 0 &&
            dwarf_formudata(dwarf_attr(&type, DW_AT_encoding, &encoding_attribute), &encoding) == 0)
            json_array_append_new(operation,
                                  json_pack("[ii]", dwarf_bytesize(&type), (int)encoding));
        json_array_append_new(expression, operation);
    }
    return expression;
}

static json_t *encode_location(const struct variable_search *search, Dwarf_Die *entry, int name)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *operations;
    size_t count;

    if (!entry->addr || !dwarf_attr_integrate(entry, name, &attribute) ||
        dwarf_getlocation_addr(&attribute, search->pc, &operations, &count, 1) != 1)
        return json_null();
    return encode_operations(&attribute, operations, count, search->bias);
}

/*
 * A bound is a constant, an expression, or a reference to a variable. The last becomes an object
 * with that variable's "location" and "size".
 */
static json_t *encode_property(const struct variable_search *search, Dwarf_Die *entry, int name)
{
    Dwarf_Attribute attribute;
    Dwarf_Die variable, type;
    Dwarf_Word constant, size;

    if (!dwarf_attr_integrate(entry, name, &attribute))
        return NULL;
    if (dwarf_formref_die(&attribute, &variable)) {
        if (!dwarf_formref_die(dwarf_attr_integrate(&variable, DW_AT_type, &attribute), &type) ||
            dwarf_aggregate_size(&type, &size) != 0)
            return json_null();
        return json_pack("{so sI}", "location", encode_location(search, &variable, DW_AT_location),
                         "size", (json_int_t)size);
    }
    if (dwarf_formudata(&attribute, &constant) == 0)
        return encode_operations(NULL, &(Dwarf_Op){DW_OP_consts, .number = constant}, 1, 0);
    return encode_location(search, entry, name);
}

/* Replaces `entry` with its type, and skips typedefs, qualifiers and pointers. */
static bool select_type(Dwarf_Die *entry)
{
    Dwarf_Attribute attribute;

    do {
        if (!dwarf_formref_die(dwarf_attr_integrate(entry, DW_AT_type, &attribute), entry) ||
            dwarf_peel_type(entry, entry) != 0)
            return false;
    } while (dwarf_tag(entry) == DW_TAG_pointer_type || dwarf_tag(entry) == DW_TAG_reference_type);
    return true;
}

/* Replaces `type`, a structure or an array of them, with the type of its member `name`. */
static bool select_member_type(Dwarf_Die *type, const char *name)
{
    Dwarf_Die child;

    if (dwarf_tag(type) == DW_TAG_array_type && !select_type(type))
        return false;
    FOR_EACH_CHILD(child, type)
    {
        if (has_name(&child, name)) {
            *type = child;
            return select_type(type);
        }
    }
    return false;
}

static void describe_array(const struct variable_search *search, json_t *description)
{
    Dwarf_Die type = search->variable, child;
    bool is_found = select_type(&type);

    for (size_t i = 0; is_found && i < json_array_size(search->query->members); i++)
        is_found =
            select_member_type(&type, json_string_value(json_array_get(search->query->members, i)));
    if (!is_found || dwarf_tag(&type) != DW_TAG_array_type)
        return;
    json_t *dimensions = json_array();

    FOR_EACH_CHILD(child, &type)
    json_array_append_new(dimensions,
                          json_pack("{so* so* so*}", "lower",
                                    encode_property(search, &child, DW_AT_lower_bound), "upper",
                                    encode_property(search, &child, DW_AT_upper_bound), "stride",
                                    encode_property(search, &child, DW_AT_byte_stride)));
    json_object_update_new(description,
                           json_pack("{so so*}", "dimensions", dimensions, "data_location",
                                     encode_property(search, &type, DW_AT_data_location)));
}

static json_t *encode_cfa(Dwfl_Module *module, uint64_t pc)
{
    Dwarf_Addr bias = 0;
    Dwarf_CFI *table = dwfl_module_eh_cfi(module, &bias);
    g_autofree Dwarf_Frame *frame = NULL;
    Dwarf_Op *operations;
    size_t count;

    if (dwarf_cfi_addrframe(table, pc - bias, &frame) != 0 ||
        dwarf_frame_cfa(frame, &operations, &count) != 0)
        return json_null();
    return encode_operations(NULL, operations, count, bias);
}

static json_t *describe_in_module(Dwfl_Module *module, const struct variable_query *query)
{
    struct variable_search search = {.query = query};
    Dwarf *dwarf = dwfl_module_getdwarf(module, &search.bias);
    Dwarf_Die unit;

    search.pc = query->pc - search.bias;
    /* A Fortran module's variable is defined in another unit than the one that has the pc. */
    for (int pass = 0; dwarf && pass < 2 && !search.match_count; pass++)
        for (Dwarf_CU *cursor = NULL;
             dwarf_get_units(dwarf, cursor, &cursor, NULL, NULL, &unit, NULL) == 0;)
            if ((dwarf_haspc(&unit, search.pc) > 0) == (pass == 0))
                search_scope(&search, &unit, true);
    if (search.match_count != 1)
        return NULL;
    json_t *description = json_pack(
        "{so so so}", "location", encode_location(&search, &search.variable, DW_AT_location),
        "frame_base", encode_location(&search, &search.function, DW_AT_frame_base), "cfa",
        encode_cfa(module, query->pc));

    describe_array(&search, description);
    return description;
}

json_t *describe_variable(struct replay_process *process, const struct variable_query *query)
{
    Dwfl *modules = replay_open_modules(process);
    Dwfl_Module *module = dwfl_addrmodule(modules, query->pc);
    json_t *description = module ? describe_in_module(module, query) : NULL;

    dwfl_end(modules);
    return description;
}
