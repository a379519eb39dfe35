/*
 * Decodes a datatype with MPI_Type_get_contents, which also works for one whose constructor the
 * shim did not see. Every constructor is reduced to one form, a list of strided blocks.
 */
#include "shim/pmpi/datatypes.h"

#include <errno.h>
#include <stdlib.h>

#include "shim/pmpi/abi.h"
#include "shim/pmpi/definitions.h"
#include "shim/pmpi/writer.h"

int PMPI_Type_size_x(mpi_word type, int64_t *size);
int PMPI_Type_get_extent_x(mpi_word type, int64_t *offset, int64_t *extent);
int PMPI_Type_get_true_extent_x(mpi_word type, int64_t *offset, int64_t *extent);
int PMPI_Type_get_name(mpi_word type, char *name, int *length);
int PMPI_Type_get_envelope(mpi_word type, int *integer_count, int *address_count, int *type_count,
                           int *combiner);
int PMPI_Type_get_envelope_c(mpi_word type, int64_t *integer_count, int64_t *address_count,
                             int64_t *large_count, int64_t *type_count, int *combiner);
int PMPI_Type_get_contents(mpi_word type, int integer_count, int address_count, int type_count,
                           int *integers, int64_t *addresses, void *types);
int PMPI_Type_get_contents_c(mpi_word type, int64_t integer_count, int64_t address_count,
                             int64_t large_count, int64_t type_count, int *integers,
                             int64_t *addresses, int64_t *large_counts, void *types);
int PMPI_Type_free(mpi_word *type);

enum { MAX_NAME_SIZE = 256 };

struct datatype {
    uint32_t id; /* 0 if the handle is invalid */
    int64_t size, extent;
    bool is_derived;
};

struct envelope {
    enum combiner combiner;
    int64_t integer_count, address_count, large_count, type_count;
};

/* A constructor's arguments. `values` has the integers, the addresses and then the large counts. */
struct contents {
    struct envelope envelope;
    int64_t *values;
    struct datatype *types;
};

struct type_map {
    struct varint_buffer encoded;
    struct type_block last; /* not encoded yet, since the next block may extend it */
    uint64_t block_count;
    int64_t size;
};

static uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = journal_hash(hash, ((const uint8_t *)bytes)[i]);
    return hash;
}

/* `body` is a name or encoded blocks. It is NULL if the type map is unknown. */
static uint32_t write_datatype(struct datatype_record record, uint64_t block_count,
                               const void *body, size_t body_size)
{
    static uint32_t count;
    const struct {
        struct datatype_record bounds;
        struct type_map_record map;
    } fixed = {record, {block_count}};
    size_t fixed_size = body ? sizeof fixed : sizeof record;
    uint32_t *id = find_definition_id(
        hash_bytes(hash_bytes(RECORD_DATATYPE, &fixed, fixed_size), body, body_size));

    if (!*id)
        write_definition(RECORD_DATATYPE, *id = ++count, &fixed, fixed_size, body, body_size);
    return *id;
}

static void encode_last_block(struct type_map *map)
{
    const struct type_block *last = &map->last;
    const int64_t values[] = {last->datatype, last->displacement, last->length, last->count,
                              last->stride};

    append_varints(&map->encoded, values, sizeof values / sizeof *values);
    map->block_count++;
}

/* Adds `count` runs of `length` elements of `type`. `displacement` and `stride` are in bytes. */
static void add_runs(struct type_map *map, struct datatype type, int64_t displacement,
                     int64_t length, int64_t count, int64_t stride)
{
    struct type_block *last = &map->last;

    if (length <= 0 || count <= 0 || !type.size)
        return;
    map->size += count * length * type.size;
    if (count == 1 && last->datatype == type.id && last->length == length) {
        if (last->count == 1)
            last->stride = displacement - last->displacement;
        if (displacement == last->displacement + last->count * last->stride) {
            last->count++;
            return;
        }
    }
    if (last->count)
        encode_last_block(map);
    *last = (struct type_block){type.id, displacement, length, count, stride};
}

/* Writes a datatype with the blocks of `map`, and clears `map`. */
static uint32_t write_type_map(struct datatype_record record, struct type_map *map)
{
    encode_last_block(map);
    uint32_t id = write_datatype(record, map->block_count, map->encoded.bytes, map->encoded.size);

    free(map->encoded.bytes);
    *map = (struct type_map){0};
    return id;
}

/* The indices in one dimension of an array: runs of `length`, `period` apart, in [first, end). */
struct dimension {
    int64_t size, first, end, length, period;
};

static struct dimension get_subarray_dimension(const struct contents *contents, int64_t index)
{
    int64_t count = contents->values[0];
    const int64_t *sizes = contents->values + (contents->envelope.large_count ? 2 : 1) + index;
    int64_t length = sizes[count], first = sizes[2 * count];

