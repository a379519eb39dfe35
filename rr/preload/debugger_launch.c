/*
 * Part of librrmpi-hooks.so. rr makes gdb connect only just before a `-ex continue`, or else after
 * all the user's options. An earlier `-ex when` would fail, so this connects first.
 */
#include <string.h>
#include <unistd.h>

#include "common/interpose.h"

#define CONNECT_COMMAND "target extended-remote "

EXPORT int execvpe(const char *file, char *const argv[], char *const environment[])
{
    size_t count = 0, script_end = 0, connect = 0;

    for (; argv[count]; count++) {
        if (!script_end && count && strcmp(argv[count - 1], "-x") == 0)
            script_end = count + 1; /* rr's own script is the first */
        else if (script_end && !connect && strcmp(argv[count - 1], "-ex") == 0 &&
                 strncmp(argv[count], CONNECT_COMMAND, strlen(CONNECT_COMMAND)) == 0)
            connect = count - 1;
    }
    char *reordered[count + 1];

    memcpy(reordered, argv, sizeof reordered);
    if (connect > script_end) {
        memcpy(reordered + script_end, argv + connect, 2 * sizeof *argv);
        memcpy(reordered + script_end + 2, argv + script_end,
               (connect - script_end) * sizeof *argv);
    }
    return NEXT(execvpe)(file, reordered, environment);
}
