/* Cap'n Proto's packing, segment table and pointers. */
#include "rr/capnp.h"

enum { WORD_SIZE = 8, MAX_SEGMENTS = 512, MAX_MESSAGE_SIZE = 256 << 20 };
enum { KIND_STRUCT, KIND_LIST, KIND_FAR, BYTE_ELEMENTS = 2, STRUCT_ELEMENTS = 7 };

static uint64_t load_integer(const GByteArray *message, size_t offset, size_t size)
{
    uint64_t value = 0;

    if (offset <= message->len && size <= message->len - offset)
        memcpy(&value, message->data + offset, size);
    return value;
}

static size_t get_segment_count(const GByteArray *message)
{
    return load_integer(message, 0, 4) + 1;
}

/* The byte offset of `segment`, or the message's size if there is no such segment. */
static size_t get_segment_start(const GByteArray *message, size_t segment)
{
    size_t count = get_segment_count(message), offset = (count / 2 + 1) * WORD_SIZE;

    for (size_t i = 0; i < segment && i < count; i++)
        offset += load_integer(message, 4 + 4 * i, 4) * WORD_SIZE;
    return offset;
}

/* A tag has a bit for each non-zero byte of a word. A run length follows tags 0 and 0xff. */
static bool unpack_until(struct stream *stream, GByteArray *message, size_t size)
{
    while (message->len < size && !stream->is_damaged) {
        uint8_t tag = stream_read_byte(stream), unpacked[(1 + UINT8_MAX) * WORD_SIZE];
        size_t length = WORD_SIZE;

        for (int i = 0; i < WORD_SIZE; i++)
            unpacked[i] = tag >> i & 1 ? stream_read_byte(stream) : 0;
        if (tag == 0 || tag == 0xff)
            length += (size_t)stream_read_byte(stream) * WORD_SIZE;
        for (size_t i = WORD_SIZE; i < length; i++)
            unpacked[i] = tag ? stream_read_byte(stream) : 0;
        g_byte_array_append(message, unpacked, length);
    }
    return !stream->is_damaged;
}

bool capnp_read(struct stream *stream, GByteArray *message)
{
    g_byte_array_set_size(message, 0);
    if (!stream_has_more(stream))
        return false;
    stream->is_damaged = !unpack_until(stream, message, WORD_SIZE) ||
                         get_segment_count(message) > MAX_SEGMENTS ||
                         !unpack_until(stream, message, get_segment_start(message, 0)) ||
                         get_segment_start(message, MAX_SEGMENTS) > MAX_MESSAGE_SIZE ||
                         !unpack_until(stream, message, get_segment_start(message, MAX_SEGMENTS)) ||
                         message->len != get_segment_start(message, MAX_SEGMENTS);
    return !stream->is_damaged;
}

void capnp_write(const GByteArray *message, GByteArray *packed)
{
    for (size_t offset = 0; offset < message->len; offset += WORD_SIZE) {
        const uint8_t *word = message->data + offset;
        uint8_t tag = 0;

        for (int i = 0; i < WORD_SIZE; i++)
            tag |= (word[i] != 0) << i;
        g_byte_array_append(packed, &tag, 1);
        for (int i = 0; i < WORD_SIZE; i++)
            if (word[i])
                g_byte_array_append(packed, &word[i], 1);
        if (tag == 0 || tag == 0xff)
            g_byte_array_append(packed, &(uint8_t){0}, 1);
    }
}

static size_t get_far_target(const GByteArray *message, uint64_t pointer)
{
    return get_segment_start(message, pointer >> 32) + (size_t)((uint32_t)pointer >> 3) * WORD_SIZE;
}

/* Returns the pointer at `offset`, and sets `start` to the offset of its target. */
static uint64_t follow_pointer(const GByteArray *message, size_t offset, size_t *start)
{
    uint64_t pointer = load_integer(message, offset, WORD_SIZE);

    /* rr's builder makes only single far pointers: the landing pad is an ordinary pointer. */
    if ((pointer & 7) == KIND_FAR) {
        offset = get_far_target(message, pointer);
        pointer = load_integer(message, offset, WORD_SIZE);
    }
    *start = offset + WORD_SIZE + (size_t)((int32_t)pointer >> 2) * WORD_SIZE;
    return pointer;
}

/* The object that `pointer` describes, at byte `start`. Empty if it is out of bounds. */
static struct capnp_object make_object(GByteArray *message, uint64_t pointer, size_t start)
{
    struct capnp_object object = {message, .start = start}, none = {.message = message};

    if (pointer && (pointer & 3) == KIND_STRUCT) {
        object.size = (pointer >> 32 & 0xffff) * WORD_SIZE;
        object.pointer_count = pointer >> 48;
    } else if ((pointer & 3) == KIND_LIST && (pointer >> 32 & 7) == BYTE_ELEMENTS) {
        object.size = pointer >> 35;
    }
    bool is_in_bounds =
        object.start <= message->len &&
        object.size + object.pointer_count * WORD_SIZE <= message->len - object.start;
    return is_in_bounds ? object : none;
}

