/*
 * The group functions that the shim calls through NEXT. They are not in pmpi.h, since wrappers.c
 * defines them with other parameter types.
 */
#pragma once

#include "shim/pmpi/pmpi.h"

int PMPI_Comm_group(mpi_word comm, mpi_word *group);
int PMPI_Comm_remote_group(mpi_word comm, mpi_word *group);
int PMPI_Win_get_group(mpi_word window, mpi_word *group);
int PMPI_Group_from_session_pset(mpi_word session, const char *name, mpi_word *group);
int PMPI_Group_free(mpi_word *group);
