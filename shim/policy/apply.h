/* Chooses the policy and applies it to the back ends. */
#pragma once

/* Runs only once. Must be called before MPI first reads its environment. */
void policy_apply(void);

/* Must precede the back ends, which override variables that it reads. */
void apply_native_eager_limit(void);

/* Sets policy.iface, policy.address and policy.loopback. */
void choose_interface(void);
