/*
 * Without this list, gdb reads the loader's whole list a few bytes at a time after each dlopen.
 */
#pragma once

#include "replay/process.h"

/*
 * Returns a new string: the document of qXfer:libraries-svr4, or NULL if gdb must read the list.
 * gdb looks up a library's basename if the loader's path is missing. With `uses_mapped_paths`, each
 * name is its mapping's path instead, which is absolute and has no symbolic link.
 */
char *format_library_list(struct replay_process *process, bool uses_mapped_paths);
