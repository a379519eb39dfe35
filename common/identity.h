/* Identifies the MPI library from its version string and symbols, before MPI_Init. */
#pragma once

#include <stdbool.h>

#include "common/settings.h"

enum mpi_family { FAMILY_UNKNOWN, FAMILY_MPICH, FAMILY_INTEL, FAMILY_OPEN_MPI };

/* How handles, constants and MPI_Status are represented. */
enum mpi_abi { ABI_UNKNOWN, ABI_MPICH, ABI_OPEN_MPI, ABI_STANDARD };

struct mpi_identity {
    enum mpi_family family;
    enum mpi_abi abi;
    int major;
    unsigned fabrics; /* bit mask of the supported enum fabric values */
    enum fabric default_fabric;
    bool device_option; /* an MPICH built with rrmpi's device option */
    bool needs_rdma;    /* it cannot use TCP, so its ranks cannot be replayed */
    char name[80];
};

/* Identifies the library whose symbols `lookup` resolves. */
struct mpi_identity identify_mpi(void *(*lookup)(const char *name));

/* Parses `version`, the string that MPI_Get_library_version returns. */
struct mpi_identity parse_mpi_version(const char *version);
