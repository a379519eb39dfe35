/* The three ABIs, from MPICH's and Open MPI's mpi.h and the standard's mpi_abi.h. */
#include "shim/pmpi/abi.h"

#include <dlfcn.h>
#include <stdio.h>

#include "shim/policy.h"

struct abi abi;

struct mpich_size {
    uint32_t low, high_and_cancelled;
};

struct mpich_status {
    struct mpich_size size;
    int source, tag, error;
};

struct open_mpi_status {
    int source, tag, error, cancelled;
    size_t bytes;
};

struct standard_status {
    int source, tag, error;
    struct mpich_size size; /* implementation-defined; known only for the MPICH family */
    int reserved[3];
};

static const struct abi abis[] = {
    [ABI_MPICH] = {.handle_size = sizeof(int),
                   .status_size = sizeof(struct mpich_status),
                   .comm_world = 0x44000000,
                   .comm_self = 0x44000001,
                   .comm_null = 0x04000000,
                   .request_null = 0x2c000000,
                   .type_null = 0x0c000000,
                   .type_byte = 0x4c00010d,
                   .group_null = 0x08000000,
                   .in_place = -1,
                   .status_ignore = 1,
                   .any_source = -2,
                   .proc_null = -1,
                   .root = -3,
                   .any_tag = -1,
                   .lock_exclusive = 234,
                   .thread_multiple = 3,
                   .error_truncate = 14,
                   .group_empty = 0x48000000,
                   .window_null = 0x20000000,
                   .operations = {0, 0x18000000, 0x58000001, 0x58000002, 0x58000003, 0x58000004,
                                  0x58000005, 0x58000006, 0x58000007, 0x58000008, 0x58000009,
                                  0x5800000a, 0x5800000b, 0x5800000c, 0x5800000d, 0x5800000e},
                   .assertions = {1024, 2048, 4096, 8192, 16384},
                   .named_combiner = 1,
                   .order_c = 56,
                   .distribute_block = 121,
                   .distribute_none = 123,
                   .default_distribution = -49767,
                   .cartesian_topology = 2,
                   .graph_topology = 1,
                   .distributed_graph_topology = 3},
    [ABI_OPEN_MPI] = {.handle_size = sizeof(void *),
                      .status_size = sizeof(struct open_mpi_status),
                      .in_place = 1,
                      .any_source = -1,
                      .proc_null = -2,
                      .root = -4,
                      .any_tag = -1,
                      .lock_exclusive = 1,
                      .thread_multiple = 3,
                      .error_truncate = 15,
                      .assertions = {1, 8, 4, 2, 16},
                      .distribute_none = 2,
                      .default_distribution = -1,
                      .cartesian_topology = 1,
                      .graph_topology = 2,
                      .distributed_graph_topology = 3},
    [ABI_STANDARD] = {.handle_size = sizeof(void *),
                      .status_size = sizeof(struct standard_status),
                      .comm_world = 0x101,
                      .comm_self = 0x102,
                      .comm_null = 0x100,
                      .request_null = 0x180,
                      .type_null = 0x200,
                      .type_byte = 0x247,
                      .group_null = 0x108,
                      .in_place = 1,
                      .any_source = -1,
                      .proc_null = -3,
                      .root = -4,
                      .any_tag = -2,
                      .lock_exclusive = 301,
                      .thread_multiple = 4096,
                      .error_truncate = 15,
                      .group_empty = 0x109,
                      .window_null = 0x110,
                      .operations = {0, 0x20, 0x23, 0x22, 0x21, 0x24, 0x30, 0x28, 0x31, 0x29, 0x32,
                                     0x2a, 0x38, 0x39, 0x3c, 0x3d},
                      .assertions = {1024, 8192, 4096, 2048, 16384},
                      .named_combiner = 101,
                      .order_c = 12,
                      .distribute_block = 17,
                      .distribute_none = 16,
                      .default_distribution = 19,
                      .cartesian_topology = 211,
                      .graph_topology = 212,
                      .distributed_graph_topology = 213},
};

/* The executable may have a copy relocation for `name`, which then takes precedence. */
static mpi_word find_variable(const char *name)
{
    void *found = dlsym(RTLD_DEFAULT, name);

    return (mpi_word)(found ? found : find_next_symbol(name));
}

