/* Writes the timeline as an OTF2 archive, with one location per thread and world ranks as peers. */
#include <otf2/otf2.h>
#include <unistd.h>

#include "analysis/collectives.h"
#include "cli/cli.h"
#include "cli/timeline/model.h"

enum { ATTRIBUTE_CALL, ATTRIBUTE_LOCATION };
enum { GROUP_OF_LOCATIONS, FIRST_COMMUNICATOR_GROUP };

struct communicator {
    uint32_t name;
    struct members members;
};

struct archive {
    struct timeline_model *model;
    OTF2_Archive *files;
    OTF2_GlobalDefWriter *writer;
    uint32_t string_count; /* of model->strings, defined so far */
    OTF2_AttributeList *attributes;
    GHashTable *region_indices, *communicator_indices;
    GArray *regions;       /* uint32_t: the index of a source location that calls the function */
    GArray *communicators; /* struct communicator */
    GArray *event_counts;  /* uint64_t: for each OTF2 location, in the order of definition */
    int rank_count;        /* includes ranks that events refer to but that were not recorded */
};

static OTF2_ErrorCode handle_error(void *anchor_path, const char *file, uint64_t line,
                                   const char *function, OTF2_ErrorCode code, const char *text,
                                   va_list arguments)
{
    (void)file, (void)line, (void)function, (void)text, (void)arguments;
    if (code > OTF2_SUCCESS)
        die("cannot write %s: %s.", (char *)anchor_path, OTF2_Error_GetDescription(code));
    return code;
}

static OTF2_FlushType request_flush(void *data, OTF2_FileType type, OTF2_LocationRef location,
                                    void *caller, bool final)
{
    (void)data, (void)type, (void)location, (void)caller, (void) final;
    return OTF2_FLUSH;
}

static OTF2_LocationRef get_location_ref(int rank, int thread)
{
    return (uint64_t)thread << 32 | (uint32_t)rank;
}

static int get_thread_count(const struct archive *archive, int rank)
{
    return rank < archive->model->track_count ? archive->model->tracks[rank].thread_count : 1;
}

static OTF2_RegionRef intern_region(struct archive *archive, const struct call *call,
                                    uint32_t location)
{
    uint32_t region = intern_key(archive->region_indices, call->function);

    if (region == archive->regions->len)
        g_array_append_val(archive->regions, location);
    return region;
}

/* `index` covers the local group, then the remote group of an intercommunicator. */
static int get_member(const struct members *members, int index)
{
    return index < members->size ? members->ranks[index] : members->remote[index - members->size];
}

static OTF2_CommRef intern_communicator(struct archive *archive, uint32_t context, int rank,
                                        const char *name)
{
    g_autofree char *key = g_strdup_printf("%u", context);
    uint32_t number = intern_key(archive->communicator_indices, key);

    if (number == archive->communicators->len) {
        struct communicator communicator = {
            model_intern_string(archive->model, name),
            analysis_get_members(archive->model->analysis, context, rank)};
        const struct members *members = &communicator.members;

        g_array_append_val(archive->communicators, communicator);
        for (int i = 0; i < members->size + members->remote_size; i++)
            archive->rank_count = MAX(archive->rank_count, get_member(members, i) + 1);
    }
    return number;
}

