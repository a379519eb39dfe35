/* Integrates the device option into MPICH. Only this file includes MPICH's headers, and it makes
 * every allocation, so that MPICH's debug build tracks them. */
#include "mpiimpl.h"

#include "mpidimpl.h"
#include "mpidu_noshm.h"
#include "noshm_deadline.h"
#include "noshm_error.h"
#include "noshm_node.h"
#include "noshm_pmi.h"

/* clang-format off */
/*
=== BEGIN_MPI_T_CVAR_INFO_BLOCK ===

cvars:
    - name        : MPIR_CVAR_RRMPI_NO_SHM
      category    : CH4
      type        : boolean
      default     : false
      class       : none
      verbosity   : MPI_T_VERBOSITY_USER_BASIC
      scope       : MPI_T_SCOPE_ALL_EQ
      description : >-
        If true, processes share no memory, so that rr can record and replay each alone.
        Unlike MPIR_CVAR_NOLOCAL, this keeps the node map. It needs --enable-rrmpi.
        RRMPI_NO_SHM in the environment overrides it.

    - name        : MPIR_CVAR_RRMPI_BARRIER
      category    : CH4
      type        : string
      default     : "socket"
      class       : none
      verbosity   : MPI_T_VERBOSITY_USER_BASIC
      scope       : MPI_T_SCOPE_ALL_EQ
      description : >-
        How the processes of a node synchronize at start-up under MPIR_CVAR_RRMPI_NO_SHM,
        "socket" through the node's first process or "pmi" through the process manager.
        RRMPI_BARRIER in the environment overrides it.

    - name        : MPIR_CVAR_RRMPI_BARRIER_TIMEOUT
      category    : CH4
      type        : int
      default     : 120
      class       : none
      verbosity   : MPI_T_VERBOSITY_USER_BASIC
      scope       : MPI_T_SCOPE_LOCAL
      description : >-
        Seconds that a process waits for the others at start-up under MPIR_CVAR_RRMPI_NO_SHM
        before it fails, or 0 for no limit. RRMPI_BARRIER_TIMEOUT in the environment overrides it.

=== END_MPI_T_CVAR_INFO_BLOCK ===
*/
/* clang-format on */

/* The shim looks up this symbol, and does not override the node map if it exists. */
MPICH_API_PUBLIC const int MPIR_rrmpi_device_option = 1;

static struct noshm_node node;
static struct noshm_deadline init_deadline;
static bool is_initializing;
static int saved_heavy_yield;

static int get_mpi_errno(const char *error)
{
    int mpi_errno = MPI_SUCCESS;
    if (error)
        MPIR_ERR_SET1(mpi_errno, MPI_ERR_OTHER, "**noshm", "**noshm %s", error);
    return mpi_errno;
}

/* MPICH has CVARs that disable most uses of shared memory outside MPIDU_Init_shm. */
static void override_cvars(void)
{
    MPIR_CVAR_CH4_XPMEM_ENABLE = 0;
    MPIR_CVAR_ENABLE_HCOLL = 0;

    /* The two-stage address exchange passes its second stage through the shared table. */
    MPIR_CVAR_CH4_ROOTS_ONLY_PMI = 0;

    /* The alternative, release_gather, spins on shared flags. */
    MPIR_CVAR_BARRIER_POSIX_INTRA_ALGORITHM = MPIR_CVAR_BARRIER_POSIX_INTRA_ALGORITHM_mpir;
    MPIR_CVAR_BCAST_POSIX_INTRA_ALGORITHM = MPIR_CVAR_BCAST_POSIX_INTRA_ALGORITHM_mpir;
    MPIR_CVAR_IBCAST_POSIX_INTRA_ALGORITHM = MPIR_CVAR_IBCAST_POSIX_INTRA_ALGORITHM_mpir;
    MPIR_CVAR_REDUCE_POSIX_INTRA_ALGORITHM = MPIR_CVAR_REDUCE_POSIX_INTRA_ALGORITHM_mpir;
    MPIR_CVAR_IREDUCE_POSIX_INTRA_ALGORITHM = MPIR_CVAR_IREDUCE_POSIX_INTRA_ALGORITHM_mpir;
    MPIR_CVAR_ALLREDUCE_POSIX_INTRA_ALGORITHM = MPIR_CVAR_ALLREDUCE_POSIX_INTRA_ALGORITHM_mpir;

#if MPICH_NUMVERSION >= 40300000
    MPIR_CVAR_CH4_CMA_ENABLE = 0;
    /* It sends messages from MPIDI_SHM_post_init, which now runs before netmod init. */
    MPIR_CVAR_CH4_SHM_POSIX_TOPO_ENABLE = 0;
#endif
#if MPICH_NUMVERSION >= 50000000
    MPIR_CVAR_CH4_UCX_ENABLE_UCC = 0;
#endif
#if MPICH_NUMVERSION >= 50000000 && defined(HAVE_CH4_NETMOD_UCX)
    /* Over UCX's TCP, MPI_Init never finishes flushing a second VCI. */
    MPIR_CVAR_CH4_NUM_VCIS = 1;
    MPIR_CVAR_CH4_RESERVE_VCIS = 0;
#endif
}

