/* The hooks that report shared mappings. */
#pragma once

void guard_check_mappings(void);
