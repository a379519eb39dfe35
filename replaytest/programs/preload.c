/* A user's preloaded library, which prints a line when loaded into the program "hello". */

#include <errno.h>
#include <stdio.h>
#include <string.h>

__attribute__((constructor)) static void print_load_message(void)
{
    if (strcmp(program_invocation_short_name, "hello") == 0)
        puts("the user's preload is in hello");
}
