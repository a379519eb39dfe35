/*
 * A GPU runtime, and the part of a GPU-aware MPI that calls it in MPI_Init. Like CUDA, the runtime
 * opens its device once and keeps the result. With MOCK_MPI_ALWAYS_PROBES, MPI has no off switch.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

int count_gpus(void);
int is_mpi_gpu_aware(void);
int PMPI_Init(int *argc, char ***argv);

int count_gpus(void)
{
    static volatile int flags = O_RDWR; /* with _FORTIFY_SOURCE, this makes open call __open_2 */
    static int count = -1;

    if (count < 0)
        count = (open("/dev/nvidiactl", O_RDWR) >= 0) + (open("/dev/kfd", flags) >= 0);
    return count;
}

static int has_value(const char *name, const char *value)
{
    return getenv(name) && strcmp(getenv(name), value) == 0;
}

int is_mpi_gpu_aware(void)
{
    return !has_value("MPIR_CVAR_ENABLE_GPU", "0") || !has_value("FI_HMEM", "system");
}

int PMPI_Init(int *argc, char ***argv)
{
    if (is_mpi_gpu_aware() || getenv("MOCK_MPI_ALWAYS_PROBES"))
        count_gpus();
    return ((__typeof__(&PMPI_Init))dlsym(RTLD_NEXT, "PMPI_Init"))(argc, argv);
}
