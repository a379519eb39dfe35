/*
 * A mapping is unsafe if a process outside the recording has the same file mapped for writing, or
 * modifies the file. /proc shows the first case. inotify reports the second, but not the writing
 * process, so the shim reports each file that the rank itself opens for writing. A file that has no
 * inotify watch is polled for a new modification time instead.
 */
#include "recorder/mapping_monitor.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/mappings.h"
#include "recorder/inotify_quota.h"

struct monitored_file {
    struct mapping mapping;
    pid_t pid;
    char library[64];
    int path_fd, watch_id; /* an O_PATH descriptor and an inotify watch, or -1 */
    struct stat status;
    bool mapped_from_writable; /* the descriptor that was mapped is writable */
    bool rank_has_other_writer;
    bool is_reported;
    uint32_t events; /* since the last check */
    struct timespec polled_mtime;
    double polled_cpu_time; /* of process `pid` */
};

#define get_file(monitor, index) ((struct monitored_file *)(monitor)->files->pdata[index])

enum { MAX_REPORTS = 5 };
static const double MIN_SCAN_INTERVAL = 0.01, MAX_SCAN_INTERVAL = 1, SCAN_CPU_FRACTION = 0.002;

/* A rank's CPU time between polls of a file, so that an idle rank causes almost none. */
static const double POLL_CPU_SECONDS = 0.1;

void monitor_start(struct monitor *monitor)
{
    monitor->inotify_fd = -1;
    monitor->files = g_ptr_array_new_with_free_func(g_free);
}

static void add_report(struct monitor *monitor, const char *text)
{
    if (g_strv_length(monitor->metadata->unsafe_reports) >= MAX_REPORTS)
        return;
    print_message("%s", text);
    rank_metadata_add_report(monitor->metadata, text);
}

static void report_file(struct monitor *monitor, struct monitored_file *file, pid_t writer)
{
    char text[1024];

    mapping_describe(&file->mapping, monitor->rank, file->library, writer, text, sizeof text);
    add_report(monitor, text);
    file->is_reported = true;
}

static void check_foreign_writer(struct monitor *monitor, struct monitored_file *file)
{
    pid_t writer = file->is_reported ? 0 : mapping_find_foreign_writer(&file->mapping, monitor->rr);

    if (writer)
        report_file(monitor, file, writer);
}

/* A link in /proc/PID/fd has the owner's write permission if the descriptor is writable. */
static bool is_writable_descriptor(int directory, const char *name, const struct stat *file)
{
    struct stat link, target;

    return fstatat(directory, name, &link, AT_SYMLINK_NOFOLLOW) == 0 && link.st_mode & S_IWUSR &&
           fstatat(directory, name, &target, 0) == 0 && target.st_dev == file->st_dev &&
           target.st_ino == file->st_ino;
}

static int count_writable_descriptors(pid_t pid, const struct stat *file)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/fd", pid);
    DIR *descriptors = opendir(path);
    int count = 0;

    if (!descriptors)
        return 0;
    for (struct dirent *entry; (entry = readdir(descriptors));)
        count += is_writable_descriptor(dirfd(descriptors), entry->d_name, file);
    closedir(descriptors);
    return count;
}

struct writer_search {
    const struct monitor *monitor;
    const struct monitored_file *file;
};

static bool is_foreign_descriptor_owner(pid_t pid, void *context)
{
    const struct writer_search *search = context;

    return pid != search->monitor->rr && get_tracer_pid(pid) != search->monitor->rr &&
           count_writable_descriptors(pid, &search->file->status);
}

/* A rank that maps a file waits for any scan in progress, so scans take a tenth of the time. */
static double get_min_interval(const struct monitor *monitor)
{
    return MAX(MIN_SCAN_INTERVAL, 10 * monitor->scan_duration);
}

static void schedule_early_scan(struct monitor *monitor)
{
    monitor->interval = get_min_interval(monitor);
    monitor->next_scan = MIN(monitor->next_scan, get_monotonic_seconds() + monitor->interval);
}

static struct monitored_file *add_file(struct monitor *monitor, pid_t pid,
                                       const struct mapping *mapping, const char *library)
{
    struct monitored_file *file = g_new(struct monitored_file, 1);

    *file = (struct monitored_file){.mapping = *mapping, .pid = pid, .path_fd = -1, .watch_id = -1};
    snprintf(file->library, sizeof file->library, "%.60s", library);
    g_ptr_array_add(monitor->files, file);
    return file;
}

static void remove_file(struct monitor *monitor, size_t index)
{
    int watch_id = get_file(monitor, index)->watch_id;

    close(get_file(monitor, index)->path_fd);
    g_ptr_array_remove_index_fast(monitor->files, index);
    for (size_t i = 0; i < monitor->files->len; i++)
        if (get_file(monitor, i)->watch_id == watch_id)
            return;
    inotify_rm_watch(monitor->inotify_fd, watch_id);
}

