/* Reads the files that common/payload_format.h describes, and writes trampoline pages. */
#include "recording/payloads.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "support/digest.h"
#include "support/files.h"

void read_index_open(struct read_index *index, const char *trace)
{
    *index = (struct read_index){.paths = list_directory(trace, LOG_PREFIX "*" READ_INDEX_SUFFIX),
                                 .slots = g_new0(struct stream_cursor, READ_SLOT_COUNT)};
    read_index_advance(index);
}

/* Returns false at the end of the current file. A size of 0 is not a read. */
static bool read_entry(struct read_index *index)
{
    struct read_entry entry;

    if (!index->file || fread(&entry, sizeof entry, 1, index->file) != 1)
        return false;
    struct stream_cursor *slot = &index->slots[entry.size_and_slot % READ_SLOT_COUNT];
    uint32_t size = entry.size_and_slot >> READ_SLOT_BITS;

    if (!size)
        return entry.digest && fread(slot, sizeof *slot, 1, index->file) == 1;
    if (size > MAX_CHUNK_SIZE)
        return false;
    index->entry = (struct chunk){slot->id, slot->position, size, entry.digest};
    slot->position += size;
    return true;
}

void read_index_advance(struct read_index *index)
{
    index->offset += index->entry.size;
    index->entry = (struct chunk){0};
    while (!index->entry.size) {
        if (read_entry(index))
            continue;
        g_clear_pointer(&index->file, fclose);
        if (index->next_path == index->paths->len)
            return;
        index->file = fopen(index->paths->pdata[index->next_path++], "re");
    }
}

void read_index_close(struct read_index *index)
{
    g_clear_pointer(&index->file, fclose);
    g_clear_pointer(&index->slots, g_free);
    g_clear_pointer(&index->paths, g_ptr_array_unref);
}

bool chunk_matches_digest(const struct chunk *entry, const void *bytes)
{
    return !entry->digest || entry->digest == compute_chunk_digest(bytes, entry->size);
}

bool trace_has_trampolines(const char *trace)
{
    g_autofree char *path = g_build_filename(trace, TRAMPOLINE_FILE, NULL);

    return access(path, F_OK) == 0;
}

uint64_t trace_count_omitted_bytes(const char *trace)
{
    AUTO_READ_INDEX index;

    for (read_index_open(&index, trace); index.entry.size;)
        read_index_advance(&index);
    return index.offset;
}

/* A page that is missing or short reads as zeros. */
static struct trampoline_page read_trampoline_page(const char *path)
{
    struct trampoline_page page;
    g_autoptr(FILE) file = fopen(path, "re");

    return file && fread(&page, sizeof page, 1, file) == 1 ? page : (struct trampoline_page){0};
}

bool write_trampoline_page(const char *path, const struct rank *rank,
                           struct trampoline_settings settings, GError **error)
{
    g_autofree char *recorded_path = g_build_filename(rank->trace, TRAMPOLINE_FILE, NULL);
    union {
        char bytes[TRAMPOLINE_PAGE_SIZE];
        struct trampoline_page page;
    } contents = {0};
    struct trampoline_page *page = &contents.page;

    *page = read_trampoline_page(recorded_path);
    page->receive_target = page->replay_receive_target;
    if (settings.sends)
        page->send_target = page->replay_send_target;
    page->reconnects = settings.broker && !settings.sends;
    page->restored_size = settings.restored_size;
    if (settings.broker) {
        page->broker.sun_family = AF_UNIX;
        g_strlcpy(page->broker.sun_path, settings.broker, sizeof page->broker.sun_path);
    }
    /* The rank's number also keeps archives from storing the files of two ranks as one. */
    snprintf(page->message, sizeof page->message,
             "rrmpi: the replay of rank %d ends here: %.900s.\n", rank->number,
             settings.message ? settings.message
                              : "it needs payloads that are not stored. Run 'rrmpi restore'");
    page->message_length = strlen(page->message);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    bool is_written = fd >= 0 && pwrite(fd, &contents, sizeof contents, 0) == sizeof contents;

    return (fd >= 0 && close(fd) == 0 && is_written) ||
           set_error(error, "cannot write %s: %m", path);
}

static void add_missing_read(GArray *ranges, GHashTable *indices, const struct chunk *entry)
{
    guint index = GPOINTER_TO_UINT(g_hash_table_lookup(indices, &entry->stream));

    if (!index) {
        g_array_append_vals(ranges, &(struct stream_range){entry->stream, entry->position, 0}, 1);
        index = ranges->len;
        g_hash_table_insert(indices, g_memdup2(&entry->stream, sizeof entry->stream),
                            GUINT_TO_POINTER(index));
    }
    g_array_index(ranges, struct stream_range, index - 1).end = entry->position + entry->size;
}

void payloads_set_restored_size(struct payloads *payloads, const struct rank *rank, uint64_t size)
{
    g_autoptr(GHashTable) indices =
        g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    AUTO_READ_INDEX index;

    g_array_set_size(payloads->missing, 0);
    for (read_index_open(&index, rank->trace); index.entry.size; read_index_advance(&index))
        if (index.offset >= size)
            add_missing_read(payloads->missing, indices, &index.entry);
    payloads->restored_size = size;
    payloads->omitted_size = index.offset;
}

