/* Identifies the MPI library, for the shim and for `rrmpi doctor`. */
#include "common/identity.h"

#include <dlfcn.h>
#include <glob.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The ABIs differ on MPI_MAX_LIBRARY_VERSION_STRING; this is the largest. */
enum { VERSION_SIZE = 8192 };

static const struct {
    const char *prefix, *name;
    enum mpi_family family;
    enum mpi_abi abi;
    enum fabric fabric;
} libraries[] = {
    {"MPICH Version", "MPICH", FAMILY_MPICH, ABI_MPICH, FABRIC_AUTO},
    {"MVAPICH Version", "MVAPICH", FAMILY_MPICH, ABI_MPICH, FABRIC_AUTO},
    {"MVAPICH2 Version", "MVAPICH2", FAMILY_MPICH, ABI_MPICH, FABRIC_AUTO},
    {"MPI VERSION    : CRAY MPICH", "Cray MPICH", FAMILY_MPICH, ABI_MPICH, FABRIC_AUTO},
    {"Intel(R) MPI Library", "Intel MPI", FAMILY_INTEL, ABI_MPICH, FABRIC_OFI},
    {"Open MPI", "Open MPI", FAMILY_OPEN_MPI, ABI_OPEN_MPI, FABRIC_TCP},
};

static void add_fabric(struct mpi_identity *mpi, enum fabric fabric)
{
    if (!mpi->fabrics)
        mpi->default_fabric = fabric;
    mpi->fabrics |= 1U << fabric;
}

/* MPICH lists its network modules with the default first: "Device: ch4:ucx ofi". */
static void add_mpich_fabrics(struct mpi_identity *mpi, const char *version)
{
    const char *device = strstr(version, "Device");

    /* MVAPICH2's default channels, which have no TCP. */
    mpi->needs_rdma = strstr(version, "ch3:mrail") || strstr(version, "ch3:psm");

    for (; device && *device && *device != '\n'; device++) {
        if (strncmp(device, "ch3", 3) == 0)
            add_fabric(mpi, FABRIC_TCP);
        if (strncmp(device, "ucx", 3) == 0)
            add_fabric(mpi, FABRIC_UCX);
        if (strncmp(device, "ofi", 3) == 0)
            add_fabric(mpi, FABRIC_OFI);
    }
}

struct mpi_identity parse_mpi_version(const char *version)
{
    struct mpi_identity mpi = {0};

    if (!*version)
        version = "an unknown MPI";
    snprintf(mpi.name, sizeof mpi.name, "%.*s", (int)strcspn(version, "\n"), version);
    for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++) {
        if (strncmp(version, libraries[i].prefix, strlen(libraries[i].prefix)) != 0)
            continue;
        const char *number = version + strlen(libraries[i].prefix);

        number += strcspn(number, "0123456789");

        mpi.family = libraries[i].family;
        mpi.abi = libraries[i].abi;
        mpi.major = (int)strtol(number, NULL, 10);
        snprintf(mpi.name, sizeof mpi.name, "%s %.*s", libraries[i].name,
                 (int)strcspn(number, ", \t\n"), number);
        if (libraries[i].fabric == FABRIC_AUTO)
            add_mpich_fabrics(&mpi, version);
        else
            add_fabric(&mpi, libraries[i].fabric);
    }
    return mpi;
}

/* An Open MPI component is linked into libmpi, or is a plugin in a directory next to it. */
static bool has_component(void *(*lookup)(const char *), const char *libmpi, const char *component)
{
    char text[PATH_MAX + 100], real_path[PATH_MAX];
    glob_t files;

    snprintf(text, sizeof text, "mca_%s_component", component);
    if (lookup(text))
        return true;
    if (!realpath(libmpi, real_path))
        return false;
    snprintf(text, sizeof text, "%s/openmpi{,/lib/openmpi*}/mca_%s.so", dirname(real_path),
             component);
    bool found = glob(text, GLOB_BRACE, NULL, &files) == 0;
    globfree(&files);
    return found;
}

struct mpi_identity identify_mpi(void *(*lookup)(const char *name))
{
    int (*get_version)(char *, int *) = lookup("PMPI_Get_library_version");
    char version[VERSION_SIZE] = "";
    Dl_info library = {.dli_fname = ""};
    int length;

    if (get_version) {
        get_version(version, &length);
        dladdr((void *)get_version, &library);
    }
    struct mpi_identity mpi = parse_mpi_version(version);

    /* Each of these two ABIs has a symbol that its mpi.h refers to. */
    if (mpi.abi == ABI_UNKNOWN && lookup("ompi_mpi_comm_world"))
        mpi.abi = ABI_OPEN_MPI;
    if (mpi.abi == ABI_UNKNOWN && lookup("MPIR_Dup_fn"))
        mpi.abi = ABI_MPICH;
    /* The MPI standard specifies this file name for the standard ABI. */
    if (strstr(library.dli_fname, "libmpi_abi."))
        mpi.abi = ABI_STANDARD;
    mpi.device_option = mpi.family == FAMILY_MPICH && lookup("MPIR_rrmpi_device_option");
    if (mpi.family == FAMILY_OPEN_MPI) {
        if (has_component(lookup, library.dli_fname, "pml_ucx"))
            add_fabric(&mpi, FABRIC_UCX);
        if (has_component(lookup, library.dli_fname, "mtl_ofi"))
            add_fabric(&mpi, FABRIC_OFI);
    }
    return mpi;
}
