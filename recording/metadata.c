/* Converts between the metadata structs and their JSON files, by one table of keys for each. */
#include "recording/metadata.h"

#include <sys/wait.h>
#include <unistd.h>

#include "support/digest.h"

#define CHECKSUM_KEY "check"

const char *const rr_mode_names[RR_MODE_COUNT] = {NULL, "pmu", "soft", "counterless"};

enum field_type { INT, INT64, BOOLEAN, MODE, REAL, STRING, NULLABLE_STRING, STRINGS, STRING_MAP };

struct field {
    const char *key; /* NULL ends a table */
    size_t offset;
    enum field_type type;
    int absent_value; /* of an integer or a boolean */
};

#define JOB(key, member, type, absent) key, offsetof(struct job_metadata, member), type, absent
#define RANK(key, member, type, absent) key, offsetof(struct rank_metadata, member), type, absent

static const struct field job_fields[] = {
    {JOB("format", format, INT, 0)},
    {JOB("id", id, STRING, 0)},
    {JOB("size", size, INT, -1)},
    {JOB("ranks", ranks, NULLABLE_STRING, 0)},
    {JOB("command", command, STRINGS, 0)},
    {JOB("created", created, INT64, 0)},
    {JOB("timed_out", timed_out, BOOLEAN, -1)},
    {JOB("hung", hung, BOOLEAN, -1)},
    {0},
};

static const struct field rank_fields[] = {
    {RANK("rank", rank, INT, -1)},
    {RANK("host", host, STRING, 0)},
    {RANK("command", command, STRINGS, 0)},
    {RANK("spawned_as", spawned_as, INT, -1)},
    {RANK("chaos", chaos_seed, INT64, -1)},
    {RANK("mode", mode, MODE, 0)},
    {RANK("started", started, REAL, 0)},
    {RANK("unsafe", unsafe_reports, STRINGS, 0)},
    {RANK("differences", differences, STRINGS, 0)},
    {RANK("pid", pid, INT, 0)},
    {RANK("mpi", mpi, STRING, 0)},
    {RANK("fabric", fabric, STRING, 0)},
    {RANK("payloads", payloads, STRING, 0)},
    {RANK("max_resident_bytes", max_resident_size, INT64, 0)},
    {RANK("failure", failure, STRING, 0)},
    {RANK("stopped_by", stopped_by, INT, 0)},
    {RANK("stopped_at", stopped_at, REAL, 0)},
    {RANK("ended", ended, REAL, 0)},
    {RANK("exit", exit_code, INT, -1)},
    {RANK("signal", signal, INT, 0)},
    {RANK("durable", is_durable, BOOLEAN, 0)},
    {RANK("replay_end", replay_end, REAL, 0)},
    {RANK("digests", digests, STRING_MAP, 0)},
    {0},
};

static char *copy_string(const json_t *value)
{
    return g_strdup(json_is_string(value) ? json_string_value(value) : "?");
}

/* Frees the member's old value. A `value` that is NULL or has the wrong type counts as absent. */
static void decode_field(const struct field *field, void *record, json_t *value)
{
    void *address = (char *)record + field->offset;
    int64_t number = json_is_integer(value) ? json_integer_value(value) : field->absent_value;
    const char *key;
    json_t *item;
    size_t i;

    switch (field->type) {
    case INT:
        *(int *)address = (int)CLAMP(number, INT_MIN, INT_MAX);
        break;
    case INT64:
        *(int64_t *)address = number;
        break;
    case BOOLEAN:
        *(int *)address = json_is_boolean(value) ? json_is_true(value) : field->absent_value;
        break;
    case MODE:
        for (i = RR_MODE_COUNT - 1; i && g_strcmp0(rr_mode_names[i], json_string_value(value));)
            i--;
        *(enum rr_mode *)address = i;
        break;
    case REAL:
        *(double *)address = json_number_value(value);
        break;
    case STRING:
    case NULLABLE_STRING:
        g_free(*(char **)address);
        *(char **)address = g_strdup(json_string_value(value));
        break;
    case STRINGS:
        g_strfreev(*(GStrv *)address);
        *(GStrv *)address = g_new0(char *, json_array_size(value) + 1);
        json_array_foreach (value, i, item)
            (*(GStrv *)address)[i] = copy_string(item);
        break;
    case STRING_MAP:
        g_clear_pointer((GHashTable **)address, g_hash_table_unref);
        *(GHashTable **)address = json_is_object(value) ? new_string_map() : NULL;
        json_object_foreach (value, key, item)
            g_hash_table_insert(*(GHashTable **)address, g_strdup(key), copy_string(item));
    }
}

static void add_map_entry(void *key, void *value, void *object)
{
    json_object_set_new(object, key, json_from_bytes(value));
}

/* Returns NULL if the key is to be absent. */
static json_t *encode_field(const struct field *field, const void *record)
{
    const void *address = (const char *)record + field->offset;
    json_t *value = NULL;

    switch (field->type) {
    case INT:
    case INT64: {
        int64_t number = field->type == INT ? *(int *)address : *(int64_t *)address;

        return number == field->absent_value ? NULL : json_integer(number);
    }
    case BOOLEAN:
        return *(int *)address == field->absent_value ? NULL : json_boolean(*(int *)address);
    case MODE:
        return json_string(rr_mode_names[*(enum rr_mode *)address]);
    case REAL:
        return *(double *)address ? json_real(*(double *)address) : NULL;
    case STRING:
    case NULLABLE_STRING:
        return *(char **)address || field->type != STRING ? json_from_bytes(*(char **)address)
                                                          : NULL;
    case STRINGS:
        value = json_array();
        for (GStrv item = *(GStrv *)address; item && *item; item++)
            json_array_append_new(value, json_from_bytes(*item));
        break;
    case STRING_MAP:
        if (*(GHashTable **)address)
            g_hash_table_foreach(*(GHashTable **)address, add_map_entry, value = json_object());
    }
    return value;
}

