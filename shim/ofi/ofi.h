/* The libfabric back end. */
#pragma once

void ofi_apply_policy(void);
