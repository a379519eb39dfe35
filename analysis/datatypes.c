/* A type map stays a tree of strided blocks, so a lookup's cost does not depend on their counts. */
#include "analysis/datatypes.h"

#include "analysis/index.h"
#include "common/varint.h"

/* Wide enough for products of the journal's values, which may be damaged. */
typedef __int128 wide_int;

/* MPI_BOTTOM makes displacements as large as addresses. */
static const int64_t MAX_DISTANCE = INT64_C(1) << 56;

/* Without a type map, a larger datatype may be a derived one that reorders its values. */
enum { MAX_PRESUMED_BASIC_SIZE = 8, MAX_DEPTH = 256 };

struct block {
    const struct type_map *map;
    int64_t displacement, length, count, stride;
    int64_t offset;            /* packed, of its first byte */
    int64_t run_low, run_high; /* the bounds of the first run, relative to `displacement` */
};

struct type_map {
    bool is_known;
    int64_t size, extent;
    int64_t low, high;                /* the bounds of the data */
    const struct basic_type *uniform; /* the only basic type, or NULL */
    bool is_dense;                    /* uniform, with packed offset i at displacement low + i */
    ARRAY(struct block) blocks;
};

static enum basic_class classify_basic_type(const char *name)
{
    /* The first match applies. */
    static const struct {
        const char *part;
        enum basic_class value_class;
    } classes[] = {
        {"COMPLEX", BASIC_COMPLEX}, {"FLOAT", BASIC_FLOAT},       {"DOUBLE", BASIC_FLOAT},
        {"REAL", BASIC_FLOAT},      {"UNSIGNED", BASIC_UNSIGNED}, {"UINT", BASIC_UNSIGNED},
        {"SIGNED", BASIC_SIGNED},   {"CHAR", BASIC_CHARACTER},    {"LOGICAL", BASIC_LOGICAL},
        {"BOOL", BASIC_LOGICAL},    {"INT", BASIC_SIGNED},        {"SHORT", BASIC_SIGNED},
        {"LONG", BASIC_SIGNED},     {"OFFSET", BASIC_SIGNED},     {"COUNT", BASIC_SIGNED},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(classes); i++)
        if (g_str_has_prefix(name, "MPI_") && strstr(name, classes[i].part))
            return classes[i].value_class;
    return BASIC_BYTES;
}

static struct type_map *create_basic_map(const char *name, int64_t size)
{
    struct basic_type type = {g_intern_string(name), classify_basic_type(name), size};
    struct type_map map = {
        true, size, size, 0, size, g_memdup2(&type, sizeof type), .is_dense = true};

    return g_memdup2(&map, sizeof map);
}

static bool is_in_range(wide_int value)
{
    return value >= -MAX_DISTANCE && value <= MAX_DISTANCE;
}

static bool is_same_basic_type(const struct basic_type *a, const struct basic_type *b)
{
    return a && b && a->name == b->name && a->size == b->size;
}

/* Sets the bounds of the runs of `block`, and returns false if it is not valid. */
static bool measure_block(struct block *block)
{
    const struct type_map *map = block->map;
    wide_int last_element = ((wide_int)block->length - 1) * map->extent;

    if (!map->is_known || !map->size || block->length <= 0 || block->count <= 0 ||
        !is_in_range(last_element) || !is_in_range(block->displacement) ||
        !is_in_range((wide_int)(block->count - 1) * block->stride) ||
        !is_in_range((wide_int)block->length * map->size) ||
        !is_in_range((wide_int)block->length * map->size * block->count))
        return false;
    block->run_low = map->low + (int64_t)MIN(last_element, 0);
    block->run_high = map->high + (int64_t)MAX(last_element, 0);
    return true;
}

static bool has_dense_runs(const struct block *block)
{
    return block->map->is_dense && (block->length == 1 || block->map->extent == block->map->size);
}

