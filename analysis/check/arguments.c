/* Finds the arguments that are invalid whatever other calls are made. */
#include "analysis/check/checker.h"

/* MPI_UNDEFINED in the ABIs of MPICH and Open MPI, and in the standard one. */
enum { UNDEFINED_COLOR = -32766 };

#define report_invalid(checker, call, ...)                                                         \
    report_error(checker, FINDING_INVALID_ARGUMENT, (call)->id, __VA_ARGS__)

static void check_peer(struct checker *checker, const struct call *call, const char *role, int peer,
                       bool is_negative)
{
    const struct context *context =
        get_call_context(find_journal(checker->analysis, call->id.rank), call->id.number);

    if (context->remote && (is_negative || peer >= context->remote->size))
        report_invalid(checker, call, "the %s is %d, but %s has ranks 0 to %d", role, peer,
                       call->communicator, context->remote->size - 1);
}

static void check_envelope(struct checker *checker, const struct call *call,
                           const struct call_arguments *arguments)
{
    const char *role = call->traits & COLLECTIVE                                   ? "root"
                       : call->kind == KIND_ONE_SIDED || call->kind == KIND_WINDOW ? "target"
                                                                                   : NULL;

    check_peer(checker, call, role ? role : "destination", arguments->destination,
               arguments->is_destination_invalid);
    if (!role || arguments->source != arguments->destination)
        check_peer(checker, call, role ? role : "source", arguments->source,
                   arguments->is_source_invalid);
    if (!arguments->is_destination_invalid && arguments->destination == PEER_ANY)
        report_invalid(checker, call, "the %s is MPI_ANY_SOURCE", role ? role : "destination");
    if (arguments->is_send_tag_invalid || arguments->is_receive_tag_invalid)
        report_invalid(checker, call, "the tag is negative: %d",
                       MIN(arguments->send_tag, arguments->receive_tag));
    else if (arguments->send_tag == TAG_ANY)
        report_invalid(checker, call, "the tag of a send is MPI_ANY_TAG");
}

static void check_count_and_type(struct checker *checker, const struct call *call,
                                 const struct buffer *buffer)
{
    bool may_have_count_array = call->traits & COLLECTIVE && !(call->traits & UNIFORM);

    if (buffer->count < (may_have_count_array ? -1 : 0))
        report_invalid(checker, call, "the count is negative: %ld", buffer->count);
    else if (buffer->count > 0 && !buffer->type)
        report_invalid(checker, call, "the datatype is null or invalid");
}

static bool is_defined_for_class(uint32_t reduction, enum basic_class value_class)
{
    switch (reduction) {
    case REDUCTION_MAX:
    case REDUCTION_MIN:
        return value_class != BASIC_COMPLEX && value_class != BASIC_LOGICAL;
    case REDUCTION_SUM:
    case REDUCTION_PROD:
        return value_class != BASIC_LOGICAL;
    case REDUCTION_BAND:
    case REDUCTION_BOR:
    case REDUCTION_BXOR:
        return value_class != BASIC_FLOAT && value_class != BASIC_COMPLEX;
    default:
        return true;
    }
}

static void check_reduction(struct checker *checker, const struct call *call, uint32_t reduction)
{
    const struct buffer *buffer = call->send.type ? &call->send : &call->receive;
    const struct basic_type *type = buffer_get_uniform_type(buffer);
    bool is_one_sided = call->kind == KIND_ONE_SIDED;

    if (reduction == REDUCTION_NULL)
        report_invalid(checker, call, "the operation is MPI_OP_NULL");
    else if (is_one_sided && reduction >= REDUCTION_USER)
        report_invalid(checker, call, "a one-sided call cannot use a user-defined operation");
    else if (!is_one_sided && (reduction == REDUCTION_REPLACE || reduction == REDUCTION_NO_OP))
        report_invalid(checker, call, "only one-sided calls can use MPI_REPLACE and MPI_NO_OP");
    else if (type && (!is_defined_for_class(reduction, type->value_class) ||
                      ((reduction == REDUCTION_MINLOC || reduction == REDUCTION_MAXLOC) &&
                       type->value_class != BASIC_BYTES && type->size == buffer->type_size)))
        report_invalid(checker, call, "the operation is not defined for %s", type->name);
}

static void check_raw_arguments(struct checker *checker, const struct call *call,
                                struct raw_arguments raw)
{
    if (raw.count > 1 && strcmp(call->function, "MPI_Comm_split") == 0 && (int)raw.values[1] < 0 &&
        (int)raw.values[1] != UNDEFINED_COLOR)
        report_invalid(checker, call, "the color is negative: %d", (int)raw.values[1]);
    if (raw.count < 3 || strcmp(call->function, "MPI_Win_create") != 0)
        return;
    if ((int64_t)raw.values[1] < 0 || (int)raw.values[2] <= 0)
        report_invalid(checker, call, "the window has size %ld and displacement unit %d",
                       (int64_t)raw.values[1], (int)raw.values[2]);
    else if (!raw.values[0] && raw.values[1])
        report_invalid(checker, call, "the window has size %lu, but its base is a null pointer",
                       raw.values[1]);
}

void check_arguments(struct checker *checker, const struct call *call)
{
    if (call->kind == KIND_WAIT || call->kind == KIND_ABORT)
        return;
    struct call_arguments arguments = analysis_get_arguments(checker->analysis, call->id);

    if (arguments.has_null_context) {
        report_invalid(checker, call, "the communicator, window or file is a null handle");
        return;
    }
    check_envelope(checker, call, &arguments);
    /* MPI_NO_OP ignores the origin buffer. */
    if (arguments.reduction != REDUCTION_NO_OP)
        check_count_and_type(checker, call, &call->send);
    if (call->receive.count != call->send.count || call->receive.type != call->send.type)
        check_count_and_type(checker, call, &call->receive);
    if (arguments.reduction)
        check_reduction(checker, call, arguments.reduction);
    if (arguments.assertion & ASSERT_INVALID)
        report_invalid(checker, call, "the assertion has a bit that is no MPI_MODE_ constant");
    check_raw_arguments(checker, call, arguments.raw);
}

void check_unlisted_arguments(struct checker *checker, int rank, const struct unlisted_call *call)
{
    static const char *const counted_constructors[] = {
        "MPI_Type_contiguous",           "MPI_Type_vector",
        "MPI_Type_create_hvector",       "MPI_Type_indexed",
        "MPI_Type_create_struct",        "MPI_Type_create_hindexed",
        "MPI_Type_create_indexed_block", NULL};
    struct finding finding = {
        FINDING_INVALID_ARGUMENT, {rank, MAX(call->last_call, 1)}, .unlisted_site = call->site};

    if (call->raw.count < 2 || !g_strv_contains(counted_constructors, call->function))
        return;
    if ((int)call->raw.values[0] < 0)
        report_finding(checker, finding, "the count is negative: %d", (int)call->raw.values[0]);
    else if (g_str_has_suffix(call->function, "vector") && (int)call->raw.values[1] < 0)
        report_finding(checker, finding, "the block length is negative: %d",
                       (int)call->raw.values[1]);
}
