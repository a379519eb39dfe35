/* Stores the differences from a native run that a rank reports. */
#pragma once

#include "common/differences.h"
#include "recording/job.h"

/* Saves `difference` in the rank's metadata. The first rank of the job to report it prints it. */
void record_difference(struct rank_reservation *reservation, enum difference difference);
