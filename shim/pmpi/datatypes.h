/* Writes datatypes and their type maps to the journal. Needs the writer's lock. */
#pragma once

#include "shim/pmpi/handles.h"

/* Defines `type`, which is not in the handle table. */
uint32_t add_datatype(mpi_word type);

/* Returns the id of `type`, defining it in the journal on first use, or 0 if it is invalid. */
static inline uint32_t get_datatype_id(mpi_word type)
{
    uint32_t id = handle_find(CLASS_TYPE, type).id;

    return id ? id : add_datatype(type);
}
