/* Decodes a call's detail records, and the records of objects. */
#include "analysis/arguments.h"

#include "analysis/index.h"

static struct raw_arguments get_raw_arguments(const struct journal *journal, uint32_t offset)
{
    return offset ? (struct raw_arguments){&journal->words[offset + 1],
                                           get_record(journal, offset).value}
                  : (struct raw_arguments){0};
}

static int decode_value(int stored, bool *is_invalid)
{
    *is_invalid = stored < -INVALID_VALUE_BIAS;
    return *is_invalid ? stored + INVALID_VALUE_BIAS : stored;
}

struct call_arguments analysis_get_arguments(const struct analysis *analysis, struct call_id id)
{
    const struct journal *journal = find_journal(analysis, id.rank);
    const struct site_record *site = get_call_site(journal, id.number)->record;
    const struct transfer_record *send = find_transfer_record(journal, id.number, RECORD_SEND);
    const struct transfer_record *receive =
        find_transfer_record(journal, id.number, RECORD_RECEIVE);
    bool has_tags = !(site->traits & COLLECTIVE) && site->kind != KIND_ONE_SIDED;
    struct call_arguments arguments = {
        .has_null_context = get_call_value(journal, id.number, VALUE_NULL_CONTEXT),
        .assertion = get_call_value(journal, id.number, VALUE_ASSERTION),
        .is_exclusive_lock =
            site->kind == KIND_WINDOW && get_call_value(journal, id.number, VALUE_CODE),
        .partition_count = (int)get_call_value(journal, id.number, VALUE_PARTITIONS),
        .raw =
            get_raw_arguments(journal, find_call_detail(journal, id.number, RECORD_ARGUMENTS, 0)),
    };

    if (send) {
        arguments.destination =
            decode_value((int)send->head.value, &arguments.is_destination_invalid);
        arguments.send_tag = decode_value(has_tags ? send->tag : 0, &arguments.is_send_tag_invalid);
    }
    if (receive) {
        arguments.source = decode_value((int)receive->head.value, &arguments.is_source_invalid);
        arguments.receive_tag =
            decode_value(has_tags ? receive->tag : 0, &arguments.is_receive_tag_invalid);
    }
    if (!has_tags && (send || receive))
        arguments.reduction = (send ? send : receive)->tag;
    return arguments;
}

struct call_id analysis_get_defining_call(const struct analysis *analysis,
                                          const struct transfer *transfer)
{
    struct call_id id = transfer->call;
    const struct journal *journal = find_journal(analysis, id.rank);

    id.number = get_defining_call(journal, id.number,
                                  journal->calls.items[id.number].first + transfer->index);
    return id;
}

rank_set analysis_get_group(const struct analysis *analysis, struct call_id id)
{
    const struct journal *journal = find_journal(analysis, id.rank);
    const struct pair *found = find_pair(&journal->groups, id.number);
    const struct group *base = get_call_context(journal, id.number)->local;
    rank_set ranks = {0};

    base = base ? base : journal->world;
    if (!found || !base)
        return ranks;
    const struct run_record *runs = (const void *)&journal->words[found->value + 1];
    for (uint32_t i = 0; i < get_record(journal, found->value).value / 2; i++) {
        for (int64_t j = 0; j < runs[i].count && ranks.count < (uint32_t)base->size; j++) {
            int64_t member = runs[i].first + j * runs[i].stride;

            *array_append(ranks) =
                member >= 0 && member < base->size ? base->ranks[member] : PEER_UNKNOWN;
        }
    }
    return ranks;
}

uint32_t analysis_get_unlisted_count(const struct analysis *analysis, int rank)
{
    const struct journal *journal = find_journal(analysis, rank);

    return journal ? journal->unlisted_calls.count : 0;
}

struct unlisted_call analysis_get_unlisted_call(const struct analysis *analysis, int rank,
                                                uint32_t index)
{
    const struct journal *journal = find_journal(analysis, rank);

    g_assert(journal && index < journal->unlisted_calls.count);
    struct unlisted_entry entry = journal->unlisted_calls.items[index];
    uint32_t offset = entry.offset ? entry.offset : entry.object_offset;
    struct unlisted_call call = {
        .last_call = BISECT(i, 1, journal->calls.count, journal->calls.items[i].begin < offset) - 1,
        .raw = get_raw_arguments(journal, entry.offset),
    };

    if (entry.offset) {
        struct record next = get_record(journal, get_next_offset(journal, entry.offset));

        call.site = get_record(journal, entry.offset).id;
        call.function = journal->sites.items[call.site].record->function;
        if (next.type == RECORD_VALUE && next.id == VALUE_CONTEXT &&
            next.value < journal->contexts.count)
            call.context = journal->contexts.items[next.value].shared;
    }
    if (entry.object_offset) {
        const struct object_record *object = (const void *)&journal->words[entry.object_offset + 1];

        call.object_class = object->object_class;
        call.action = object->action;
        call.handle = object->handle;
        call.reduction = object->object_class == OBJECT_OPERATION ? object->id : 0;
    }
    return call;
}

uint32_t analysis_get_context_count(const struct analysis *analysis, int rank)
{
    const struct journal *journal = find_journal(analysis, rank);

    return journal ? journal->contexts.count - 1 : 0;
}

struct context_info analysis_get_context_info(const struct analysis *analysis, int rank,
                                              uint32_t index)
{
    g_assert(index < analysis_get_context_count(analysis, rank));
    const struct context *context = &find_journal(analysis, rank)->contexts.items[index + 1];

    return (struct context_info){context->shared,     context->name,     context->record.origin,
                                 context->created_by, context->freed_by, context->window,
                                 context->topology};
}

struct request_info analysis_get_request_info(const struct analysis *analysis, struct call_id id)
{
    const struct journal *journal = find_journal(analysis, id.rank);
    const struct pair *live = find_pair(&journal->live_requests, id.number);
    uint32_t transfer = journal->calls.items[id.number].first;
    uint32_t done = transfer < get_transfers_end(journal, id.number)
                        ? journal->transfers.items[transfer].done
                        : 0;

    return (struct request_info){
        done && done != DONE_BY_OWN_CALL ? journal->completions.items[done].call
                                         : int_map_get(journal->request_completions, id.number),
        int_map_get(journal->request_frees, id.number), live, live ? live->value : 0};
}

uint32_t analysis_get_live_request_count(const struct analysis *analysis, int rank)
{
    const struct journal *journal = find_journal(analysis, rank);

    return journal ? journal->live_requests.count : 0;
}

struct call_id analysis_get_live_request(const struct analysis *analysis, int rank, uint32_t index)
{
    g_assert(index < analysis_get_live_request_count(analysis, rank));
    return (struct call_id){rank, find_journal(analysis, rank)->live_requests.items[index].key};
}
