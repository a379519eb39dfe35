/* Compares each receive with its send, and with the other sends that it could have matched. */
#include "analysis/check/messages.h"

struct wildcard_receive {
    uint32_t call, completed_by;
    int source;
};

uint32_t get_transfer_traits(const struct analysis *analysis, const struct transfer *transfer)
{
    return get_call_site(find_journal(analysis, transfer->call.rank),
                         analysis_get_defining_call(analysis, transfer).number)
        ->record->traits;
}

/* Unlike analysis_get_transfer, this does not pair the send again. */
static struct buffer get_sent_buffer(const struct analysis *analysis,
                                     const struct transfer *receive)
{
    const struct journal *journal = find_journal(analysis, receive->match.rank);
    struct transfer send = {receive->match, .index = receive->match_index};
    uint32_t call = analysis_get_defining_call(analysis, &send).number;

    return decode_buffer(journal, find_transfer_record(journal, call, RECORD_SEND));
}

static void check_receive(struct checker *checker, const struct transfer *receive)
{
    struct buffer sent = get_sent_buffer(checker->analysis, receive);
    struct finding finding = {FINDING_TRUNCATION, receive->call, .related = receive->match};

    check_signatures(checker, finding, &sent, &receive->buffer);
    if (buffer_get_size(&sent) <= buffer_get_size(&receive->buffer) || receive->buffer.count < 0 ||
        (receive->buffer.count && !receive->buffer.type))
        return;
    report_finding(checker, finding, "rank %d sends %ld bytes, but the receive buffer holds %ld",
                   receive->peer, buffer_get_size(&sent), buffer_get_size(&receive->buffer));

    /* The error is raised in the call that completes the receive. */
    struct call_id end = {receive->call.rank, receive->completed_by};
    if (!end.number)
        end.number = analysis_get_call_count(checker->analysis, end.rank);
    mark_explained(checker->report, end);
}

static void check_unmatched_send(struct checker *checker, const struct transfer *send)
{
    const struct journal *journal = find_journal(checker->analysis, send->call.rank),
                         *receiver = find_journal(checker->analysis, send->peer);
    const struct transfer_entry *entry =
        &journal->transfers.items[journal->calls.items[send->call.number].first + send->index];

    if (entry->queued && !entry->cancelling && receiver && receiver->finalize &&
        !is_explained(checker->report, send->call))
        report_error(checker, FINDING_UNMATCHED_SEND, send->call,
                     "rank %d reached MPI_Finalize without receiving this message, with tag %d",
                     send->peer, send->tag);
}

void check_started_transfer(struct checker *checker, const struct transfer *transfer,
                            const struct vector_clock *clock)
{
    bool is_paired = transfer->pairing == PAIRING_EXACT;

    if (transfer->direction == DIRECTION_RECEIVE && is_paired)
        check_receive(checker, transfer);
    if (transfer->direction != DIRECTION_SEND)
        return;
    if (transfer->pairing == PAIRING_NONE)
        check_unmatched_send(checker, transfer);
    else if (is_paired && get_transfer_traits(checker->analysis, transfer) & READY &&
             get_known_call(clock, transfer->peer) < transfer->match.number)
        report_finding(checker,
                       (struct finding){FINDING_EARLY_READY_SEND, transfer->call, transfer->match,
                                        .is_warning = checker->has_unknown_order},
                       "nothing ensures that rank %d has posted the receive before this ready send",
                       transfer->peer);
}

static uint64_t hash_envelope(const struct transfer *receive, int tag)
{
    return HASH_VALUES(receive->call.rank, receive->context, tag);
}

void check_wildcard_race(struct checker *checker, struct wildcard_history *history,
                         const struct transfer *receive, const struct vector_clock *sender_clock)
{
    const int tags[] = {receive->tag, TAG_ANY};

    for (size_t i = 0; history->receives.count && i < G_N_ELEMENTS(tags); i++) {
        uint32_t number = int_map_get(history->numbers, hash_envelope(receive, tags[i]));
        const struct wildcard_receive *earlier =
            number ? &history->receives.items[number - 1] : NULL;

        if (earlier && earlier->source != receive->peer && earlier->call < receive->call.number &&
            get_known_call(sender_clock, receive->call.rank) <= earlier->completed_by)
            report_finding(
                checker,
                (struct finding){FINDING_WILDCARD_RACE,
                                 {receive->call.rank, earlier->call},
                                 receive->match,
                                 .is_warning = true},
                "MPI_ANY_SOURCE matched a message from rank %d, but could match one from rank %d",
                earlier->source, receive->peer);
    }
    if (!receive->any_source)
        return;
    uint64_t key = hash_envelope(receive, tags[receive->any_tag]);
    if (!int_map_get(history->numbers, key)) {
        (void)array_append(history->receives);
        int_map_set(&history->numbers, key, history->receives.count);
    }
    history->receives.items[int_map_get(history->numbers, key) - 1] =
        (struct wildcard_receive){receive->call.number, receive->completed_by, receive->peer};
}
