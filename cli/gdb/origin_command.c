/* Prints the result of an origin search, and moves the session to its end. */
#include "cli/gdb/origin_command.h"

#include "cli/format/origin.h"

bool move_to_origin(struct session *session, const struct move *move)
{
    struct analysis *analysis = session_get_analysis(session);
    struct origin_query query = {make_memory_location(move->range),
                                 .has_chosen_rank = move->call.rank != PEER_NONE,
                                 .chosen_rank = move->call.rank};
    struct origin origin;
    bool succeeded =
        origin_find(analysis, session->process, &query, &origin, session_reset_error(session));
    g_autoptr(GString) text = g_string_new(NULL);
    struct call_id last_call = {0};

    for (guint i = 0; i < origin.steps->len; i++) {
        const struct origin_step *step = &g_array_index(origin.steps, struct origin_step, i);

        append_origin_step(text, analysis, step);
        last_call = step->call;
    }
    origin_clear(&origin);
    if (succeeded)
        append_stop_reason(text, &origin);
    if (succeeded && !origin.store && !last_call.number)
        return session_set_error(session, "%s", g_strchomp(text->str));
    for (char *rest = text->str, *line; (line = strtok_r(NULL, "\n", &rest));)
        session_print(session, "%s", line);
    session->is_after_store = origin.store;
    if (origin.store)
        session_set_process(session, origin.store, 0);
    if (origin.store || !succeeded)
        return succeeded;
    return session_seek(session, last_call);
}