int MPIDU_Noshm_configure(void)
{
    const char *error =
        noshm_settings_read(&node.settings, MPIR_CVAR_RRMPI_NO_SHM, MPIR_CVAR_RRMPI_BARRIER,
                            MPIR_CVAR_RRMPI_BARRIER_TIMEOUT);
    MPIR_CVAR_RRMPI_NO_SHM = node.settings.enabled;
    if (error || !node.settings.enabled)
        return get_mpi_errno(error);
    override_cvars();

    /* The deadline covers all of MPI_Init, as MPICH also blocks in its own collectives. */
    error = noshm_restrict_transports();
    if (!error)
        error = noshm_deadline_start(&init_deadline, node.settings.timeout);
    if (error)
        return get_mpi_errno(error);
    is_initializing = true;

    /* MPI_Init ends with collectives over the network, which busy-wait by default. */
    saved_heavy_yield = MPIR_CVAR_ENABLE_HEAVY_YIELD;
    MPIR_CVAR_ENABLE_HEAVY_YIELD = 1;
    return MPI_SUCCESS;
}

/* Also called when MPI_Init fails, at whatever stage. */
void MPIDU_Noshm_finish_init(void)
{
    if (!is_initializing)
        return;
    is_initializing = false;
    noshm_deadline_stop(&init_deadline);
    MPIR_CVAR_ENABLE_HEAVY_YIELD = saved_heavy_yield;
}

int MPIDU_Noshm_init(void)
{
    node.rank = MPIR_Process.rank;
    node.size = MPIR_Process.size;
    node.local_rank = MPIR_Process.local_rank;
    node.local_size = MPIR_Process.local_size;
    node.world_ranks = MPIR_Process.node_local_map;
    node.blocks = MPL_calloc(node.local_size, sizeof *node.blocks, MPL_MEM_OTHER);
    node.sockets = MPL_calloc(node.local_size, sizeof *node.sockets, MPL_MEM_OTHER);
    return get_mpi_errno(node.blocks && node.sockets ? noshm_node_open(&node) : "out of memory");
}

int MPIDU_Noshm_finalize(void)
{
    noshm_node_close(&node);
    MPL_free(node.blocks);
    MPL_free(node.sockets);
    node = (struct noshm_node){.settings = node.settings};
    return MPI_SUCCESS;
}

int MPIDU_Noshm_barrier(void)
{
    return get_mpi_errno(noshm_node_barrier(&node));
}

int MPIDU_Noshm_put(void *orig, size_t len)
{
    MPIR_Assertp(len <= NOSHM_BLOCK_SIZE);
    noshm_node_put(&node, orig, len);
    return MPI_SUCCESS;
}

int MPIDU_Noshm_query(int local_rank, void **target_addr)
{
    MPIR_Assertp(local_rank < node.local_size);
    return get_mpi_errno(noshm_node_query(&node, local_rank, target_addr));
}

int MPIDU_Noshm_get(int local_rank, size_t len, void *target)
{
    void *block;
    MPIR_Assertp(len <= NOSHM_BLOCK_SIZE);
    int mpi_errno = MPIDU_Noshm_query(local_rank, &block);
    memcpy(target, block, len);
    return mpi_errno;
}

/* Callers expect the properties of a new segment: zero-filled, cache-line aligned, and committed
 * lazily. The pointer to free is stored just below the aligned address. */
