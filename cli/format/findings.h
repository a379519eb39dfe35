/* Formats the findings of `rrmpi check`. */
#pragma once

#include <jansson.h>

#include "analysis/check/report.h"

/* `replay_command` is "rrmpi replay DIR", quoted for a shell. */
void append_finding(GString *out, struct analysis *analysis, const struct finding *finding,
                    const char *replay_command);
json_t *findings_to_json(const struct check_report *report, const char *replay_command);