    return (struct dimension){*sizes, first, first + length, length, *sizes};
}

static struct dimension get_darray_dimension(const struct contents *contents, int64_t index)
{
    const int64_t *values = contents->values;
    int64_t count = values[2], coordinate = values[1];
    bool is_large = contents->envelope.large_count;
    const int64_t *distributions = values + 3 + (is_large ? 0 : count),
                  *grid = distributions + 2 * count;
    int64_t size = values[(is_large ? 4 + 3 * count : 3) + index],
            length = distributions[count + index];

    if (distributions[index] == abi.distribute_none)
        return (struct dimension){size, 0, size, size, size};
    /* The process grid is in row-major order, whatever the order of the array. */
    for (int64_t i = count - 1; i > index; i--)
        coordinate /= grid[i];
    if (length == abi.default_distribution)
        length = distributions[index] == abi.distribute_block
                     ? (size + grid[index] - 1) / grid[index]
                     : 1;
    return (struct dimension){size, coordinate % grid[index] * length, size, length,
                              length * grid[index]};
}

/* Each dimension but the outermost becomes a datatype, whose extent is that dimension's. */
static void add_array(struct type_map *map, const struct contents *contents)
{
    const int64_t *values = contents->values;
    bool is_subarray = contents->envelope.combiner == COMBINER_SUBARRAY;
    bool is_c_order = values[contents->envelope.integer_count - 1] == abi.order_c;
    int64_t count = values[is_subarray ? 0 : 2];
    struct datatype type = contents->types[0];

    for (int64_t i = 0; i < count; i++) {
        struct dimension dimension = (is_subarray ? get_subarray_dimension : get_darray_dimension)(
            contents, is_c_order ? count - 1 - i : i);
        int64_t spare = dimension.end - dimension.first - dimension.length;
        int64_t run_count = spare < 0 || dimension.period <= 0 ? 0 : spare / dimension.period + 1;
        int64_t remainder_start = dimension.first + run_count * dimension.period;

        add_runs(map, type, dimension.first * type.extent, dimension.length, run_count,
                 dimension.period * type.extent);
        add_runs(map, type, remainder_start * type.extent, dimension.end - remainder_start, 1, 0);
        if (i + 1 == count)
            break;
        type.size = map->size;
        type.extent *= dimension.size;
        type.id =
            write_type_map((struct datatype_record){type.size, type.extent, 0, type.extent}, map);
    }
}

static void add_indexed(struct type_map *map, const struct contents *contents)
{
    enum combiner combiner = contents->envelope.combiner;
    bool has_one_length = combiner == COMBINER_INDEXED_BLOCK || combiner == COMBINER_HINDEXED_BLOCK;
    bool is_in_elements = combiner == COMBINER_INDEXED || combiner == COMBINER_INDEXED_BLOCK;
    int64_t count = contents->values[0];
    const int64_t *lengths = contents->values + 1,
                  *displacements = lengths + (has_one_length ? 1 : count);

    for (int64_t i = 0; i < count; i++) {
        struct datatype type = contents->types[combiner == COMBINER_STRUCT ? i : 0];

        add_runs(map, type, displacements[i] * (is_in_elements ? type.extent : 1),
                 lengths[has_one_length ? 0 : i], 1, 0);
    }
}

static void add_contents(struct type_map *map, const struct contents *contents)
{
    const int64_t *values = contents->values;
    struct datatype type = contents->types[0];

    switch (contents->envelope.combiner) {
    case COMBINER_DUP:
    case COMBINER_RESIZED:
        add_runs(map, type, 0, 1, 1, 0);
        break;
    case COMBINER_CONTIGUOUS:
        add_runs(map, type, 0, values[0], 1, 0);
        break;
    case COMBINER_VECTOR:
        add_runs(map, type, 0, values[1], values[0], values[2] * type.extent);
        break;
    case COMBINER_HVECTOR:
        add_runs(map, type, 0, values[1], values[0], values[2]);
        break;
    case COMBINER_SUBARRAY:
    case COMBINER_DARRAY:
        add_array(map, contents);
        break;
    default:
        add_indexed(map, contents);
    }
}

/* For a datatype from a large-count constructor, the functions without _c raise an error. */
static bool has_large_count_functions(void)
{
    static int state;

    if (!state)
        state = NEXT(PMPI_Type_get_envelope_c) ? 1 : -1;
    return state > 0;
}

static struct envelope query_envelope(mpi_word type)
{
    struct envelope envelope = {0};
    int counts[3] = {0}, combiner = -1;