static void decode_record(const struct field *fields, void *record, const json_t *object)
{
    for (; fields->key; fields++)
        decode_field(fields, record, json_object_get(object, fields->key));
}

static json_t *encode_record(const struct field *fields, const void *record)
{
    json_t *object = json_object();

    for (; fields->key; fields++)
        json_object_set_new(object, fields->key, encode_field(fields, record));
    return object;
}

static json_t *compute_checksum(const json_t *object)
{
    g_autofree char *text = json_dumps(object, JSON_COMPACT | JSON_SORT_KEYS);
    g_autofree char *digest = text ? compute_digest(text, strlen(text)) : NULL;

    return json_string(digest);
}

bool metadata_verify_checksum(json_t *object)
{
    json_auto_t *stored = json_incref(json_object_get(object, CHECKSUM_KEY));

    json_object_del(object, CHECKSUM_KEY);
    json_auto_t *computed = compute_checksum(object);

    return json_is_object(object) && (!stored || json_equal(stored, computed));
}

/* Not g_file_set_contents, whose fsync would delay the start and the end of every rank. */
bool metadata_save_json(json_t *object, const char *path, GError **error)
{
    g_autofree char *temporary = g_strconcat(path, ".XXXXXX", NULL);

    json_object_del(object, CHECKSUM_KEY);
    json_object_set_new(object, CHECKSUM_KEY, compute_checksum(object));
    g_autofree char *text = json_dumps(object, JSON_INDENT(2));
    int fd = mkstemp(temporary);
    bool is_written = fd >= 0 && dprintf(fd, "%s\n", text) > 0;

    if (fd >= 0 && close(fd) == 0 && is_written && rename(temporary, path) == 0)
        return true;
    set_error(error, "cannot write %s: %m.", path);
    unlink(temporary);
    return false;
}

static bool save_record(const struct field *fields, const void *record, const char *path,
                        GError **error)
{
    json_auto_t *object = encode_record(fields, record);

    return metadata_save_json(object, path, error);
}

void job_metadata_init(struct job_metadata *job)
{
    decode_record(job_fields, memset(job, 0, sizeof *job), NULL);
}

void rank_metadata_init(struct rank_metadata *rank)
{
    decode_record(rank_fields, memset(rank, 0, sizeof *rank), NULL);
}

void job_metadata_clear(struct job_metadata *job)
{
    decode_record(job_fields, job, NULL);
    g_clear_pointer(&job->command, g_strfreev);
}

void rank_metadata_clear(struct rank_metadata *rank)
{
    decode_record(rank_fields, rank, NULL);
    g_clear_pointer(&rank->command, g_strfreev);
    g_clear_pointer(&rank->unsafe_reports, g_strfreev);
    g_clear_pointer(&rank->differences, g_strfreev);
}

bool job_metadata_load(struct job_metadata *job, const char *path, GError **error)
{
    json_error_t syntax;
    json_auto_t *object = json_load_file(path, 0, &syntax);

    decode_record(job_fields, job, object);
    if (!object && access(path, R_OK) != 0)
        return set_error(error, "cannot read %s: %m.", path);
    if (!object)
        return set_error(error, "%s is damaged: %s.", path, syntax.text);
    if (job->format > FORMAT_VERSION)
        return set_error(error, "%s has format %d, and this rrmpi reads up to %d. Upgrade rrmpi.",
                         path, job->format, FORMAT_VERSION);
    return metadata_verify_checksum(object) ||
           set_error(error, "%s is damaged: it does not match its \"" CHECKSUM_KEY "\".", path);
}

bool rank_metadata_load(struct rank_metadata *rank, const char *path, GError **error)
{
    json_auto_t *object = json_load_file(path, 0, NULL);
    bool is_valid = metadata_verify_checksum(object);

    decode_record(rank_fields, rank, is_valid ? object : NULL);
    if (!is_valid && access(path, F_OK) != 0)
        return set_error(
            error, "%s is missing. The rank never started, or its host's files are not here", path);
    return is_valid || set_error(error, "%s is damaged", path);
}

bool job_metadata_save(const struct job_metadata *job, const char *path, GError **error)
{
    return save_record(job_fields, job, path, error);
}

bool rank_metadata_save(const struct rank_metadata *rank, const char *path, GError **error)
{
    return save_record(rank_fields, rank, path, error);
}

json_t *job_metadata_to_json(const struct job_metadata *job)
{
    return encode_record(job_fields, job);
}

json_t *rank_metadata_to_json(const struct rank_metadata *rank)
{
    return encode_record(rank_fields, rank);
}

static void append_string(GStrv *strings, const char *text)
{
    size_t count = g_strv_length(*strings);

    *strings = g_renew(char *, *strings, count + 2);
    (*strings)[count] = g_strdup(text);
    (*strings)[count + 1] = NULL;
}

void rank_metadata_set_status(struct rank_metadata *rank, int status)
{
    if (WIFSIGNALED(status))
        rank->signal = WTERMSIG(status);
    else
        rank->exit_code = WEXITSTATUS(status);
}

void rank_metadata_add_report(struct rank_metadata *rank, const char *report)
{
    append_string(&rank->unsafe_reports, report);
}

bool rank_metadata_add_difference(struct rank_metadata *rank, const char *name)
{
    bool is_new = !g_strv_contains((const char *const *)rank->differences, name);

    if (is_new)
        append_string(&rank->differences, name);
    return is_new;
}
