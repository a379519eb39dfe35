/*
 * Part of librrmpi-hooks.so. rr compresses all that a rank reads at 30 MB/s, and stops the rank
 * when it falls behind. This gives each block a faster level of Brotli, or stores it if a sample of
 * it does not compress. rr reads all of them alike.
 */
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

#include "common/interpose.h"

/* From brotli/encode.h. */
enum { OPERATION_FINISH = 2, PARAMETER_QUALITY = 1, MODE_GENERIC = 0, DEFAULT_WINDOW_BITS = 22 };
int BrotliEncoderSetParameter(void *encoder, int parameter, uint32_t value);
int BrotliEncoderCompress(int quality, int window_bits, int mode, size_t input_size,
                          const uint8_t *input, size_t *output_size, uint8_t *output);
EXPORT int BrotliEncoderCompressStream(void *encoder, int operation, size_t *input_size,
                                       const uint8_t **input, size_t *output_capacity,
                                       uint8_t **output, size_t *total_size);

enum {
    FASTEST_QUALITY = 0,
    REPETITIVE_QUALITY = 2, /* on such data, its output is nearly as small as that of rr's level */
    SAMPLE_SIZE = 16 << 10,
    MAX_STORED_SIZE = 64 << 10, /* of a meta-block whose length has four nibbles */
    STORED_HEADER_SIZE = 3,
};

/* For the current block. rr compresses each with a new encoder, in one thread. */
static _Thread_local enum { UNDECIDED, COMPRESSED, STORED } method;

static void choose_method(void *encoder, const uint8_t *bytes, size_t size)
{
    uint8_t output[SAMPLE_SIZE];
    size_t sample_size = MIN(size, SAMPLE_SIZE), output_size = sample_size * 2 / 3;

    method = COMPRESSED; /* compressing the sample calls the hook too */
    bool is_compressible =
        NEXT(BrotliEncoderCompress)(FASTEST_QUALITY, DEFAULT_WINDOW_BITS, MODE_GENERIC, sample_size,
                                    bytes + (size - sample_size) / 2, &output_size, output);

    method = is_compressible || size < SAMPLE_SIZE ? COMPRESSED : STORED;
    NEXT(BrotliEncoderSetParameter)
    (encoder, PARAMETER_QUALITY,
     output_size < sample_size / 4 ? REPETITIVE_QUALITY : FASTEST_QUALITY);
}

/* Writes an uncompressed meta-block (RFC 7932, section 9.2), and returns its size. */
static size_t store_bytes(uint8_t *output, const uint8_t *bytes, size_t size, bool is_first)
{
    /* The stream starts with one zero bit, which selects the window size. */
    uint32_t header = (uint32_t)(1 << 19 | (size - 1) << 3) << is_first;

    memcpy(output, &header, STORED_HEADER_SIZE);
    memcpy(output + STORED_HEADER_SIZE, bytes, size);
    return STORED_HEADER_SIZE + size;
}

/* rr's output buffer is a tenth larger than a block, and `*total_size` starts at 0. */
int BrotliEncoderCompressStream(void *encoder, int operation, size_t *input_size,
                                const uint8_t **input, size_t *output_capacity, uint8_t **output,
                                size_t *total_size)
{
    enum { EMPTY_LAST_META_BLOCK = 3 };
    int result = true;

    if (method == UNDECIDED && *input_size)
        choose_method(encoder, *input, *input_size);
    if (method == STORED) {
        size_t size = MIN(*input_size, MAX_STORED_SIZE), written_size = 1;

        if (size) {
            written_size = store_bytes(*output, *input, size, !*total_size);
            *input += size;
            *input_size -= size;
        } else {
            **output = EMPTY_LAST_META_BLOCK;
        }
        *output += written_size;
        *output_capacity -= written_size;
        *total_size += written_size;
    } else {
        const uint8_t *no_input = NULL;

        /* To finish, rr passes no `input`, which the fastest level dereferences. */
        result = NEXT(BrotliEncoderCompressStream)(encoder, operation, input_size,
                                                   input ? input : &no_input, output_capacity,
                                                   output, total_size);
    }
    if (operation == OPERATION_FINISH)
        method = UNDECIDED;
    return result;
}
