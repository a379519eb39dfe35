/* Lists of ranks. A valid one has its lowest and its highest rank, and none beyond. */
#include <assert.h>

#include "recording/rank_list.h"
#include "replaytest/fuzz/fuzz.h"

void fuzz(const uint8_t *data, size_t size)
{
    g_autofree char *list = g_strdup_printf("%.*s", (int)size, data);
    struct rank_list_query result = rank_list_query(list, 0);

    assert(!result.is_valid || (rank_list_query(list, result.lowest).contains &&
                                rank_list_query(list, result.highest).contains &&
                                !rank_list_query(list, result.lowest - 1).contains));
}
