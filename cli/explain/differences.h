/* The part of `rrmpi explain` that lists the differences from a native run. */
#pragma once

#include "recording/recording.h"

/* Appends one line for each difference. The ranks' metadata must be loaded. */
void append_differences(GString *out, const struct recording *recording);

/* Returns an object that maps the name of each difference to the ranks that observed it. */
json_t *differences_to_json(const struct recording *recording);
