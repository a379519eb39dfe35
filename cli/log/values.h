/* rrmpi log --values: replays each rank, and reads the messages of the calls that are printed. */
#pragma once

#include <jansson.h>

#include "analysis/analysis.h"

struct value_reader;

/* Exits if rr does not work. `ranks` is the list of the ranks that will be read, or NULL. */
struct value_reader *value_reader_new(struct recording *recording, struct analysis *analysis,
                                      const char *ranks);

/* Queues `call`. It may be of another rank than the previous one only if the queue is empty. */
void value_reader_add_call(struct value_reader *reader, const struct call *call);
/* Returns the oldest queued call, if the queue is full or `drains`. Else its number is 0. */
struct call_id value_reader_take_call(struct value_reader *reader, bool drains);

/* One of these must follow each call that was taken. The text has a line for each message. */
void append_call_values(GString *out, struct value_reader *reader);
json_t *call_values_to_json(struct value_reader *reader);

/* Ends the replay. Returns false if one failed, so that some values were printed as unknown. */
bool value_reader_free(struct value_reader *reader);