static bool add_block(struct type_map *map, struct block block)
{
    if (!measure_block(&block))
        return false;
    int64_t run_size = block.length * block.map->size, last_run = (block.count - 1) * block.stride;
    int64_t low = block.displacement + block.run_low + MIN(last_run, 0);
    int64_t high = block.displacement + block.run_high + MAX(last_run, 0);
    bool is_first = !map->blocks.count;

    map->uniform = is_first || is_same_basic_type(map->uniform, block.map->uniform)
                       ? block.map->uniform
                       : NULL;
    map->is_dense = map->uniform && (is_first || (map->is_dense && low == map->high)) &&
                    has_dense_runs(&block) && (block.count == 1 || block.stride == run_size);
    map->low = is_first ? low : MIN(map->low, low);
    map->high = is_first ? high : MAX(map->high, high);
    block.offset = map->size;
    map->size += block.count * run_size;
    *array_append(map->blocks) = block;
    return is_in_range(map->size) && is_in_range(map->low) && is_in_range(map->high);
}

/* The pairs of MPI_MINLOC and MPI_MAXLOC. Returns false if `name` is not one. */
static bool decode_pair(struct type_map *map, const char *name, struct datatype_record bounds)
{
    static const char *const int_pairs[] = {"MPI_FLOAT_INT", "MPI_DOUBLE_INT",      "MPI_LONG_INT",
                                            "MPI_SHORT_INT", "MPI_LONG_DOUBLE_INT", NULL};
    bool is_doubled = g_str_has_prefix(name, "MPI_2");

    if (!is_doubled && !g_strv_contains(int_pairs, name))
        return false;
    g_autofree char *first = is_doubled ? g_strconcat("MPI_", name + strlen("MPI_2"), NULL)
                                        : g_strndup(name, strlen(name) - strlen("_INT"));
    int64_t second_size = is_doubled ? bounds.size / 2 : (int64_t)sizeof(int32_t);

    map->is_known =
        bounds.size > second_size &&
        add_block(map, (struct block){create_basic_map(first, bounds.size - second_size),
                                      .length = 1, .count = 1}) &&
        add_block(map, (struct block){create_basic_map(is_doubled ? first : "MPI_INT", second_size),
                                      bounds.true_extent - second_size, .length = 1, .count = 1});
    return true;
}

static const struct type_map *decode_type_map(struct datatype *type, int depth);

static bool decode_blocks(struct type_map *map, struct datatype *type, int depth)
{
    const uint8_t *body = (const void *)(type->map + 1);
    struct varint_reader reader = {body, body + type->body_size, false};

    for (uint64_t i = 0; i < type->map->block_count; i++) {
        int64_t id = varint_decode(&reader);
        struct block block = {.displacement = varint_decode(&reader)};

        block.length = varint_decode(&reader);
        block.count = varint_decode(&reader);
        block.stride = varint_decode(&reader);
        if (reader.is_truncated || id < 0 || id >= type->id || depth > MAX_DEPTH)
            return false;
        if (!block.count)
            continue;
        block.map = decode_type_map(type - type->id + id, depth + 1);
        if (!add_block(map, block))
            return false;
    }
    return true;
}

static const struct type_map *decode_type_map(struct datatype *type, int depth)
{
    struct datatype_record bounds = type->bounds;
    const char *name = type->map ? (const char *)(type->map + 1) : "";

    if (type->decoded)
        return type->decoded;
    struct type_map *map = type->decoded = g_new0(struct type_map, 1);
    if (!is_in_range(bounds.size) || !is_in_range(bounds.extent) ||
        !is_in_range(bounds.true_extent))
        return map;
    if (type->map && type->map->block_count) {
        map->is_known = decode_blocks(map, type, depth);
    } else if (type->map && name[type->body_size - 1]) {
        return map;
    } else if (!decode_pair(map, name, bounds) && bounds.size == bounds.true_extent &&
               bounds.size > 0 && (type->map || bounds.size <= MAX_PRESUMED_BASIC_SIZE)) {
        map->is_known = add_block(map, (struct block){create_basic_map(name, bounds.size),
                                                      bounds.true_offset, .length = 1, .count = 1});
    }
    map->extent = bounds.extent;
    map->is_known &= map->size == bounds.size;
    return map;
}

bool buffer_has_type_map(const struct buffer *buffer)
{
    return buffer->type && decode_type_map(buffer->type, 0)->is_known;
}

const struct basic_type *buffer_get_uniform_type(const struct buffer *buffer)
{
    return buffer_has_type_map(buffer) ? buffer->type->decoded->uniform : NULL;
}

