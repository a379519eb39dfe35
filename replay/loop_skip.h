/* Skips the iterations of a loop in which an accumulator has already had its final value. */
#pragma once

#include "replay/machine_code.h"

/*
 * Moves back to the first of the consecutive executions of the current instruction at which
 * `location`, in a vector register, has had `value`. It may move less far, or not at all.
 */
bool skip_equal_iterations(struct replay_process *process, struct value_location location,
                           const struct value *value, GError **error);
