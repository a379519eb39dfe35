/* Formats the basic values in messages as text (appended to `out`) and as JSON. */
#pragma once

#include <jansson.h>

#include "analysis/messages.h"
#include "analysis/values.h"

/* Appends the value of `run` at `bytes`, with the fewest digits that identify it. */
void append_value(GString *out, const struct value_run *run, const uint8_t *bytes);
/* A number; or that text, for one that JSON cannot represent exactly. */
json_t *value_to_json(const struct value_run *run, const uint8_t *bytes);

/* "MPI_DOUBLE", or "bytes" if the name is unknown. */
const char *get_type_name(const struct basic_type *type);

/* Appends "to rank 2, tag 7", "to the communicator" or "from a file". */
void append_message_route(GString *out, const struct message *message);
/* An object with the direction, peer, tag, size and basic type of `message`. */
json_t *message_to_json(const struct message *message);
