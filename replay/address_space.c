/* Reads /proc/PID/maps, and works on whole mappings through /proc/PID/mem. */
#include "replay/address_space.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/user.h>
#include <unistd.h>

#include "common/journal_format.h"
#include "common/log_format.h"
#include "common/mappings.h"
#include "support/files.h"

enum {
    CHUNK_PAGES = 64,
    CHUNK_SIZE = CHUNK_PAGES * PAGE_SIZE,
    WORDS_PER_REGION = 2,
    MAX_WORDS = 8
};
#define PAGE_PRESENT_OR_SWAPPED (3ULL << 62)

static GArray *parse_regions(FILE *maps)
{
    GArray *regions = g_array_new(false, false, sizeof(struct region));
    char line[PATH_MAX + 256], *cursor;

    /* start-end rwxs offset major:minor inode path */
    while (maps && fgets(line, sizeof line, maps)) {
        struct region region = {.start = strtoull(line, &cursor, 16)};

        region.end = strtoull(cursor + 1, &cursor, 16);
        region.is_readable = cursor[1] == 'r';
        region.is_writable = cursor[2] == 'w';
        region.is_executable = cursor[3] == 'x';
        region.is_shared = cursor[4] == 's';
        region.offset = strtoull(cursor + 5, &cursor, 16);
        region.inode = strtoull(cursor + 1 + strcspn(cursor + 1, " "), &cursor, 10);
        region.is_syscall_buffer = strstr(cursor, "/rr-shared-syscallbuf");
        region.is_emulated_file = strstr(cursor, "rr-emufs-");
        region.is_rank_file = region.is_emulated_file &&
                              (strstr(cursor, "/" JOURNAL_FILE) || strstr(cursor, "/" LOG_PREFIX));
        g_array_append_val(regions, region);
    }
    return regions;
}

GArray *read_regions(int pid)
{
    g_autoptr(FILE) maps = mappings_open(pid);

    return parse_regions(maps);
}

GArray *replay_read_regions(struct replay_process *process)
{
    g_autofree char *text = replay_read_maps(process);
    g_autoptr(FILE) maps = fmemopen(text, strlen(text), "r");

    return parse_regions(maps);
}

bool replay_read_data(struct replay_process *process, uint64_t address, void *bytes, size_t size)
{
    return process->control
               ? pread(replay_get_memory_fd(process), bytes, size, (off_t)address) == (ssize_t)size
               : replay_read_memory(process, address, bytes, size);
}

const struct region *find_region(const GArray *regions, uint64_t address)
{
    for (guint i = 0; i < regions->len; i++)
        if (get_region(regions, i)->start <= address && address < get_region(regions, i)->end)
            return get_region(regions, i);
    return NULL;
}

/* Punches holes into the file `fd` wherever no readable region maps it. */
static void discard_unreadable_ranges(int fd, const struct stat *file, const GArray *regions)
{
    for (uint64_t offset = 0; offset < (uint64_t)file->st_size;) {
        uint64_t hole_end = file->st_size, next_offset = file->st_size;

        for (guint i = 0; i < regions->len; i++) {
            const struct region *region = get_region(regions, i);
            uint64_t end = region->offset + region->end - region->start;

            if (region->is_rank_file && region->inode == file->st_ino && region->is_readable &&
                end > offset && region->offset < hole_end) {
                hole_end = region->offset;
                next_offset = end;
            }
        }
        if (hole_end > offset)
            fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
                      (off_t)(hole_end - offset));
        offset = next_offset;
    }
}

void discard_write_only_data(const struct replay_process *process, const GArray *regions)
{
    g_autofree char *directory = g_strdup_printf("/proc/%d/fd", process->rr_pid);
    g_autoptr(GPtrArray) paths = list_directory(directory, "*");
    struct stat file;

    for (guint i = 0; i < paths->len; i++) {
        g_autofree char *name = g_file_read_link(paths->pdata[i], NULL);
        bool is_mapped = false;

        if (!name || !strstr(name, "rr-emufs-") || stat(paths->pdata[i], &file) != 0)
            continue;
        for (guint j = 0; j < regions->len; j++)
            is_mapped |= get_region(regions, j)->is_rank_file &&
                         get_region(regions, j)->inode == file.st_ino;
        int fd = is_mapped ? open(paths->pdata[i], O_RDWR | O_CLOEXEC) : -1;
        if (fd >= 0) {
            discard_unreadable_ranges(fd, &file, regions);
            close(fd);
        }
    }
}

