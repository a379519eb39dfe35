/*
 * Natively, the first send to a rank on the same host completes at once. Over TCP it would block
 * until that rank enters MPI to accept the connection, so MPI_Init makes those connections.
 */
#include "shim/pmpi/local_peers.h"

#include <limits.h>

#include "common/launcher.h"
#include "shim/libc.h"
#include "shim/pmpi/abi.h"
#include "shim/pmpi/function.h"
#include "shim/pmpi/groups.h"

int PMPI_Allgather(const void *send_buffer, int send_count, mpi_word send_type,
                   void *receive_buffer, int receive_count, mpi_word receive_type, mpi_word comm);
int PMPI_Sendrecv(const void *send_buffer, int send_count, mpi_word send_type, int destination,
                  int send_tag, void *receive_buffer, int receive_count, mpi_word receive_type,
                  int source, int receive_tag, mpi_word comm, mpi_word status);

/*
 * The number of connections is quadratic in a host's ranks, so the time to make them is linear only
 * while each rank has a CPU. Above both limits, ranks connect on demand.
 */
enum { MAX_OVERSUBSCRIBED_RANKS = 8 };

struct host {
    uint64_t name_hash;
    int64_t cpu_count;
};

/* Ranks in MPI_COMM_WORLD, including this one. None if the program uses only sessions. */
static int *local_ranks, local_rank_count, own_index;

static struct host describe_host(void)
{
    char name[HOST_NAME_MAX + 1] = "";

    gethostname(name, sizeof name);
    return (struct host){journal_hash_text(0, name), sysconf(_SC_NPROCESSORS_ONLN)};
}

/* The program's receives cannot match these messages, which precede any other from their sender. */
static void exchange_messages(void)
{
    for (int distance = 1; distance < local_rank_count; distance++) {
        int destination = local_ranks[(own_index + distance) % local_rank_count];
        int source = local_ranks[(own_index + local_rank_count - distance) % local_rank_count];

        NEXT(PMPI_Sendrecv)
        ("", 1, abi.type_byte, destination, 0, &(char){0}, 1, abi.type_byte, source, 0,
         abi.comm_world, abi.status_ignore);
    }
}

void local_peers_connect(void)
{
    struct host own_host = describe_host();
    int own_rank, size;

    if (!abi.type_byte)
        return;
    NEXT(PMPI_Comm_rank)(abi.comm_world, &own_rank);
    NEXT(PMPI_Comm_size)(abi.comm_world, &size);
    struct host *hosts = shim_realloc_array(NULL, size, sizeof *hosts);

    local_ranks = shim_realloc_array(NULL, size, sizeof *local_ranks);

    NEXT(PMPI_Allgather)
    (&own_host, sizeof own_host, abi.type_byte, hosts, sizeof own_host, abi.type_byte,
     abi.comm_world);
    for (int rank = 0; rank < size; rank++) {
        if (rank == own_rank)
            own_index = local_rank_count;
        if (hosts[rank].name_hash == own_host.name_hash)
            local_ranks[local_rank_count++] = rank;
    }
    /* All local ranks must decide alike, so they use the CPU count that the first one sees. */
    if (local_rank_count <= MAX_OVERSUBSCRIBED_RANKS ||
        local_rank_count <= hosts[*local_ranks].cpu_count)
        exchange_messages();
    free(hosts);
}

/* Returns a negative number if the process is not in MPI_COMM_WORLD, or `rank` is out of range. */
static int get_world_rank(mpi_word comm, int rank)
{
    mpi_word group = 0, world_group = 0;
    int is_inter, size, world_rank = -1;

    if (NEXT(PMPI_Comm_test_inter)(comm, &is_inter) != 0 ||
        (is_inter ? NEXT(PMPI_Comm_remote_group) : NEXT(PMPI_Comm_group))(comm, &group) != 0)
        return -1;
    NEXT(PMPI_Comm_group)(abi.comm_world, &world_group);
    if (NEXT(PMPI_Group_size)(group, &size) == 0 && rank < size)
        NEXT(PMPI_Group_translate_ranks)(group, 1, &rank, world_group, &world_rank);
    NEXT(PMPI_Group_free)(&world_group);
    NEXT(PMPI_Group_free)(&group);
    return world_rank;
}

bool is_local_peer(mpi_word comm, int rank)
{
    if (local_rank_count < 2 || rank < 0 || !abi_is_valid_handle(comm, abi.comm_null))
        return false;
    int world_rank = comm == abi.comm_world ? rank : get_world_rank(comm, rank);

    for (int i = 0; i < local_rank_count; i++)
        if (local_ranks[i] == world_rank)
            return i != own_index;
    return false;
}

int pmpi_split_by_type(struct pmpi_call *call)
{
    int result = pmpi_forward(call), size, new_size;
    bool shares_host = local_rank_count ? local_rank_count > 1 : launcher_get_info().is_single_host;

    if (result || !shares_host || !abi.handle_size)
        return result;
    mpi_word new_comm = abi_read_handle(get_pointer_arg(call, NEW_COMM), 0);
    if (new_comm != abi.comm_null && NEXT(PMPI_Comm_size)(new_comm, &new_size) == 0 &&
        NEXT(PMPI_Comm_size)(get_arg(call, COMM), &size) == 0 && new_size == 1 && size > 1)
        shim_report_difference(DIFFERENCE_NODE_LAYOUT);
    return result;
}