/* Writes the event of `transfer` at the start of `call`, or at its end if `is_return`. */
static void write_transfer(struct archive *archive, OTF2_EvtWriter *writer, const struct call *call,
                           const struct transfer *transfer, bool is_return)
{
    bool is_send = transfer->direction == DIRECTION_SEND;
    bool starts = transfer->call.number == call->id.number;
    bool is_blocking = starts && !call->nonblocking;
    bool ends = transfer->completed_by == call->id.number;

    if ((!is_send && transfer->direction != DIRECTION_RECEIVE) || !transfer->context ||
        transfer->peer < PEER_ANY || !(is_return ? ends : starts))
        return;
    struct interval interval = model_get_interval(archive->model, call->id);
    uint64_t time = is_return ? interval.end : interval.start;
    uint64_t request = (uint64_t)transfer->index << 32 | transfer->call.number;
    OTF2_CommRef group =
        intern_communicator(archive, transfer->context, call->id.rank, transfer->communicator);
    uint32_t peer = transfer->peer, tag = transfer->tag;

    if (is_blocking) {
        if (is_send != is_return)
            (is_send ? OTF2_EvtWriter_MpiSend : OTF2_EvtWriter_MpiRecv)(
                writer, NULL, time, peer, group, tag, transfer->bytes);
    } else if (is_return && transfer->cancelled) {
        OTF2_EvtWriter_MpiRequestCancelled(writer, NULL, time, request);
    } else if (is_send != is_return) {
        (is_send ? OTF2_EvtWriter_MpiIsend : OTF2_EvtWriter_MpiIrecv)(
            writer, NULL, time, peer, group, tag, transfer->bytes, request);
    } else {
        (is_send ? OTF2_EvtWriter_MpiIsendComplete : OTF2_EvtWriter_MpiIrecvRequest)(writer, NULL,
                                                                                     time, request);
    }
}

static uint64_t get_buffer_size(const struct buffer *buffer)
{
    return buffer->count > 0 ? buffer->count * buffer->type_size : 0;
}

static void write_collective(struct archive *archive, OTF2_EvtWriter *writer,
                             const struct call *call)
{
#define TO_OTF2(name, layout) [OPERATION_##name] = OTF2_COLLECTIVE_OP_##name,
    static const OTF2_CollectiveOp operations[] = {COLLECTIVE_OPERATIONS(TO_OTF2)};
    struct collective collective = describe_collective(call);
    struct interval time = model_get_interval(archive->model, call->id);

    if (!collective.is_basic_form)
        return;
    OTF2_EvtWriter_MpiCollectiveBegin(writer, NULL, time.start);
    OTF2_EvtWriter_MpiCollectiveEnd(
        writer, NULL, time.end, operations[collective.operation],
        intern_communicator(archive, call->context, call->id.rank, call->communicator),
        call->root >= 0 ? (uint32_t)call->root : OTF2_COLLECTIVE_ROOT_NONE,
        get_buffer_size(&call->send), get_buffer_size(&call->receive));
}

static void write_call(struct archive *archive, const struct call *call)
{
    struct timeline_model *model = archive->model;
    OTF2_EvtWriter *writer =
        OTF2_Archive_GetEvtWriter(archive->files, get_location_ref(call->id.rank, call->thread));
    uint32_t location = model_intern_location(model, call);
    OTF2_RegionRef region = intern_region(archive, call, location);
    struct interval time = model_get_interval(model, call->id);

    OTF2_AttributeList_AddUint32(archive->attributes, ATTRIBUTE_CALL, call->id.number);
    OTF2_AttributeList_AddSourceCodeLocationRef(archive->attributes, ATTRIBUTE_LOCATION, location);
    OTF2_EvtWriter_Enter(writer, archive->attributes, time.start, region);
    for (int is_return = 0; is_return <= 1; is_return++) {
        for (uint32_t i = 0; i < count_transfers(call); i++) {
            struct transfer transfer = get_transfer_at(model->analysis, call, i);

            write_transfer(archive, writer, call, &transfer, is_return);
        }
    }
    if (call->kind == KIND_COLLECTIVE && call->context && call->returned)
        write_collective(archive, writer, call);
    OTF2_EvtWriter_Leave(writer, NULL, time.end, region);
}

/* OTF2 readers expect an event file and a definition file for every location, even if empty. */
static void write_rank(struct archive *archive, int rank)
{
    struct analysis *analysis = archive->model->analysis;

    for (struct call_id id = {rank, 1}; id.number <= analysis_get_call_count(analysis, rank);
         id.number++) {
        struct call call = analysis_get_call(analysis, id);

        write_call(archive, &call);
    }
    for (int thread = 0; thread < get_thread_count(archive, rank); thread++) {
        OTF2_LocationRef location = get_location_ref(rank, thread);
        OTF2_EvtWriter *writer = OTF2_Archive_GetEvtWriter(archive->files, location);
        uint64_t event_count;

        OTF2_EvtWriter_GetNumberOfEvents(writer, &event_count);
        g_array_append_val(archive->event_counts, event_count);
        OTF2_Archive_CloseEvtWriter(archive->files, writer);
        OTF2_Archive_CloseDefWriter(archive->files,
                                    OTF2_Archive_GetDefWriter(archive->files, location));
    }
}