int64_t buffer_get_size(const struct buffer *buffer)
{
    wide_int size = (wide_int)buffer->count * buffer->type_size;

    return buffer->count > 0 && size > 0 && is_in_range(size) ? (int64_t)size : 0;
}

bool buffer_get_bounds(const struct buffer *buffer, uint64_t *low, uint64_t *high)
{
    if (!buffer_get_size(buffer))
        return false;
    uint64_t start = buffer->address + buffer->offset,
             last = (buffer->count - 1) * (uint64_t)buffer->extent;

    *low = start + (buffer->extent < 0 ? last : 0);
    *high = start + buffer->type->bounds.true_extent + (buffer->extent < 0 ? 0 : last);
    return true;
}

/* Sets `block` to all the elements of `buffer`. */
static bool get_buffer_block(const struct buffer *buffer, struct block *block)
{
    if (!buffer_has_type_map(buffer))
        return false;
    *block = (struct block){buffer->type->decoded, .length = buffer->count, .count = 1};
    return measure_block(block);
}

/* Adds the displacement of the byte at packed `offset` in `block` to `element->address`. */
static void find_offset(const struct block *block, int64_t offset, struct element *element)
{
    for (;;) {
        const struct type_map *map = block->map;
        int64_t run_size = block->length * map->size, in_run = offset % run_size;

        element->address += block->displacement + offset / run_size * block->stride +
                            in_run / map->size * map->extent;
        offset = in_run % map->size;
        if (map->is_dense) {
            element->address += map->low + offset;
            element->type = map->uniform;
            element->byte_index = offset % map->uniform->size;
            element->run_size = has_dense_runs(block) ? run_size - in_run : map->size - offset;
            return;
        }
        block =
            &map->blocks
                 .items[BISECT(i, 1, map->blocks.count, map->blocks.items[i].offset <= offset) - 1];
        offset -= block->offset;
    }
}

bool buffer_find_offset(const struct buffer *buffer, int64_t offset, struct element *element)
{
    struct block block;

    if (offset < 0 || offset >= buffer_get_size(buffer) || !get_buffer_block(buffer, &block))
        return false;
    *element = (struct element){buffer->address, .offset = offset};
    find_offset(&block, offset, element);
    return true;
}

struct index_range {
    int64_t first, end;
};

/* The indices i below `count` for which `low` <= `position` - i * `stride` < `high`. */
static struct index_range find_candidates(int64_t position, int64_t count, int64_t stride,
                                          int64_t low, int64_t high)
{
    if (!stride || count == 1)
        return (struct index_range){0, position >= low && position < high};
    if (stride < 0)
        return find_candidates(-position, count, -stride, 1 - high, 1 - low);
    return (struct index_range){position < high ? 0 : (position - high) / stride + 1,
                                position < low ? 0 : MIN(count, (position - low) / stride + 1)};
}

static int64_t find_in_block(const struct block *block, int64_t position);

/* These return the packed offset of the byte at displacement `position`, or -1. */
static int64_t find_in_map(const struct type_map *map, int64_t position)
{
    if (map->is_dense)
        return position - map->low;
    ARRAY_FOREACH (block, map->blocks) {
        int64_t offset = find_in_block(block, position - block->displacement);

        if (offset >= 0)
            return block->offset + offset;
    }
    return -1;
}

static int64_t find_in_block(const struct block *block, int64_t position)
{
    const struct type_map *map = block->map;
    struct index_range runs =
        find_candidates(position, block->count, block->stride, block->run_low, block->run_high);

    for (int64_t run = runs.first; run < runs.end; run++) {
        int64_t in_run = position - run * block->stride;
        struct index_range elements =
            find_candidates(in_run, block->length, map->extent, map->low, map->high);

        for (int64_t i = elements.first; i < elements.end; i++) {
            int64_t offset = find_in_map(map, in_run - i * map->extent);

            if (offset >= 0)
                return (run * block->length + i) * map->size + offset;
        }
    }
    return -1;
}

bool buffer_find_address(const struct buffer *buffer, uint64_t address, struct element *element)
{
    int64_t position = (int64_t)(address - buffer->address);
    struct block block;

    return is_in_range(position) && get_buffer_block(buffer, &block) &&
           buffer_find_offset(buffer, find_in_block(&block, position), element);
}
