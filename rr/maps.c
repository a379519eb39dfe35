/* Reads and rewrites a trace's list of mappings. */
#include "rr/maps.h"

bool maps_rewrite(const char *trace, const char *output_path, map_visitor *visit, void *context,
                  GError **error)
{
    g_autofree char *path = g_strdup_printf("%s/" RR_MMAPS_FILE, trace);
    g_autoptr(GByteArray) message = g_byte_array_new(), packed = g_byte_array_new();
    AUTO_STREAM stream = {0};

    if (!stream_open(&stream, path, error))
        return false;
    for (int number = 0; capnp_read(&stream, message); number++) {
        struct capnp_object fields = capnp_get_root(message);
        g_autofree char *original = capnp_get_text(fields, MAP_ORIGINAL_NAME);
        g_autofree char *backing = capnp_get_text(fields, MAP_BACKING_NAME);
        g_autofree char *path_in_trace = g_strdup_printf("%s/%s", trace, backing);
        struct map map = {.fields = fields, .number = number, .original = original};

        if (capnp_get(fields, MAP_SOURCE) == SOURCE_FILE) {
            map.backing = backing;
            map.path = *backing == '/' ? backing : path_in_trace;
        }
        if (!visit(&map, context, error))
            return false;
        if (output_path)
            capnp_write(message, packed);
    }
    if (stream.is_damaged)
        return set_error(error, "%s is damaged", path);
    return !output_path || stream_replace_tail(output_path, (struct stream_position){0}, packed) ||
           set_error(error, "cannot rewrite %s: %m", output_path);
}

bool maps_read(const char *trace, map_visitor *visit, void *context, GError **error)
{
    return maps_rewrite(trace, NULL, visit, context, error);
}

bool map_refers_to_original(const struct map *map)
{
    /* rr's own copies are named mmap_copy_* and mmap_clone_*. */
    return map->backing && capnp_get(map->fields, MAP_MODE_AND_UID) &&
           !g_str_has_prefix(map->backing, "mmap_c");
}

bool map_matches_file(const struct map *map, const struct stat *file)
{
    return file->st_size == (off_t)capnp_get(map->fields, MAP_FILE_SIZE) &&
           file->st_mtime == (time_t)capnp_get(map->fields, MAP_MTIME);
}

bool map_set_backing_file(const struct map *map, const char *name, GError **error)
{
    /* rr would report every file of a copied trace as changed. Digests replace its check. */
    capnp_set(map->fields, MAP_MODE_AND_UID, 0);
    capnp_set(map->fields, MAP_GID, 0);
    capnp_set(map->fields, MAP_MTIME, 0);
    capnp_set(map->fields, MAP_SOURCE, SOURCE_FILE);
    return g_strcmp0(name, map->backing) == 0 ||
           capnp_set_text(map->fields, MAP_BACKING_NAME, name) ||
           set_error(error, "cannot change the mapping of %s", map->original);
}
