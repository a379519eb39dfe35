/* Fuzzes PMI replies. The first byte selects the spare buffer capacity and the rank count. */
#include <assert.h>
#include <string.h>

#include "replaytest/fuzz/fuzz.h"
#include "shim/ch4/ch4.h"

void fuzz(const uint8_t *data, size_t size)
{
    if (!size)
        return;
    size_t capacity = size + *data % 32;
    g_autofree char *reply = g_malloc0(capacity);

    memcpy(reply, data + 1, size - 1);
    pmi_flatten_reply(reply, capacity, 1 << *data / 9);
    assert(strnlen(reply, capacity) < capacity);
}
