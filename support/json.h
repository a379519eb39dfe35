/* Additions to Jansson. */
#pragma once

#include <jansson.h>

/* A JSON string, or null for NULL. If `bytes` is not UTF-8, its non-ASCII bytes become '?'. */
json_t *json_from_bytes(const char *bytes);
