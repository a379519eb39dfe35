/* The shim's side of common/capture_format.h. */
#pragma once

#include "common/capture_format.h"

/* A single `ret`, unless the command has patched this replay to copy memory here. */
__attribute__((visibility("hidden"))) void pass_capture_point(uint64_t moment);
