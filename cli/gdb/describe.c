/* Formats a call as one line, in the style of `rrmpi log`. */
#include "cli/gdb/describe.h"

#include "analysis/transfers.h"
#include "cli/format/calls.h"

enum { MAX_TRANSFERS = 3 };

char *describe_call(struct analysis *analysis, struct call_id id)
{
    GString *text = g_string_new(NULL);

    g_string_printf(text, "call %u, ", id.number);
    append_call(text, analysis, id);
    return g_string_free(text, false);
}

char *describe_call_in_detail(struct analysis *analysis, struct call_id id)
{
    g_autofree char *summary = describe_call(analysis, id);
    GString *text = g_string_new(summary);
    struct call call = analysis_get_call(analysis, id);
    uint32_t count = count_transfers(&call);

    for (uint32_t i = 0; i < count && i < MAX_TRANSFERS; i++) {
        struct transfer transfer = get_transfer_at(analysis, &call, i);

        append_transfer(g_string_append(text, i ? "; " : ": "), &transfer);
        if (!call.empty)
            append_pairing(text, analysis, &transfer);
    }
    if (count > MAX_TRANSFERS)
        g_string_append_printf(text, "; and %u more", count - MAX_TRANSFERS);
    g_string_append(text, call.empty ? " (found nothing)" : "");
    g_string_append(text, call.returned ? "" : " (never returned)");
    return g_string_free(text, false);
}