    if (has_large_count_functions()) {
        NEXT(PMPI_Type_get_envelope_c)
        (type, &envelope.integer_count, &envelope.address_count, &envelope.large_count,
         &envelope.type_count, &combiner);
    } else {
        NEXT(PMPI_Type_get_envelope)(type, &counts[0], &counts[1], &counts[2], &combiner);
        envelope = (struct envelope){.integer_count = counts[0], counts[1], 0, counts[2]};
    }
    envelope.combiner = abi_decode_combiner(combiner);
    return envelope;
}

static struct datatype define_datatype(mpi_word type);

static bool query_contents(mpi_word type, struct contents *contents)
{
    struct envelope envelope = contents->envelope;
    int *integers = shim_realloc_array(NULL, envelope.integer_count + 1, sizeof *integers);
    void *handles = shim_realloc_array(NULL, envelope.type_count + 1, abi.handle_size);
    int64_t *addresses = contents->values + envelope.integer_count;
    bool succeeded =
        (has_large_count_functions()
             ? NEXT(PMPI_Type_get_contents_c)(type, envelope.integer_count, envelope.address_count,
                                              envelope.large_count, envelope.type_count, integers,
                                              addresses, addresses + envelope.address_count,
                                              handles)
             : NEXT(PMPI_Type_get_contents)(type, (int)envelope.integer_count,
                                            (int)envelope.address_count, (int)envelope.type_count,
                                            integers, addresses, handles)) == 0;

    for (int64_t i = 0; succeeded && i < envelope.integer_count; i++)
        contents->values[i] = integers[i];
    for (int i = 0; succeeded && i < envelope.type_count; i++) {
        mpi_word handle = abi_read_handle(handles, i);
        bool is_repeated = i && handle == abi_read_handle(handles, i - 1);

        contents->types[i] = is_repeated ? contents->types[i - 1] : define_datatype(handle);
        if (contents->types[i].is_derived)
            NEXT(PMPI_Type_free)(&handle);
    }
    free(integers);
    free(handles);
    return succeeded;
}

static uint32_t define_derived(mpi_word type, struct datatype_record record,
                               struct envelope envelope)
{
    size_t value_count = envelope.integer_count + envelope.address_count + envelope.large_count;
    struct contents contents = {
        envelope, shim_realloc_array(NULL, value_count + 1, sizeof *contents.values),
        shim_realloc_array(NULL, envelope.type_count + 1, sizeof *contents.types)};
    struct type_map map = {0};

    contents.types[0] = (struct datatype){0};
    /* If this fails, the size of `map` differs from the datatype's, which the analysis detects. */
    if (query_contents(type, &contents))
        add_contents(&map, &contents);
    free(contents.values);
    free(contents.types);
    return write_type_map(record, &map);
}

static struct datatype define_datatype(mpi_word type)
{
    static const char *const parameterized_names[] = {"MPI_REAL", "MPI_COMPLEX", "MPI_INTEGER"};
    struct datatype_record record;
    int64_t lower_bound;
    char name[MAX_NAME_SIZE] = "";
    int length;

    if (!abi_is_valid_handle(type, abi.type_null) || NEXT(PMPI_Type_size_x)(type, &record.size) ||
        NEXT(PMPI_Type_get_extent_x)(type, &lower_bound, &record.extent) ||
        NEXT(PMPI_Type_get_true_extent_x)(type, &record.true_offset, &record.true_extent))
        return (struct datatype){0};
    struct envelope envelope = query_envelope(type);
    struct datatype result = {0, record.size, record.extent, false};

    if (envelope.combiner == COMBINER_UNKNOWN) {
        result.id = write_datatype(record, 0, NULL, 0);
    } else if (envelope.combiner == COMBINER_NAMED) {
        NEXT(PMPI_Type_get_name)(type, name, &length);
        result.id = write_datatype(record, 0, name, strlen(name) + 1);
    } else if (envelope.combiner >= COMBINER_F90_REAL &&
               envelope.combiner <= COMBINER_F90_INTEGER) {
        const char *base_name = parameterized_names[envelope.combiner - COMBINER_F90_REAL];

        result.id = write_datatype(record, 0, base_name, strlen(base_name) + 1);
    } else {
        result.id = define_derived(type, record, envelope);
        result.is_derived = true;
    }
    return result;
}

__attribute__((cold, noinline)) uint32_t add_datatype(mpi_word type)
{
    int saved_errno = errno;
    struct datatype defined = define_datatype(type);
    struct object_record use = {OBJECT_DATATYPE, OBJECT_USED, defined.id, type};

    if (defined.id)
        handle_set(CLASS_TYPE, type, (struct handle_info){.id = defined.id});
    if (defined.is_derived)
        write_definition(RECORD_OBJECT, 0, &use, sizeof use, NULL, 0);
    errno = saved_errno;
    return defined.id;
}
