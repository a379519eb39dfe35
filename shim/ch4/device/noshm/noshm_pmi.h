/* The process manager interface. mpidu_noshm.c implements it with MPICH's MPIR_pmi_* functions, and
 * the unit tests with a mock. Each function returns 0 on success. */
#ifndef NOSHM_PMI_H_INCLUDED
#define NOSHM_PMI_H_INCLUDED

/* A key is put once, and can be read after the next barrier. */
int noshm_pmi_put(const char *key, const char *value);
int noshm_pmi_get(int rank, const char *key, char *value, int capacity);

/* PMI-1 has no barrier within a node, so every rank of the job must make the calls below. */
int noshm_pmi_barrier(void);

/* Broadcasts `data` from local rank 0 to the other ranks of each node. */
int noshm_pmi_bcast_local(void *data, int length);

/* Stores world rank r's address at table + r * stride, for every r. */
int noshm_pmi_allgather(const void *address, int length, void *table, int stride);

/* As above, but local rank l fetches only slice l, of ceil(size / local size) addresses. */
int noshm_pmi_allgather_slice(const void *address, int length, void *table, int stride);

#endif