static struct capnp_object resolve_pointer(GByteArray *message, size_t offset)
{
    size_t start;
    uint64_t pointer = follow_pointer(message, offset, &start);

    return make_object(message, pointer, start);
}

struct capnp_object capnp_get_root(GByteArray *message)
{
    return resolve_pointer(message, get_segment_start(message, 0));
}

struct capnp_object capnp_get_child(struct capnp_object parent, size_t index)
{
    if (index >= parent.pointer_count)
        return (struct capnp_object){.message = parent.message};
    return resolve_pointer(parent.message, parent.start + parent.size + index * WORD_SIZE);
}

bool capnp_get_element(struct capnp_object parent, size_t index, size_t number,
                       struct capnp_object *element)
{
    size_t start;
    uint64_t list =
        follow_pointer(parent.message, parent.start + parent.size + index * WORD_SIZE, &start);
    /* The list starts with a struct pointer that has the number of elements as its offset. */
    uint64_t tag = load_integer(parent.message, start, WORD_SIZE);
    size_t element_size = ((tag >> 32 & 0xffff) + (tag >> 48)) * WORD_SIZE;

    if (index >= parent.pointer_count || (list & 3) != KIND_LIST ||
        (list >> 32 & 7) != STRUCT_ELEMENTS || number >= (uint32_t)tag >> 2)
        return false;
    *element = make_object(parent.message, tag, start + WORD_SIZE + number * element_size);
    return element->size;
}

static uint64_t get_mask(size_t width)
{
    return UINT64_MAX >> (64 - width);
}

uint64_t capnp_get(struct capnp_object object, size_t bit, size_t width)
{
    if (bit + width > object.size * 8)
        return 0;
    return load_integer(object.message, object.start + bit / 64 * WORD_SIZE, WORD_SIZE) >>
               bit % 64 &
           get_mask(width);
}

void capnp_set(struct capnp_object object, size_t bit, size_t width, uint64_t value)
{
    size_t offset = object.start + bit / 64 * WORD_SIZE;
    uint64_t word = load_integer(object.message, offset, WORD_SIZE);

    if (bit + width > object.size * 8)
        return;
    word = (word & ~(get_mask(width) << bit % 64)) | value << bit % 64;
    memcpy(object.message->data + offset, &word, WORD_SIZE);
}

char *capnp_get_text(struct capnp_object parent, size_t index)
{
    struct capnp_object text = capnp_get_child(parent, index);

    return g_strndup((char *)text.message->data + text.start, text.size);
}

/* Appends a list to the first segment, which must contain `parent`. */
static bool set_list(struct capnp_object parent, size_t index, const void *bytes, size_t size,
                     uint64_t element_type, uint64_t count)
{
    GByteArray *message = parent.message;
    size_t offset = parent.start + parent.size + index * WORD_SIZE,
           end = get_segment_start(message, 1);
    size_t padded_size = (size + WORD_SIZE - 1) / WORD_SIZE * WORD_SIZE;

    if (index >= parent.pointer_count || offset >= end)
        return false;
    g_byte_array_set_size(message, message->len + padded_size);
    memmove(message->data + end + padded_size, message->data + end,
            message->len - padded_size - end);
    memset(message->data + end, 0, padded_size);
    memcpy(message->data + end, bytes, size);

    uint32_t word_count = load_integer(message, 4, 4) + padded_size / WORD_SIZE;
    uint64_t list =
        KIND_LIST | (end - offset - WORD_SIZE) / WORD_SIZE << 2 | element_type << 32 | count << 35;
    memcpy(message->data + 4, &word_count, sizeof word_count);
    memcpy(message->data + offset, &list, sizeof list);
    return true;
}

bool capnp_set_bytes(struct capnp_object parent, size_t index, const void *bytes, size_t size)
{
    return set_list(parent, index, bytes, size, BYTE_ELEMENTS, size);
}

bool capnp_set_text(struct capnp_object parent, size_t index, const char *text)
{
    return capnp_set_bytes(parent, index, text, strlen(text));
}

bool capnp_set_single_struct(struct capnp_object parent, size_t index, const uint64_t *words,
                             size_t word_count)
{
    g_autofree uint64_t *list = g_new(uint64_t, 1 + word_count);

    /* The tag is a struct pointer, with the number of elements in place of its offset. */
    list[0] = KIND_STRUCT | 1 << 2 | word_count << 32;
    memcpy(list + 1, words, word_count * WORD_SIZE);
    return set_list(parent, index, list, (1 + word_count) * WORD_SIZE, STRUCT_ELEMENTS, word_count);
}

struct capnp_object capnp_create_root(GByteArray *message, size_t data_words, size_t pointer_count)
{
    size_t word_count = 1 + data_words + pointer_count;
    uint64_t table_and_pointer[] = {word_count << 32,
                                    KIND_STRUCT | data_words << 32 | pointer_count << 48};

    g_byte_array_set_size(message, (1 + word_count) * WORD_SIZE);
    memset(message->data, 0, message->len);
    memcpy(message->data, table_and_pointer, sizeof table_and_pointer);
    return capnp_get_root(message);
}
