/*
 * A standard-mode send blocks until its receive is posted only if it exceeds the eager limit. TCP's
 * limit is far above shared memory's, which would hide a deadlock, so the latter is applied to TCP.
 * A limit here is the size of the largest message that is sent eagerly.
 */
#include <ctype.h>
#include <string.h>

#include "common/launcher.h"
#include "shim/libc.h"
#include "shim/policy.h"
#include "shim/policy/apply.h"

enum {
    OPEN_MPI_FRAGMENT_SIZE = 4096,
    MPICH_CELL_HEADER_SIZE = 80,
    UCX_SEGMENT_SIZE = 8256,
};

void ucp_get_version(unsigned *major, unsigned *minor, unsigned *release);

/* Parses the variable `name` as a byte count, with an optional k or m. Returns 0 if it has none. */
static long getenv_size(const char *name)
{
    char *unit = NULL;
    const char *text = getenv(name);
    long size = text ? strtol(text, &unit, 0) : 0;

    if (size <= 0 || size > INT_MAX)
        return 0;
    return size << (tolower(*unit) == 'k' ? 10 : tolower(*unit) == 'm' ? 20 : 0);
}

static void set_size(const char *name, long size)
{
    char text[32];

    snprintf(text, sizeof text, "%ld", size);
    policy_set_variable(name, text);
}

static bool is_version_before(const char *version)
{
    return strverscmp(policy.mpi.name + strcspn(policy.mpi.name, "0123456789"), version) < 0;
}

/*
 * Each of the following functions returns the library's native limit if it has not applied it, and
 * otherwise 0. A setting applies to all peers, so they use one only if `is_single_host`.
 */

/* UCX sends eagerly what is smaller than a segment of its shared-memory transports. */
static long apply_ucx_limit(bool is_single_host)
{
    unsigned major = UINT_MAX, minor = 0, release;

    if (getenv_size("UCX_RNDV_THRESH"))
        return 0;
    if (!is_single_host)
        return UCX_SEGMENT_SIZE - 1;
    if (NEXT(ucp_get_version))
        NEXT(ucp_get_version)(&major, &minor, &release);
    if (major > 1 || minor >= 16) {
        set_size("UCX_RNDV_THRESH", UCX_SEGMENT_SIZE);
        return 0;
    }
    /*
     * An explicit threshold would also replace the lower one for sends to self. Before 1.16, the
     * default is the larger of the segment size and an estimate, which the second variable lowers.
     */
    set_size("UCX_TCP_TX_SEG_SIZE", UCX_SEGMENT_SIZE);
    policy_set_variable("UCX_RNDV_PERF_DIFF", "50");
    return 0;
}

/* Whether the user's list of BTLs leaves out the shared-memory one. */
static bool excludes_shared_memory_btl(void)
{
    const char *list = getenv("OMPI_MCA_btl");
    bool is_listed = false;

    if (!list || !*list)
        return false;
    for (const char *name = list; *(name += strspn(name, "^, ")); name += strcspn(name, ", "))
        is_listed |= (strcspn(name, ", ") == strlen("sm") && strstr(name, "sm") == name) ||
                     strstr(name, "vader") == name;
    return is_listed == (*list == '^');
}

static long apply_open_mpi_limit(bool is_single_host)
{
    long size = policy.mpi.major < 5 ? 0 : getenv_size("OMPI_MCA_btl_sm_eager_limit");

    if (policy.fabric == FABRIC_UCX)
        return apply_ucx_limit(is_single_host);
    if (excludes_shared_memory_btl())
        return 0;
    if (!size)
        size = getenv_size("OMPI_MCA_btl_vader_eager_limit");
    if (!size)
        size = OPEN_MPI_FRAGMENT_SIZE;
    /* Both BTLs subtract sizeof(mca_pml_ob1_hdr_t). */
    if (!is_single_host || policy.fabric != FABRIC_TCP)
        return size - (policy.mpi.major < 5 ? 56 : 80);
    set_size("OMPI_MCA_btl_tcp_eager_limit", size);
    return 0;
}

/* An eager message fills at most one cell of ch4's shared-memory queue. */
static long get_mpich_limit(void)
{
    long cell_size = getenv_size("MPIR_CVAR_CH4_SHM_POSIX_IQUEUE_CELL_SIZE");
    bool is_mvapich = strncmp(policy.mpi.name, "MVAPICH", strlen("MVAPICH")) == 0;

    if (cell_size <= MPICH_CELL_HEADER_SIZE)
        cell_size = is_version_before(is_mvapich ? "4" : "4.1") ? 69632
                    : is_version_before("5")                    ? 16384
                                                                : 8192;
    return cell_size - MPICH_CELL_HEADER_SIZE;
}

static long apply_mpich_limit(bool is_single_host)
{
    long limit = get_mpich_limit();

    if (policy.fabric != FABRIC_UCX && policy.fabric != FABRIC_OFI)
        return 0;
    /* A build with only the UCX module leaves shared memory to UCX. */
    if (policy.mpi.fabrics == 1U << FABRIC_UCX)
        return apply_ucx_limit(is_single_host);
    /* Any larger send completes only when the peer has acknowledged it. */
    if (policy.fabric == FABRIC_OFI)
        set_size("FI_TCP_MAX_INJECT", limit);
    if (!is_single_host)
        return limit;
    if (policy.fabric == FABRIC_UCX) {
        set_size("UCX_RNDV_THRESH", limit + 1);
        return 0;
    }
    set_size("MPIR_CVAR_CH4_OFI_EAGER_THRESHOLD", limit);
    return is_version_before("4.3") ? limit : 0; /* which has no such variable */
}

void apply_native_eager_limit(void)
{
    bool is_single_host = launcher_get_info().is_single_host;

    /* Intel MPI has no limit, through shared memory or TCP. */
    if (policy.mpi.family == FAMILY_OPEN_MPI)
        policy.local_eager_limit = apply_open_mpi_limit(is_single_host);
    if (policy.mpi.family == FAMILY_MPICH)
        policy.local_eager_limit = apply_mpich_limit(is_single_host);
}
