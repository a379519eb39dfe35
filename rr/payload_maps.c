/* Rewrites the mappings that shim/log/trampoline.c makes. */
#include "rr/payload_maps.h"

#include <fcntl.h>
#include <unistd.h>

#include "support/files.h"

struct redirection {
    const char *page_name, *restored_name;
    uint64_t file_size; /* 0 if the mappings already have their sizes and offsets */
};

bool map_is_for_trampolines(const struct map *map)
{
    const char *name = basename(map->original);

    return g_str_equal(name, TRAMPOLINE_FILE) || g_str_has_prefix(name, SEGMENT_PREFIX);
}

static bool redirect_mapping(const struct map *map, void *context, GError **error)
{
    const struct redirection *redirection = context;
    uint64_t segment;

    if (!map_is_for_trampolines(map))
        return true;
    bool is_segment = g_str_has_prefix(basename(map->original), SEGMENT_PREFIX);

    if (redirection->file_size)
        capnp_set(map->fields, MAP_FILE_SIZE, redirection->file_size);
    if (redirection->file_size && is_segment) {
        segment = strtoull(basename(map->original) + strlen(SEGMENT_PREFIX), NULL, 10);
        capnp_set(map->fields, MAP_OFFSET, TRAMPOLINE_PAGE_SIZE + segment * SEGMENT_SIZE);
    }
    return map_set_backing_file(
        map, is_segment ? redirection->restored_name : redirection->page_name, error);
}

bool finalize_payload_maps(const struct rank *rank, GError **error)
{
    if (!trace_has_trampolines(rank->trace))
        return true;
    g_autofree char *restored_path = g_build_filename(rank->trace, RESTORED_FILE, NULL);
    g_autofree char *mmaps_path = g_build_filename(rank->trace, RR_MMAPS_FILE, NULL);
    struct redirection redirection = {RESTORED_FILE, RESTORED_FILE,
                                      TRAMPOLINE_PAGE_SIZE +
                                          trace_count_omitted_bytes(rank->trace)};

    return write_trampoline_page(restored_path, rank, (struct trampoline_settings){0}, error) &&
           maps_rewrite(rank->trace, mmaps_path, redirect_mapping, &redirection, error);
}

bool create_trace_view(const char *trace, const char *directory, const char *page_path,
                       const char *restored_path, GError **error)
{
    g_autoptr(GPtrArray) paths = list_directory(trace, "*");
    g_autofree char *mmaps_path = g_build_filename(directory, RR_MMAPS_FILE, NULL);
    g_autofree char *temporary = g_strconcat(mmaps_path, ".XXXXXX", NULL);

    for (guint i = 0; i < paths->len; i++) {
        const char *name = basename(paths->pdata[i]);
        g_autofree char *link = g_build_filename(directory, name, NULL);

        if (!g_str_equal(name, RR_MMAPS_FILE) && symlink(paths->pdata[i], link) && errno != EEXIST)
            return set_error(error, "cannot make %s: %m", link);
    }
    /* Another process may be replaying a view in the cache. */
    close(mkostemp(temporary, O_CLOEXEC));
    return maps_rewrite(trace, temporary, redirect_mapping,
                        &(struct redirection){page_path, restored_path, 0}, error) &&
           (rename(temporary, mmaps_path) == 0 ||
            set_error(error, "cannot write %s: %m", mmaps_path));
}
