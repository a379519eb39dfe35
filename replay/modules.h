/* The programs and libraries that a replay has loaded: their symbols, and stacks through them. */
#pragma once

#include <elfutils/libdwfl.h>

#include "analysis/analysis.h"
#include "recording/snapshots.h"
#include "replay/process.h"

/* Each module has its recorded path, and the contents of the copy in `files`: see list_code_files.
 */
Dwfl *report_modules(struct replay_process *process, GHashTable *files);

/* For many stacks of one process: its modules at this moment, to be freed with dwfl_end. */
Dwfl *replay_open_modules(struct replay_process *process);
/* Its frames lack the identity of their files, so they cannot be resolved to source lines. */
GArray *replay_unwind_modules(struct replay_process *process, Dwfl *modules, uint64_t pc);

/* The stopped thread's array of struct snapshot_frame. `pc` replaces its own, unless it is 0. */
GArray *replay_unwind_frames(struct replay_process *process, uint64_t pc);
#define get_snapshot_frame(frames, index) (&g_array_index(frames, struct snapshot_frame, index))
/* An address in the function of frame `index`: the program counter, or the return address less 1.
 */
uint64_t read_frame_address(struct replay_process *process, const GArray *frames, guint index);
/* replay_unwind_frames, resolved to source lines. The frames live until the process exits. */
struct stack replay_unwind_stack(struct analysis *analysis, struct replay_process *process,
                                 uint64_t pc);

/* The address of function `name` in each of `names`, which ends with NULL; 0 if none has it. */
uint64_t *replay_find_functions(struct replay_process *process, const char *module_pattern,
                                const char *const *names);
/* The interned name of the symbol whose address the dynamic linker stores at `slot`, or NULL. */
const char *replay_find_import_name(struct replay_process *process, uint64_t slot);
/* If `address` is in the rarely run part that GCC split from a function, the rest; otherwise 0. */
uint64_t replay_find_hot_part(struct replay_process *process, uint64_t address);
