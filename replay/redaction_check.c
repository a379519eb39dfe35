/*
 * Without a branch counter, rr detects another path through the program only by its system calls.
 * So the output must match too, except for the secrets in it.
 */
#include "replay/redaction_check.h"

#include <sched.h>

#include "recording/secrets.h"
#include "replay/group.h"

static bool is_redacted_output(FILE *original, FILE *redacted)
{
    rewind(original);
    rewind(redacted);
    for (;;) {
        int expected = getc_unlocked(original), actual = getc_unlocked(redacted);

        if (expected == EOF || (actual != expected && actual != REDACTED_BYTE))
            return actual == expected;
    }
}

struct replay {
    struct replay_target target;
    GError *error;
};

static void run_alone(struct replay *replay)
{
    static GMutex cpu_locks[CPU_SETSIZE]; /* rr replays on the recorded CPU */
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker =
        g_mutex_locker_new(&cpu_locks[(unsigned)replay->target.summary.cpu % CPU_SETSIZE]);

    replay_run_to_end(&replay->target, &replay->error);
}

/* One group at a time, since each may need a host's memory. */
static void run_together(GPtrArray *replays)
{
    static GMutex lock;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    g_autofree struct replay_target **targets = g_new(struct replay_target *, replays->len);
    g_autofree GError **errors = g_new0(GError *, replays->len);

    for (guint i = 0; i < replays->len; i++)
        targets[i] = &((struct replay *)replays->pdata[i])->target;
    group_replay_to_end(targets, replays->len, NULL, NULL, errors);
    for (guint i = 0; i < replays->len; i++)
        ((struct replay *)replays->pdata[i])->error = errors[i];
}

static struct replay *run_replays(const struct rr *rr, struct redaction_check *const *checks,
                                  size_t count, bool is_redacted)
{
    struct replay *replays = g_new0(struct replay, count);
    g_autoptr(GPtrArray) grouped = g_ptr_array_new();

    for (size_t i = 0; i < count; i++) {
        struct replay *replay = &replays[i];
        struct rank *rank = is_redacted ? checks[i]->redacted : checks[i]->original;

        if (!replay_open_target(&replay->target, rank, rr, &replay->error))
            continue;
        if (!(replay->target.output = tmpfile()))
            set_error(checks[i]->error ? NULL : &checks[i]->error,
                      "cannot write a temporary file: %m");
        else if (replay->target.payloads.restored_path)
            g_ptr_array_add(grouped, replay);
        else
            run_alone(replay);
    }
    if (grouped->len)
        run_together(grouped);
    return replays;
}

static enum redaction_result compare_replays(const struct replay *original,
                                             const struct replay *redacted, GError **error)
{
    if (!*error && original->error)
        set_error(error, "the original does not replay either: %s", original->error->message);
    if (*error)
        return REDACTION_UNCHECKED;
    if (redacted->error)
        return REDACTION_CHANGES_REPLAY;
    if (fflush(original->target.output) != 0 || fflush(redacted->target.output) != 0) {
        set_error(error, "cannot write a temporary file: %m");
        return REDACTION_UNCHECKED;
    }
    return is_redacted_output(original->target.output, redacted->target.output)
               ? REDACTION_HARMLESS
               : REDACTION_CHANGES_REPLAY;
}

static void clear_replay(struct replay *replay)
{
    g_clear_pointer(&replay->target.output, fclose);
    payloads_clear(&replay->target.payloads);
    g_clear_error(&replay->error);
}

void check_redaction(const struct rr *rr, struct redaction_check *const *checks, size_t count)
{
    g_autofree struct replay *originals = run_replays(rr, checks, count, false);
    g_autofree struct replay *redacted = run_replays(rr, checks, count, true);

    for (size_t i = 0; i < count; i++) {
        checks[i]->result = compare_replays(&originals[i], &redacted[i], &checks[i]->error);
        clear_replay(&originals[i]);
        clear_replay(&redacted[i]);
    }
}
