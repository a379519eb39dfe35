/* Lists of ranks as users type them: "0,5-7". */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct rank_list_query {
    bool is_valid, contains;
    int lowest, highest;
};

/* Parses `list`, and tests whether it contains `rank`. A NULL list contains every rank. */
struct rank_list_query rank_list_query(const char *list, int rank);

/* Formats ascending ranks as a new string. Ranks beyond `max_ranges` ranges are only counted. */
char *rank_list_format(const int *ranks, size_t count, size_t max_ranges);