/* A string must be defined before its first use. */
static OTF2_StringRef define_string(struct archive *archive, const char *text)
{
    uint32_t number = model_intern_string(archive->model, text);

    for (; archive->string_count < archive->model->strings->len; archive->string_count++)
        OTF2_GlobalDefWriter_WriteString(archive->writer, archive->string_count,
                                         archive->model->strings->pdata[archive->string_count]);
    return number;
}

static void define_locations(struct archive *archive)
{
    OTF2_StringRef job = define_string(archive, "job");
    g_autofree uint64_t *locations = g_new(uint64_t, archive->rank_count);
    size_t index = 0;

    OTF2_GlobalDefWriter_WriteSystemTreeNode(archive->writer, 0, job, job,
                                             OTF2_UNDEFINED_SYSTEM_TREE_NODE);
    for (int rank = 0; rank < archive->rank_count; rank++) {
        g_autofree char *name = g_strdup_printf("rank %d", rank);

        OTF2_GlobalDefWriter_WriteLocationGroup(archive->writer, rank, define_string(archive, name),
                                                OTF2_LOCATION_GROUP_TYPE_PROCESS, 0,
                                                OTF2_UNDEFINED_LOCATION_GROUP);
        locations[rank] = get_location_ref(rank, 0);
        for (int thread = 0; thread < get_thread_count(archive, rank); thread++) {
            g_autofree char *thread_name = g_strdup_printf("thread %d", thread);

            OTF2_GlobalDefWriter_WriteLocation(
                archive->writer, get_location_ref(rank, thread),
                define_string(archive, thread_name), OTF2_LOCATION_TYPE_CPU_THREAD,
                g_array_index(archive->event_counts, uint64_t, index++), rank);
        }
    }
    OTF2_GlobalDefWriter_WriteGroup(archive->writer, GROUP_OF_LOCATIONS, job,
                                    OTF2_GROUP_TYPE_COMM_LOCATIONS, OTF2_PARADIGM_MPI,
                                    OTF2_GROUP_FLAG_NONE, archive->rank_count, locations);
}

static void define_communicator(struct archive *archive, uint32_t number,
                                const struct communicator *communicator)
{
    int size = communicator->members.size + communicator->members.remote_size, known_count = 0;
    g_autofree uint64_t *ranks = g_new(uint64_t, size + 1);

    for (int i = 0; i < size; i++)
        if (get_member(&communicator->members, i) >= 0)
            ranks[known_count++] = get_member(&communicator->members, i);
    OTF2_GlobalDefWriter_WriteGroup(archive->writer, FIRST_COMMUNICATOR_GROUP + number,
                                    communicator->name, OTF2_GROUP_TYPE_COMM_GROUP,
                                    OTF2_PARADIGM_MPI, OTF2_GROUP_FLAG_GLOBAL_MEMBERS, known_count,
                                    ranks);
    OTF2_GlobalDefWriter_WriteComm(archive->writer, number, communicator->name,
                                   FIRST_COMMUNICATOR_GROUP + number, OTF2_UNDEFINED_COMM,
                                   OTF2_COMM_FLAG_NONE);
}

