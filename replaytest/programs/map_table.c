/* Maps the file "table", and waits for the file "release". It computes once the table changes. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int main(void)
{
    const volatile char *table = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, open("table", O_RDONLY), 0);
    char initial = *table;

    puts("mapped");
    fflush(stdout);
    while (access("release", F_OK) != 0) {
        for (int i = 0; *table != initial && i < 10000000; i++)
            continue;
        usleep(50000);
    }
    return 0;
}