static bool is_still_mapped(const struct monitored_file *file)
{
    struct mapping now;

    return find_mapping(file->pid, file->mapping.start, &now) &&
           mapping_is_same_file(&now, &file->mapping);
}

static double get_cpu_time(pid_t pid)
{
    struct timespec time = {0};
    clockid_t clock;

    if (clock_getcpuclockid(pid, &clock) == 0)
        clock_gettime(clock, &time);
    return timespec_to_seconds(time);
}

static void watch_file(struct monitor *monitor, struct monitored_file *file, const char *path)
{
    if (!monitor->has_requested_inotify)
        monitor->inotify_fd = open_inotify_within_quota();
    monitor->has_requested_inotify = true;
    file->watch_id =
        inotify_add_watch(monitor->inotify_fd, path, IN_OPEN | IN_MODIFY | IN_CLOSE_WRITE);
    file->polled_mtime = file->status.st_mtim;
}

static void poll_modification_time(struct monitored_file *file)
{
    double cpu_time = get_cpu_time(file->pid);
    struct stat now;

    if (cpu_time < file->polled_cpu_time + POLL_CPU_SECONDS || fstat(file->path_fd, &now) != 0)
        return;
    if (memcmp(&now.st_mtim, &file->polled_mtime, sizeof now.st_mtim) != 0)
        file->events |= IN_MODIFY;
    file->polled_mtime = now.st_mtim;
    file->polled_cpu_time = cpu_time;
}

static void handle_new_mapping(struct monitor *monitor, pid_t pid,
                               const struct supervisor_message *message)
{
    g_autofree char *link = g_strdup_printf("/proc/%d/fd/%d", pid, message->fd);
    struct mapping mapping;

    if (!find_mapping(pid, message->address, &mapping) ||
        (mapping.shared && !mapping_needs_monitoring(&mapping)))
        return;
    /* An earlier mapping at this address is stale: its close event is not a foreign write. */
    for (size_t i = monitor->files->len; i-- > 0;)
        if (get_file(monitor, i)->pid == pid &&
            get_file(monitor, i)->mapping.start == mapping.start &&
            !get_file(monitor, i)->is_reported)
            remove_file(monitor, i);
    struct monitored_file *file = add_file(monitor, pid, &mapping, message->text);
    file->path_fd = open(link, O_PATH | O_CLOEXEC);
    if (fstat(file->path_fd, &file->status) == 0 && S_ISREG(file->status.st_mode)) {
        watch_file(monitor, file, link);
        file->mapped_from_writable = is_writable_descriptor(AT_FDCWD, link, &file->status);
        file->rank_has_other_writer =
            count_writable_descriptors(pid, &file->status) > file->mapped_from_writable;
    }
    for (size_t i = 0; i + 1 < monitor->files->len; i++) {
        const struct monitored_file *other = get_file(monitor, i);

        if (mapping_is_same_file(&other->mapping, &mapping)) {
            file->is_reported |= other->is_reported;
            file->rank_has_other_writer |=
                other->mapped_from_writable || other->rank_has_other_writer;
        }
    }
    if (mapping.shared)
        check_foreign_writer(monitor, file);
    schedule_early_scan(monitor);
}

void monitor_handle_message(struct monitor *monitor, pid_t pid,
                            const struct supervisor_message *message)
{
    if (message->kind == SUPERVISOR_MAPPED)
        handle_new_mapping(monitor, pid, message);
    if (message->kind == SUPERVISOR_UNSAFE)
        add_report(monitor, message->text);
    if (message->kind == SUPERVISOR_MPI)
        monitor->mpi_process = pid;
    for (size_t i = 0; message->kind == SUPERVISOR_OPENED && i < monitor->files->len; i++)
        if (get_file(monitor, i)->status.st_dev == message->device &&
            get_file(monitor, i)->status.st_ino == message->inode)
            get_file(monitor, i)->rank_has_other_writer = true;
}

static void check_modification(struct monitor *monitor, struct monitored_file *file)
{
    struct stat now;

    if (fstat(file->path_fd, &now) != 0 || !is_still_mapped(file))
        return;
    bool has_new_mtime = memcmp(&now.st_mtim, &file->status.st_mtim, sizeof now.st_mtim) != 0;
    bool is_written = file->events & IN_MODIFY;
    /* The mapping keeps its own open file alive, so a close event is from another descriptor. */
    bool is_closed = file->events & IN_CLOSE_WRITE && has_new_mtime;

    if (!file->rank_has_other_writer &&
        (is_closed || (is_written && !file->mapped_from_writable))) {
        report_file(monitor, file, 0);
    } else if (is_written) {
        pid_t writer =
            find_process(is_foreign_descriptor_owner, &(struct writer_search){monitor, file});

        if (writer)
            report_file(monitor, file, writer);
    }
}