static void find_open_mpi_operations(void)
{
    static const char *const names[REDUCTION_UNKNOWN] = {
        NULL,  "null", "max",  "min",  "sum",    "prod",   "land",    "band",
        "lor", "bor",  "lxor", "bxor", "minloc", "maxloc", "replace", "no_op"};
    char name[32];

    for (int i = REDUCTION_NULL; i < REDUCTION_UNKNOWN; i++) {
        snprintf(name, sizeof name, "ompi_mpi_op_%s", names[i]);
        abi.operations[i] = find_variable(name);
    }
}

bool abi_select(void)
{
    abi = abis[policy.mpi.abi];
    if (policy.mpi.abi == ABI_OPEN_MPI) {
        abi.comm_world = find_variable("ompi_mpi_comm_world");
        abi.comm_self = find_variable("ompi_mpi_comm_self");
        abi.comm_null = find_variable("ompi_mpi_comm_null");
        abi.request_null = find_variable("ompi_request_null");
        abi.type_null = find_variable("ompi_mpi_datatype_null");
        abi.type_byte = find_variable("ompi_mpi_byte");
        abi.group_null = find_variable("ompi_mpi_group_null");
        abi.group_empty = find_variable("ompi_mpi_group_empty");
        abi.window_null = find_variable("ompi_mpi_win_null");
        find_open_mpi_operations();
    }
    return policy.mpi.abi != ABI_UNKNOWN;
}

enum combiner abi_decode_combiner(int combiner)
{
    /* MPICH and Open MPI have this order, and the standard ABI has that of enum combiner. */
    static const uint8_t combiners[] = {
        COMBINER_NAMED,       COMBINER_DUP,           COMBINER_CONTIGUOUS,     COMBINER_VECTOR,
        COMBINER_HVECTOR,     COMBINER_HVECTOR,       COMBINER_INDEXED,        COMBINER_HINDEXED,
        COMBINER_HINDEXED,    COMBINER_INDEXED_BLOCK, COMBINER_STRUCT,         COMBINER_STRUCT,
        COMBINER_SUBARRAY,    COMBINER_DARRAY,        COMBINER_F90_REAL,       COMBINER_F90_COMPLEX,
        COMBINER_F90_INTEGER, COMBINER_RESIZED,       COMBINER_HINDEXED_BLOCK,
    };
    unsigned index = combiner - abi.named_combiner;

    if (policy.mpi.abi == ABI_STANDARD)
        return index < COMBINER_RESIZED ? COMBINER_NAMED + index : COMBINER_UNKNOWN;
    return index < sizeof combiners ? combiners[index] : COMBINER_UNKNOWN;
}

uint32_t abi_decode_assertion(int assertion)
{
    uint32_t flags = 0;

    for (int i = 0; assertion && i < ASSERTION_COUNT; i++) {
        flags |= assertion & abi.assertions[i] ? 1 << i : 0;
        assertion &= ~abi.assertions[i];
    }
    return assertion ? flags | ASSERT_INVALID : flags;
}

bool abi_is_valid_handle(mpi_word handle, mpi_word null_handle)
{
    enum { MPICH_OBJECT_KIND = 0x3c000000 };

    if (policy.mpi.abi == ABI_MPICH && (handle & MPICH_OBJECT_KIND) != null_handle)
        return false;
    return handle && handle != null_handle;
}

static int64_t decode_mpich_size(struct mpich_size size)
{
    if (size.high_and_cancelled & 1)
        return BYTES_CANCELLED;
    return (int64_t)(size.high_and_cancelled >> 1) << 32 | size.low;
}

/* MPI_Get_count may fail on a send's status, and the shim does not know a request's direction. */
struct status_record abi_read_status(const void *statuses, int index)
{
    if (policy.mpi.abi == ABI_MPICH) {
        const struct mpich_status *status = (const struct mpich_status *)statuses + index;

        return (struct status_record){status->source, status->tag, decode_mpich_size(status->size)};
    }
    if (policy.mpi.abi == ABI_OPEN_MPI) {
        const struct open_mpi_status *status = (const struct open_mpi_status *)statuses + index;

        return (struct status_record){status->source, status->tag,
                                      status->cancelled ? BYTES_CANCELLED : (int64_t)status->bytes};
    }
    const struct standard_status *status = (const struct standard_status *)statuses + index;
    return (struct status_record){
        status->source, status->tag,
        policy.mpi.family == FAMILY_OPEN_MPI ? BYTES_UNKNOWN : decode_mpich_size(status->size)};
}
