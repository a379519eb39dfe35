/* Makes system calls that rr executes in replay too. */
#include <mpi.h>
#include <stddef.h>
#include <sys/mman.h>

enum { PAGE_BYTES = 4096 };

static char *pages;
static volatile int step;

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    pages = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pages[0] = 7;
    step = 1;
    mprotect(pages, PAGE_BYTES, PROT_READ);
    munmap(pages, PAGE_BYTES);
    step = 2;
    return MPI_Finalize(); /* after the calls */
}
