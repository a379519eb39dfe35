/* Follows the epochs of each rank's windows, and checks each call against them. */
#pragma once

#include "analysis/check/clocks.h"

struct window_states *window_states_new(struct checker *checker);

/* Takes every call of a rank, in order. `clock` is that rank's. */
void check_window_call(struct window_states *states, const struct call *call,
                       const struct vector_clock *clock);

/* Reports the epochs that are open at MPI_Finalize, and frees `states`. */
void window_states_finish(struct window_states *states);