static void read_inotify_events(struct monitor *monitor)
{
    _Alignas(struct inotify_event) char buffer[4096];
    ssize_t size;

    while ((size = read(monitor->inotify_fd, buffer, sizeof buffer)) > 0)
        for (struct inotify_event *event = (void *)buffer; (char *)event < buffer + size; event++)
            for (size_t i = 0; i < monitor->files->len; i++)
                if (get_file(monitor, i)->watch_id == event->wd)
                    get_file(monitor, i)->events |= event->mask;
}

/* Mappings made by a direct system call, or inside libc, bypass the shim's hooks. */
static void discover_mappings(struct monitor *monitor)
{
    g_autoptr(FILE) maps = mappings_open(monitor->mpi_process);
    struct mapping mapping;

    if (!maps)
        return;
    while (mappings_read_next(maps, &mapping)) {
        bool is_known = !mapping_needs_monitoring(&mapping);

        for (size_t i = 0; i < monitor->files->len && !is_known; i++)
            is_known = mapping_is_same_file(&get_file(monitor, i)->mapping, &mapping);
        if (!is_known)
            add_file(monitor, monitor->mpi_process, &mapping, "a direct system call");
    }
}

/* Returns the mappings of process `pid`, keyed by their start address. */
static GHashTable *read_mappings(pid_t pid)
{
    GHashTable *mappings = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(FILE) maps = mappings_open(pid);
    struct mapping mapping;

    while (maps && mappings_read_next(maps, &mapping))
        g_hash_table_insert(mappings, GSIZE_TO_POINTER(mapping.start),
                            g_memdup2(&mapping, sizeof mapping));
    return mappings;
}

static void remove_unmapped_files(struct monitor *monitor)
{
    g_autoptr(GHashTable) mappings = NULL;
    pid_t pid = 0;

    for (size_t i = monitor->files->len; i-- > 0;) {
        const struct monitored_file *file = get_file(monitor, i);

        if (!mappings || file->pid != pid) {
            g_clear_pointer(&mappings, g_hash_table_unref);
            mappings = read_mappings(pid = file->pid);
        }
        const struct mapping *now =
            g_hash_table_lookup(mappings, GSIZE_TO_POINTER(file->mapping.start));

        /* The kernel may have merged the mapping with the one before it. */
        if (!(now ? mapping_is_same_file(now, &file->mapping) : is_still_mapped(file)))
            remove_file(monitor, i);
    }
}

/* Checks only the files that process `pid` can write, so that a scan reads /proc once. */
static bool check_files_of_process(pid_t pid, void *context)
{
    struct monitor *monitor = context;
    g_autoptr(FILE) maps = pid == monitor->rr ? NULL : mappings_open(pid);
    struct mapping mapping;

    while (maps && mappings_read_next(maps, &mapping))
        for (size_t i = 0; mapping.shared && mapping.writable && i < monitor->files->len; i++)
            if (mapping_is_same_file(&mapping, &get_file(monitor, i)->mapping) &&
                get_tracer_pid(pid) != monitor->rr)
                check_foreign_writer(monitor, get_file(monitor, i));
    return false;
}

static void scan_mappings(struct monitor *monitor)
{
    double start = get_monotonic_seconds();

    discover_mappings(monitor);
    remove_unmapped_files(monitor);
    if (monitor->files->len)
        find_process(check_files_of_process, monitor);
    monitor->scan_duration = get_monotonic_seconds() - start;
    /* The interval grows until scans use at most SCAN_CPU_FRACTION of a core. */
    double max_interval = MAX(MAX_SCAN_INTERVAL, monitor->scan_duration / SCAN_CPU_FRACTION);
    monitor->interval = MIN(MAX(4 * monitor->interval, get_min_interval(monitor)), max_interval);
    monitor->next_scan = get_monotonic_seconds() + monitor->interval;
}

void monitor_poll(struct monitor *monitor)
{
    /* Events are evaluated one call after they are read, once earlier messages have arrived. */
    for (size_t i = 0; i < monitor->files->len; i++) {
        struct monitored_file *file = get_file(monitor, i);

        if (file->events & IN_OPEN)
            schedule_early_scan(monitor);
        if (file->events & (IN_MODIFY | IN_CLOSE_WRITE) && !file->is_reported)
            check_modification(monitor, file);
        file->events = 0;
        if (file->watch_id < 0 && S_ISREG(file->status.st_mode) && !file->is_reported)
            poll_modification_time(file);
    }
    read_inotify_events(monitor);
    if (get_monotonic_seconds() >= monitor->next_scan)
        scan_mappings(monitor);
}
