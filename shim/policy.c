/* The policy state, and the setters through which back ends change the environment. */
#include "shim/policy.h"

#include <string.h>

#include "shim/libc.h"

struct policy policy;

void policy_set_variable(const char *name, const char *value)
{
    setenv(name, value, 1);
}

static bool has_only_allowed_tokens(const char *value, const char *allowed)
{
    char list[256], token[64];

    snprintf(list, sizeof list, " %s ", allowed);
    while (*(value += strspn(value, ",; \t\r\n"))) {
        size_t length = strcspn(value, ",; \t\r\n");

        snprintf(token, sizeof token, " %.*s ", (int)length, value);
        if (!strcasestr(list, token))
            return false;
        value += length;
    }
    return true;
}

void policy_override_variable(const char *name, const char *value, const char *allowed)
{
    const char *old = get_libc()->getenv(name);
    size_t used = strlen(policy.overrides);

    if (old && strcmp(old, value) != 0 && !has_only_allowed_tokens(old, allowed))
        snprintf(policy.overrides + used, sizeof policy.overrides - used, "%s%s=%s with %s",
                 used ? ", " : "", name, old, value);
    policy_set_variable(name, value);
}
