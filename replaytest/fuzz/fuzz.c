/* libFuzzer's entry point. */
#include "replaytest/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

const char *fuzz_file(const char *name, const void *data, size_t size)
{
    unlink(name); /* ext4 writes a truncated file out at once */
    FILE *file = fopen(name, "w");

    if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0)
        abort();
    return name;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int first_free_fd = dup(STDERR_FILENO);

    fuzz(data, size);
    /* The commands leave files open until they exit. */
    closefrom(first_free_fd);
    return 0;
}
