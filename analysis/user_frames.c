/*
 * A frame is the user's unless its module or its source file has the path of an installed library.
 * Most libraries have no line table, so a frame with a line is preferred to one without.
 */
#include "analysis/user_frames.h"

#include "common/journal_format.h"

/* clang-format off */
static const char *const library_modules[] = {
    "/usr/lib*", "/lib*/*", "/usr/bin/*", "*/site-packages/*", "*/dist-packages/*", "*/bin/python*",
    "*/libpython*", "*/libc.so*", "*/libm.so*", "*/libstdc++.so*", "*/libgcc_s.so*", "*/libgomp.so*",
    "*/libgfortran.so*", "*/lib?san.so*", "*/libubsan.so*", "*/libmpi*.so*", "*/libuc?.so*",
    "*/libfabric.so*", "*/libopen-pal.so*", "*/libpetsc*", "*/libslepc*", "*/libhdf5*", "*/libnetcdf*",
    "*/libpnetcdf*", "*/libadios2*", "*/libHYPRE*", "*/libscalapack*", "*/libfftw3*", "*/libmkl_*",
    "*/lib?mumps*", "*/libmumps*", "*/libsuperlu*", "*/libparmetis*", "*/libptscotch*", "*/libp4est*",
    "*/libsundials*", "*/libtrilinos*", "*/libtpetra*", "*/libteuchos*", "*/libboost_*",
    "*/libdeal_II*", "*/libcaf_mpi*", "*/libopenblas*", "*/liblapack*", NULL,
};

/* Headers, Python's packages, and libraries that were linked statically with their line tables. */
static const char *const library_sources[] = {
    "/usr/include/*", "/usr/lib/*", "*/include/c++/*", "*/include/boost/*", "*/include/petsc*",
    "*/site-packages/*", "*/dist-packages/*", "*/lib/python3*", "*/lib64/python3*", "<frozen *",
    "*/libsanitizer/*", "*/compiler-rt/*", "*/src/H5*.c", "*petsc*/src/*/interface/*",
    "*petsc*/src/*/impls/*", "*petsc*/src/*/utils/*", "*petsc*/src/sys/*/*.c", NULL,
};
/* clang-format on */

static bool matches_any(const char *path, const char *const *patterns)
{
    while (path && *patterns && !g_pattern_match_simple(*patterns, path))
        patterns++;
    return path && *patterns;
}

bool is_python_runtime(const struct frame *frame)
{
    static const char *const modules[] = {"*/bin/python*", "*/libpython*", "*/mpi4py/MPI*.so",
                                          NULL};

    return matches_any(frame->module, modules);
}

void classify_frame(struct frame *frame, uint64_t offset)
{
    const char *module = basename(frame->module);

    frame->is_user = (frame->file || strcmp(module, "?") != 0) &&
                     !matches_any(frame->module, library_modules) &&
                     !matches_any(frame->file, library_sources);
    if (frame->file && frame->line <= 0)
        frame->location = g_strdup_printf("%s:?", basename(frame->file));
    else if (frame->file)
        frame->location = g_strdup_printf("%s:%d", basename(frame->file), frame->line);
    else if (frame->function)
        frame->location = g_strdup_printf("%s (%s)", frame->function, module);
    else if (strcmp(module, "?") == 0)
        frame->location = offset ? g_strdup_printf("%#lx", offset) : "?";
    else
        frame->location = g_strdup_printf("%s+%#lx", module, offset);
}

struct frame make_source_frame(const char *function, const char *file, const char *line,
                               bool is_python)
{
    struct frame frame = {g_intern_string(function), g_intern_string(file),
                          (int)strtol(line, NULL, 10), .module = is_python ? "python" : "?",
                          .is_python = is_python};

    classify_frame(&frame, 0);
    return frame;
}

uint64_t hash_user_frames(struct stack stack, size_t max_count)
{
    struct user_location location = find_user_location(stack);
    uint64_t hash = journal_hash_text(1, location.library_call);

    for (const struct frame *frame = location.frame;
         frame < stack.frames + stack.count && max_count; frame++) {
        if (frame->is_user || frame == location.frame) {
            hash = journal_hash_text(journal_hash_text(hash, frame->file), frame->location);
            max_count--;
        }
    }
    return hash;
}

struct user_location find_user_location(struct stack stack)
{
    const struct frame *end = stack.frames + stack.count, *found = NULL;

    for (const struct frame *frame = stack.frames; frame < end && !(found && found->file); frame++)
        if (frame->is_user && (!found || frame->file))
            found = frame;
    /* Python's own frames say more than those of an extension module. */
    for (const struct frame *frame = stack.frames; frame < end && !found; frame++)
        if (frame->is_python)
            return (struct user_location){frame, NULL};
    if (!found || found == stack.frames)
        return (struct user_location){stack.frames, NULL};
    /* The native callee of a Python frame is the glue code of an extension module. */
    bool is_adjacent = !found->follows_gap && found->is_python == found[-1].is_python;
    const char *callee = is_adjacent ? found[-1].function : NULL;

    /* Python calls the code of an imported module "<module>". */
    return (struct user_location){found, callee && *callee != '<' ? callee : NULL};
}

struct user_location analysis_get_user_location(struct analysis *analysis, struct call_id id)
{
    return find_user_location(
        analysis_get_stack(analysis, id.rank, analysis_get_call(analysis, id).site));
}

char *describe_user_location(struct stack stack)
{
    struct user_location location = find_user_location(stack);
    const struct frame *frame = location.frame;

    if (location.library_call)
        return g_strdup_printf("in %s, called at %s", location.library_call, frame->location);
    if (frame->file && frame->function)
        return g_strdup_printf("in %s at %s", frame->function, frame->location);
    return g_strdup_printf("%s %s", frame->function ? "in" : "at", frame->location);
}
