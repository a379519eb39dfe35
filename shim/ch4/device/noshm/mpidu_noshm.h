/* The functions that the hooks in MPICH call. Without --enable-rrmpi every hook is dead code. */
#ifndef MPIDU_NOSHM_H_INCLUDED
#define MPIDU_NOSHM_H_INCLUDED

#ifdef ENABLE_RRMPI
#define MPIDU_NOSHM_BUILT 1
#define MPIDU_NOSHM MPIR_CVAR_RRMPI_NO_SHM
#else
#define MPIDU_NOSHM_BUILT 0
#define MPIDU_NOSHM 0
#endif

/* Reads the settings. Call it after the CVARs are read and before PMI or a netmod starts. */
int MPIDU_Noshm_configure(void);
void MPIDU_Noshm_finish_init(void);

/* Replacements for the MPIDU_Init_shm functions. MPIDU_Noshm_alloc returns private memory. */
int MPIDU_Noshm_init(void);
int MPIDU_Noshm_finalize(void);
int MPIDU_Noshm_barrier(void);
int MPIDU_Noshm_put(void *orig, size_t len);
int MPIDU_Noshm_get(int local_rank, size_t len, void *target);
int MPIDU_Noshm_query(int local_rank, void **target_addr);
int MPIDU_Noshm_alloc(size_t len, void **ptr);
int MPIDU_Noshm_free(void *ptr);

/* Stores every world rank's network address (MPICH's "business card") in the private `table`. */
int MPIDU_Noshm_bc_allgather(const void *bc, int bc_len, void *table, int stride);

/* MPICH 5: gathers each rank's record, an int rank and then its address, before the ranks of
 * `comm` can send each other messages. */
int MPIDU_Noshm_addr_allgather(const void *record, int record_len, void *records, MPIR_Comm *comm);

/* Returns the MPI error code for a `feature` that requires shared memory. */
int MPIDU_Noshm_reject_feature(const char *feature);

#endif