static bool is_zero(const char *bytes, size_t size)
{
    return !bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0;
}

void copy_syscall_buffers(const GArray *regions, int source_pid, int destination_pid)
{
    int source = open_process_memory(source_pid),
        destination = open_process_memory(destination_pid);
    g_autofree char *chunk = g_malloc(CHUNK_SIZE);

    for (guint i = 0; i < regions->len; i++) {
        const struct region *region = get_region(regions, i);

        for (uint64_t address = region->start; region->is_syscall_buffer && address < region->end;
             address += CHUNK_SIZE) {
            ssize_t size =
                pread(source, chunk, MIN(CHUNK_SIZE, region->end - address), (off_t)address);

            if (size > 0 && !is_zero(chunk, size) &&
                pwrite(destination, chunk, size, (off_t)address) < 0)
                break;
        }
    }
    close(source);
    close(destination);
}

struct memory_reader {
    int memory_fd, pagemap_fd;
    uint64_t words[CHUNK_SIZE / sizeof(uint64_t)];
};

static void open_reader(struct memory_reader *reader, int pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/pagemap", pid);

    reader->memory_fd = open_process_memory(pid);
    reader->pagemap_fd = open(path, O_RDONLY | O_CLOEXEC);
}

static bool has_pages(const struct memory_reader *reader, uint64_t address)
{
    uint64_t entries[CHUNK_PAGES], bits = 0;

    if (pread(reader->pagemap_fd, entries, sizeof entries,
              (off_t)(address / PAGE_SIZE * sizeof *entries)) != sizeof entries)
        return true;
    for (int i = 0; i < CHUNK_PAGES; i++)
        bits |= entries[i];
    return bits & PAGE_PRESENT_OR_SWAPPED;
}

static void compare_region(struct memory_reader readers[2], const struct region *region,
                           GArray *differences)
{
    guint limit = differences->len + WORDS_PER_REGION;

    for (uint64_t end = region->end, size; end > region->start && differences->len < limit;
         end -= size) {
        size = MIN(CHUNK_SIZE, end - region->start);
        uint64_t start = end - size;

        if ((!has_pages(&readers[0], start) && !has_pages(&readers[1], start)) ||
            pread(readers[0].memory_fd, readers[0].words, size, (off_t)start) != (ssize_t)size ||
            pread(readers[1].memory_fd, readers[1].words, size, (off_t)start) != (ssize_t)size ||
            memcmp(readers[0].words, readers[1].words, size) == 0)
            continue;
        for (size_t i = size / sizeof(uint64_t); i-- > 0 && differences->len < limit;)
            if (readers[0].words[i] != readers[1].words[i])
                g_array_append_vals(
                    differences,
                    &(struct memory_word){start + i * sizeof(uint64_t), readers[1].words[i]}, 1);
    }
}

/* From the highest address down, since loop counters are most often on the stack. */
GArray *compare_memory(int pid, int expected_pid, uint64_t ignored_page)
{
    GArray *differences = g_array_new(false, false, sizeof(struct memory_word));
    g_autoptr(GArray) regions = read_regions(expected_pid);
    g_autofree struct memory_reader *readers = g_new(struct memory_reader, 2);

    open_reader(&readers[0], pid);
    open_reader(&readers[1], expected_pid);
    for (guint i = regions->len; i-- > 0 && differences->len < MAX_WORDS;) {
        const struct region *region = get_region(regions, i);
        bool is_program_state = region->is_shared
                                    ? region->is_emulated_file && !region->is_rank_file
                                    : region->start != ignored_page;

        /* Only the buffer's size, in its first word, may count a loop of buffered system calls. */
        if (region->is_syscall_buffer)
            compare_region(readers,
                           &(struct region){region->start, .end = region->start + sizeof(uint64_t)},
                           differences);
        else if (region->is_writable && is_program_state)
            compare_region(readers, region, differences);
    }
    for (int i = 0; i < 2; i++) {
        close(readers[i].memory_fd);
        close(readers[i].pagemap_fd);
    }
    return differences;
}