/* Sets the sizes and the missing ranges. Returns whether the file's page is up to date. */
static bool check_restored_file(struct payloads *payloads, const struct rank *rank)
{
    struct trampoline_page page = read_trampoline_page(payloads->restored_path);
    g_autoptr(FILE) file = fopen(payloads->restored_path, "re");
    g_autofree char *bytes = g_malloc(MAX_CHUNK_SIZE);
    bool is_open = file && fseek(file, TRAMPOLINE_PAGE_SIZE, SEEK_SET) == 0;
    AUTO_READ_INDEX index;

    read_index_open(&index, rank->trace);
    while (is_open && index.entry.size && index.offset + index.entry.size <= page.restored_size &&
           fread(bytes, index.entry.size, 1, file) == 1 &&
           chunk_matches_digest(&index.entry, bytes))
        read_index_advance(&index);
    payloads_set_restored_size(payloads, rank, index.offset);
    return page.message_length && page.restored_size == payloads->restored_size;
}

/* The name depends on the recording's path, and on its start time in case the path is reused. */
static char *get_cache_directory(const struct rank *rank)
{
    g_autofree char *key = g_strdup_printf("%s %f", rank->trace, rank->metadata.started);
    g_autofree char *digest = compute_digest(key, strlen(key));
    g_autofree char *name = g_strdup_printf("restored/%s-rank-%d", digest, rank->number);

    return get_cache_path(name);
}

char *find_cached_trace(const struct rank *rank)
{
    g_autofree char *directory = get_cache_directory(rank);
    g_autofree char *own_path = g_build_filename(rank->trace, RESTORED_FILE, NULL);

    return access(own_path, W_OK) != 0 && access(directory, F_OK) == 0 ? g_steal_pointer(&directory)
                                                                       : NULL;
}

bool payloads_open(struct payloads *payloads, const struct rank *rank, GError **error)
{
    *payloads =
        (struct payloads){.missing = g_array_new(false, false, sizeof(struct stream_range))};
    if (!trace_has_trampolines(rank->trace))
        return true;
    payloads->restored_path = g_build_filename(rank->trace, RESTORED_FILE, NULL);
    bool is_current = check_restored_file(payloads, rank);
    bool is_writable = access(payloads->restored_path, W_OK) == 0 ||
                       (errno == ENOENT && access(rank->trace, W_OK) == 0);

    if (!is_writable && (!is_current || payloads_count_missing_bytes(payloads))) {
        g_autofree char *directory = get_cache_directory(rank);

        if (!make_private_directory(directory))
            return set_error(error, "%s is read-only, and %s cannot be made: %m", rank->trace,
                             directory);
        g_free(payloads->restored_path);
        payloads->restored_path = g_build_filename(directory, RESTORED_FILE, NULL);
        payloads->is_cached = true;
        is_current = check_restored_file(payloads, rank);
    }
    return is_current ||
           write_trampoline_page(
               payloads->restored_path, rank,
               (struct trampoline_settings){.restored_size = payloads->restored_size}, error);
}

void payloads_clear(struct payloads *payloads)
{
    g_clear_pointer(&payloads->restored_path, g_free);
    g_clear_pointer(&payloads->missing, g_array_unref);
}

size_t parse_records(const char *records, size_t size, record_visitor *visit, void *context)
{
    struct chunk header;
    size_t offset = 0;

    while (size - offset >= sizeof header) {
        memcpy(&header, records + offset, sizeof header);
        size_t record_size = sizeof header + (header.stream.serial ? header.size : 0);

        if (record_size > size - offset)
            break;
        visit(&header, records + offset + sizeof header, context);
        offset += record_size;
    }
    return offset;
}

void read_send_log(const char *trace, record_visitor *visit, void *context)
{
    g_autofree char *path = g_build_filename(trace, SEND_LOG_FILE, NULL);
    g_autofree struct send_log *log = g_aligned_alloc(1, sizeof *log, _Alignof(struct send_log));
    g_autoptr(FILE) file = fopen(path, "re");
    struct chunk header;

    if (!file || fread(log, sizeof *log, 1, file) != 1)
        return;
    size_t size = MIN(log->used_size, sizeof log->records);
    size_t offset = parse_records(log->records, size, visit, context);

    /* The rank was killed while it shortened its last record. */
    if (size - offset > sizeof header) {
        memcpy(&header, log->records + offset, sizeof header);
        header.size = size - offset - sizeof header;
        visit(&header, log->records + offset + sizeof header, context);
    }
}

void veto_send_log(const char *trace)
{
    g_autofree char *path = g_build_filename(trace, SEND_LOG_FILE, NULL);
    g_autoptr(FILE) file = fopen(path, "r+e");

    if (file && fseek(file, offsetof(struct send_log, is_vetoed), SEEK_SET) == 0)
        fputc(true, file);
}