static void write_definitions(struct archive *archive)
{
    struct timeline_model *model = archive->model;
    OTF2_GlobalDefWriter *writer = archive->writer =
        OTF2_Archive_GetGlobalDefWriter(archive->files);

    OTF2_GlobalDefWriter_WriteClockProperties(writer, 1000000000, 0, model->duration + 1,
                                              (uint64_t)(model->origin * 1e9));
    OTF2_StringRef empty_string = define_string(archive, NULL);
    OTF2_GlobalDefWriter_WriteAttribute(writer, ATTRIBUTE_CALL, define_string(archive, "call"),
                                        empty_string, OTF2_TYPE_UINT32);
    OTF2_GlobalDefWriter_WriteAttribute(writer, ATTRIBUTE_LOCATION,
                                        define_string(archive, "SOURCE_CODE_LOCATION"),
                                        empty_string, OTF2_TYPE_SOURCE_CODE_LOCATION);
    define_locations(archive);
    for (size_t i = 0; i < model->source_locations->len; i++)
        OTF2_GlobalDefWriter_WriteSourceCodeLocation(writer, i, model_get_location(model, i)->file,
                                                     model_get_location(model, i)->line);
    for (size_t i = 0; i < archive->regions->len; i++) {
        const struct source_location *location =
            model_get_location(model, g_array_index(archive->regions, uint32_t, i));

        OTF2_GlobalDefWriter_WriteRegion(
            writer, i, location->function, location->function, empty_string,
            location->kind == KIND_COLLECTIVE ? OTF2_REGION_ROLE_COLL_OTHER
                                              : OTF2_REGION_ROLE_FUNCTION,
            OTF2_PARADIGM_MPI, OTF2_REGION_FLAG_NONE, empty_string, 0, 0);
    }
    for (size_t i = 0; i < archive->communicators->len; i++)
        define_communicator(archive, i,
                            &g_array_index(archive->communicators, struct communicator, i));
}

/* An archive consists of NAME.otf2, NAME.def and the directory NAME. None of them may exist. */
static OTF2_Archive *create_archive(const char *anchor_path)
{
    static const OTF2_FlushCallbacks flush_callbacks = {.otf2_pre_flush = request_flush};
    static const char *const extensions[] = {".otf2", ".def", ""};
    g_autofree char *stem = g_strndup(anchor_path, strrchr(anchor_path, '.') - anchor_path);
    const char *slash = strrchr(stem, '/'), *name = slash ? slash + 1 : stem;
    g_autofree char *directory = g_strdup_printf("%.*s.", (int)(name - stem), stem);

    if (!*name)
        die_usage("'%s' has no name before its extension.", anchor_path);
    for (size_t i = 0; i < G_N_ELEMENTS(extensions); i++) {
        g_autofree char *path = g_strconcat(stem, extensions[i], NULL);

        if (access(path, F_OK) == 0)
            die("%s exists, and this OTF2 archive needs that name. Choose another.", path);
    }
    OTF2_Error_RegisterCallback(handle_error, (void *)anchor_path);
    OTF2_Archive *files = OTF2_Archive_Open(
        directory, name, OTF2_FILEMODE_WRITE, OTF2_CHUNK_SIZE_EVENTS_DEFAULT,
        OTF2_CHUNK_SIZE_DEFINITIONS_DEFAULT, OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);
    OTF2_Archive_SetFlushCallbacks(files, &flush_callbacks, NULL);
    OTF2_Archive_SetSerialCollectiveCallbacks(files);
    return files;
}

void otf2_write(struct timeline_model *model, const char *anchor_path)
{
    g_autoptr(GHashTable) region_indices = new_intern_table();
    g_autoptr(GHashTable) communicator_indices = new_intern_table();
    g_autoptr(GArray) regions = g_array_new(false, false, sizeof(uint32_t));
    g_autoptr(GArray) communicators = g_array_new(false, false, sizeof(struct communicator));
    g_autoptr(GArray) event_counts = g_array_new(false, false, sizeof(uint64_t));
    struct archive archive = {
        .model = model,
        .files = create_archive(anchor_path),
        .attributes = OTF2_AttributeList_New(),
        .region_indices = region_indices,
        .communicator_indices = communicator_indices,
        .regions = regions,
        .communicators = communicators,
        .event_counts = event_counts,
        .rank_count = model->track_count,
    };

    OTF2_Archive_SetCreator(archive.files, "rrmpi " VERSION);
    OTF2_Archive_SetDescription(archive.files, model->diagnosis.summary);
    OTF2_Archive_OpenEvtFiles(archive.files);
    OTF2_Archive_OpenDefFiles(archive.files);
    for (int rank = 0; rank < archive.rank_count; rank++)
        write_rank(&archive, rank);
    OTF2_Archive_CloseEvtFiles(archive.files);
    OTF2_Archive_CloseDefFiles(archive.files);
    write_definitions(&archive);
    OTF2_Archive_Close(archive.files);
    OTF2_AttributeList_Delete(archive.attributes);
}
