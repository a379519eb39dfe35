/* Validates and indexes the records that have a payload. */
#include "analysis/reader.h"

enum { MAX_MEMBERS = 1 << 24 };

static void read_site(struct reader *reader, const struct site_record *record, size_t size)
{
    REQUIRE(reader, size >= sizeof *record && !record->function[sizeof record->function - 1] &&
                        record->kind <= KIND_UNLISTED);
    struct site site = {record, (size - sizeof *record) / sizeof *record->frames,
                        /* Its request may represent a schedule, which has no status. */
                        .status_is_unset = record->kind == KIND_SENDRECV};
    size_t length = strlen(record->function);

    if (length > 2 && strcmp(record->function + length - 2, "_c") == 0)
        length -= 2;
    for (size_t i = 0; i < length; i++)
        site.name_hash = journal_hash(site.name_hash, record->function[i]);
    for (uint32_t i = 0; i < site.frames; i++)
        REQUIRE(reader, record->frames[i].module < reader->journal->modules.count);
    *array_append(reader->journal->sites) = site;
}

static void read_context(struct reader *reader, const struct context_record *record, size_t size)
{
    struct journal *journal = reader->journal;

    REQUIRE(reader, size >= sizeof *record && record->origin < ORIGIN_COUNT &&
                        record->parent < journal->contexts.count);
    struct context context = {*record, (const void *)(record + 1),
                              (size - sizeof *record) / sizeof(struct run_record),
                              .created_by = get_open_call(reader->thread)};
    int64_t members = 0;

    for (uint32_t i = 0; i < context.run_count; i++) {
        REQUIRE(reader, context.runs[i].count > 0);
        members += context.runs[i].count;
    }
    if (record->origin >= ORIGIN_COPY) {
        const struct context_record *parent = &journal->contexts.items[record->parent].record;

        if (record->origin == ORIGIN_COPY)
            context.topology = journal->contexts.items[record->parent].topology;
        context.record.rank = parent->rank;
        context.record.size = parent->size;
        context.record.remote_size = parent->remote_size;
    } else {
        REQUIRE(reader, record->rank >= 0 && record->rank < record->size &&
                            record->size <= MAX_MEMBERS && record->remote_size >= 0 &&
                            record->remote_size <= MAX_MEMBERS &&
                            (record->origin == ORIGIN_WORLD
                                 ? !record->remote_size
                                 : members == record->size + record->remote_size));
    }
    *array_append(journal->contexts) = context;
}

static void read_datatype(struct reader *reader, const struct datatype_record *record, size_t size)
{
    const size_t fixed_size = sizeof *record + sizeof(struct type_map_record);

    REQUIRE(reader, size >= sizeof *record && size <= UINT32_MAX);
    struct datatype type = {*record, .id = reader->journal->datatypes.count};

    if (size > fixed_size) {
        type.map = (const void *)(record + 1);
        type.body_size = size - fixed_size;
    }
    *array_append(reader->journal->datatypes) = type;
}

static void read_topology(struct reader *reader, struct context *context,
                          const struct topology_record *record, size_t size)
{
    REQUIRE(reader, size >= sizeof *record && record->source_count >= 0 &&
                        record->destination_count >= 0 &&
                        (size_t)record->source_count + record->destination_count <=
                            (size - sizeof *record) / sizeof *record->ranks);
    context->topology = record;
}

static void read_object(struct reader *reader, const struct object_record *record, size_t size)
{
    struct journal *journal = reader->journal;
    uint32_t count = reader->thread->unlisted_count;

    REQUIRE(reader, size == sizeof *record && record->object_class <= OBJECT_OPERATION &&
                        record->action <= OBJECT_USED);
    if (count && record->action != OBJECT_USED)
        journal->unlisted_calls.items[count - 1].object_offset = reader->offset;
    else
        *array_append(journal->unlisted_calls) = (struct unlisted_entry){0, reader->offset};
    reader->thread->unlisted_count = 0;
}

static void read_version_2_definition(struct reader *reader, struct record record, const void *body,
                                      size_t size)
{
    struct journal *journal = reader->journal;
    bool is_context = record.id && record.id < journal->contexts.count;

    switch (record.type) {
    case RECORD_LAYOUT:
        REQUIRE(reader,
                record.id == journal->layouts.count && size >= sizeof(struct layout_record));
        *array_append(journal->layouts) = reader->offset;
        break;
    case RECORD_TOPOLOGY:
        REQUIRE(reader, is_context);
        read_topology(reader, &journal->contexts.items[record.id], body, size);
        break;
    case RECORD_WINDOW:
        REQUIRE(reader, is_context && size == sizeof(struct window_record));
        journal->contexts.items[record.id].window = body;
        break;
    case RECORD_TARGET:
        REQUIRE(reader,
                record.id < journal->datatypes.count && size == sizeof(struct target_record));
        break;
    case RECORD_UNLISTED:
        REQUIRE(reader, record.id && record.id < journal->sites.count);
        *array_append(journal->unlisted_calls) = (struct unlisted_entry){reader->offset, 0};
        reader->thread->unlisted_count = journal->unlisted_calls.count;
        break;
    case RECORD_OBJECT:
        read_object(reader, body, size);
        break;
    default:
        break;
    }
}

void read_definition(struct reader *reader, struct record record)
{
    struct journal *journal = reader->journal;
    const void *body = &journal->words[reader->offset + 1];
    size_t size = record.value * sizeof(uint64_t);
    bool is_text = size && !((const char *)body)[size - 1];

    if (record.type == RECORD_MODULE) {
        REQUIRE(reader, record.id == journal->modules.count && is_text &&
                            size > sizeof(struct module_record));
        *array_append(journal->modules) = body;
    } else if (record.type == RECORD_SITE) {
        REQUIRE(reader, record.id == journal->sites.count);
        read_site(reader, body, size);
    } else if (record.type == RECORD_DATATYPE) {
        REQUIRE(reader, record.id == journal->datatypes.count);
        read_datatype(reader, body, size);
    } else if (record.type == RECORD_CONTEXT) {
        REQUIRE(reader, record.id == journal->contexts.count);
        read_context(reader, body, size);
    } else if (record.type == RECORD_NAME) {
        REQUIRE(reader, record.id && record.id < journal->contexts.count && is_text);
        free(journal->contexts.items[record.id].name);
        journal->contexts.items[record.id].name =
            *(const char *)body ? g_strdup((const char *)body) : NULL;
    } else if (record.type == RECORD_TIME) {
        const struct timespec *time = body;

        REQUIRE(reader, journal->exit_offset && size == sizeof *time);
        if (reader->offset == journal->exit_offset + 1)
            journal->exit_time = timespec_to_seconds(*time);
    } else if (record.type == RECORD_GROUP) {
        REQUIRE(reader, get_open_call(reader->thread));
        insert_pair(&journal->groups, get_open_call(reader->thread), reader->offset);
    } else if (record.type == RECORD_EXTENSION) {
        *array_append(journal->extensions) =
            (struct extension){record.id,
                               reader->offset,
                               body,
                               size,
                               (int)(reader->thread - reader->threads.items),
                               get_open_call(reader->thread),
                               journal->calls.count - 1};
    } else {
        read_version_2_definition(reader, record, body, size);
    }
}
