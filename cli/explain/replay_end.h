/* Where the replay ends of each rank that was killed together with its rr. */
#pragma once

#include "cli/explain/report.h"

void append_replay_ends(GString *out, const struct report *report);
json_t *replay_ends_to_json(const struct report *report);
