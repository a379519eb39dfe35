/* Prepares each rank of a recording once, on demand. */
#include "replay/engine.h"

const struct replay_target *engine_get_target(struct replay_engine *engine, int rank,
                                              GError **error)
{
    const struct recording *recording = engine->recording;
    struct rank *found = recording_find_rank(recording, rank, NULL);
    g_autoptr(GError) cause = NULL;

    if (!found) {
        set_error(error, "Rank %d is not in the recording. 'rrmpi info' lists the ranks.", rank);
        return NULL;
    }
    if (!engine->targets)
        engine->targets = g_new0(struct replay_target, recording->rank_count);
    struct replay_target *target = &engine->targets[found - recording->ranks];
    if (target->rank)
        return target;
    if (!replay_prepare(target, found, &engine->rr, &cause)) {
        target->rank = NULL;
        set_error(error, "cannot replay rank %d: %s.", rank, cause->message);
        return NULL;
    }
    if (engine->on_prepared)
        engine->on_prepared(target);
    return target;
}