int MPIDU_Noshm_alloc(size_t len, void **ptr)
{
    char *base = MPL_calloc(1, sizeof base + MPL_CACHELINE_SIZE + len, MPL_MEM_SHM);
    if (!base)
        return get_mpi_errno("out of memory");
    char *aligned = base + sizeof base;
    aligned += -(uintptr_t)aligned % MPL_CACHELINE_SIZE;
    ((void **)aligned)[-1] = base;
    *ptr = aligned;
    return MPI_SUCCESS;
}

int MPIDU_Noshm_free(void *ptr)
{
    MPL_free(((void **)ptr)[-1]);
    return MPI_SUCCESS;
}

int MPIDU_Noshm_bc_allgather(const void *bc, int bc_len, void *table, int stride)
{
    return get_mpi_errno(noshm_node_gather_addresses(&node, bc, bc_len, table, stride));
}

#if MPICH_NUMVERSION >= 50000000
static int gather_world(const void *address, int len, void *table)
{
    int mpi_errno = MPIDU_Noshm_init();
    if (mpi_errno == MPI_SUCCESS)
        mpi_errno = MPIDU_Noshm_bc_allgather(address, len, table, len);
    MPIDU_Noshm_finalize();
    return mpi_errno;
}

int MPIDU_Noshm_addr_allgather(const void *record, int record_len, void *records, MPIR_Comm *comm)
{
    const char *address = (const char *)record + sizeof(int);
    size_t len = record_len - sizeof(int);
    int size = comm->local_size;

    /* A session's communicator may contain only some of a node's ranks, so it cannot use the node's
     * barrier. Without PMI groups, MPICH requires it to contain the whole job. */
    bool is_whole_job = comm == MPIR_Process.comm_world || MPIR_CVAR_PMI_DISABLE_GROUP;

    int mpi_errno = MPI_SUCCESS;
    char *table = MPL_calloc(size, len, MPL_MEM_ADDRESS);
    int *world_ranks = MPL_calloc(size, sizeof(int), MPL_MEM_ADDRESS);
    MPIR_ERR_CHKANDJUMP(!table || !world_ranks, mpi_errno, MPI_ERR_OTHER, "**nomem");
    for (int i = 0; i < size; i++)
        world_ranks[i] = MPIDIU_get_grank(i, comm);

    if (is_whole_job)
        mpi_errno = gather_world(address, len, table);
    else
        mpi_errno = MPIR_pmi_allgather_group("NOSHM", address, len, table, len, world_ranks, size,
                                             comm->stringtag);
    MPIR_ERR_CHECK(mpi_errno);

    for (int i = 0; i < size; i++) {
        char *entry = (char *)records + (size_t)i * record_len;
        memcpy(entry, &i, sizeof i);
        memcpy(entry + sizeof i, table + (is_whole_job ? world_ranks[i] : i) * len, len);
    }

fn_fail:
    MPL_free(table);
    MPL_free(world_ranks);
    return mpi_errno;
}
#endif

int MPIDU_Noshm_reject_feature(const char *feature)
{
    return get_mpi_errno(noshm_errorf("%s needs shared memory, which RRMPI_NO_SHM turns off. With "
                                      "MPIR_CVAR_NOLOCAL=1 each rank is a node of its own",
                                      feature));
}

int noshm_pmi_put(const char *key, const char *value)
{
    return MPIR_pmi_kvs_put(key, value);
}

int noshm_pmi_get(int rank, const char *key, char *value, int capacity)
{
    return MPIR_pmi_kvs_get(rank, key, value, capacity);
}

int noshm_pmi_barrier(void)
{
    return MPIR_pmi_barrier();
}

int noshm_pmi_bcast_local(void *data, int length)
{
    return MPIR_pmi_bcast(data, length, MPIR_PMI_DOMAIN_LOCAL);
}

int noshm_pmi_allgather(const void *address, int length, void *table, int stride)
{
    return MPIR_pmi_allgather(address, length, table, stride, MPIR_PMI_DOMAIN_ALL);
}

int noshm_pmi_allgather_slice(const void *address, int length, void *table, int stride)
{
    return MPIR_pmi_allgather_shm(address, length, table, stride, MPIR_PMI_DOMAIN_ALL);
}
