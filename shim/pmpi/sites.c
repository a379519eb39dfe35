/* Caches the stacks of MPI calls, and writes them to the journal. */
#include "shim/pmpi/sites.h"

#include <limits.h>
#include <sys/stat.h>

#include "shim/libc.h"
#include "shim/pmpi/python.h"
#include "shim/pmpi/writer.h"

enum { BUCKET_COUNT = 4096, MAX_SITES = 8192, MAX_MODULES = 1024 };

/*
 * A native stack that ends in the Python interpreter has id 0. Each Python stack above it has an
 * entry of its own, with no frames.
 */
struct site {
    struct site *next;
    uint64_t key; /* from get_native_key or get_python_key */
    const mpi_word *frame;
    uint32_t id, depth;
    struct {
        const mpi_word *slot;
        mpi_word address;
    } returns[MAX_SITE_FRAMES];
};

void (*site_observer)(const struct function *function);

static struct site *buckets[BUCKET_COUNT], sites[MAX_SITES];

/* A site's slots may skip frames. They are safe to read only on the stack of the same thread. */
static uint64_t get_native_key(const struct pmpi_call *call)
{
    return (mpi_word)call->function ^ (mpi_word)&writer_thread << 16;
}

static uint64_t get_python_key(const struct site *native)
{
    return journal_hash(python_hash_stack(), (mpi_word)native);
}

/* Compares from the innermost frame and stops at a mismatch. */
static bool matches_stack(const struct site *site, const struct pmpi_call *call, uint64_t key)
{
    if (site->frame != call->frame || site->key != key)
        return false;
    for (uint32_t i = 0; i < site->depth; i++)
        if (*site->returns[i].slot != site->returns[i].address)
            return false;
    return true;
}

static struct site **get_native_bucket(const struct pmpi_call *call)
{
    return &buckets[journal_hash((mpi_word)call->frame, call->frame[-1]) % BUCKET_COUNT];
}

static inline const struct site *find_site(const struct site *site, const struct pmpi_call *call,
                                           uint64_t key)
{
    while (site && !matches_stack(site, call, key))
        site = site->next;
    return site;
}

/* A full table is cleared, and recurring stacks then get new ids. */
static const struct site *insert_site(struct site **bucket, const struct site *site)
{
    static uint32_t count;

    if (count % MAX_SITES == 0)
        memset(buckets, 0, sizeof buckets);
    struct site *entry = &sites[count++ % MAX_SITES];
    *entry = *site;
    entry->next = *bucket;
    return *bucket = entry;
}

static uint32_t get_module_id(const struct loaded_module *module)
{
    static uint64_t keys[MAX_MODULES];
    static uint32_t count;
    uint64_t key = journal_hash_text(module->bias, module->name);
    char path[PATH_MAX];
    struct stat file;

    for (uint32_t i = 0; i < count; i++)
        if (keys[i] == key)
            return i + 1;
    if (count == MAX_MODULES || !realpath(*module->name ? module->name : "/proc/self/exe", path) ||
        stat(path, &file) != 0)
        return 0;
    keys[count++] = key;
    write_definition(RECORD_MODULE, count,
                     &(struct module_record){module->bias, file.st_size, file.st_mtime},
                     sizeof(struct module_record), path, strlen(path) + 1);
    return count;
}

/* Returns the site's id. */
static uint32_t write_site(const struct function *function, const struct call_stack *stack)
{
    static uint32_t count;
    struct site_record record = {.kind = function->kind, .traits = function->traits};
    struct frame_record records[2 * MAX_SITE_FRAMES], *end = records;

    strncpy(record.function, function->name, sizeof record.function - 1);
    for (const struct stack_frame *frame = stack->frames; frame < stack->frames + stack->count;
         frame++) {
        if (frame->is_runtime)
            continue;
        if (frame->follows_gap)
            *end++ = (struct frame_record){0, 0};
        *end++ = (struct frame_record){*frame->slot,
                                       frame->module.name ? get_module_id(&frame->module) : 0};
    }
    write_definition(RECORD_SITE, ++count, &record, sizeof record, records,
                     (end - records) * sizeof *records);
    if (stack->is_python)
        python_write_stack();
    return count;
}

__attribute__((cold, noinline)) static uint32_t add_site(const struct pmpi_call *call)
{
    struct call_stack stack;
    int saved_errno = errno;

    /* This takes the dynamic linker's lock, whose holder may be calling MPI from a constructor. */
    writer_end();
    unwind_call_stack(call, &stack);
    writer_begin();

    uint32_t id = write_site(call->function, &stack);
    struct site site = {.key = get_native_key(call),
                        .frame = call->frame,
                        .id = stack.is_python ? 0 : id,
                        .depth = stack.count};
    for (size_t i = 0; i < stack.count; i++) {
        site.returns[i].slot = stack.frames[i].slot;
        site.returns[i].address = *stack.frames[i].slot;
    }
    const struct site *native = find_site(*get_native_bucket(call), call, site.key);
    if (!native)
        native = insert_site(get_native_bucket(call), &site);
    if (stack.is_python) {
        site = (struct site){.key = get_python_key(native), .frame = call->frame, .id = id};
        insert_site(&buckets[site.key % BUCKET_COUNT], &site);
    }
    if (site_observer)
        site_observer(call->function);
    errno = saved_errno;
    return id;
}

__attribute__((noinline)) static uint32_t get_python_site_id(const struct pmpi_call *call,
                                                             const struct site *native)
{
    uint64_t key = get_python_key(native);
    const struct site *site = find_site(buckets[key % BUCKET_COUNT], call, key);

    return site ? site->id : add_site(call);
}

uint32_t get_site_id(const struct pmpi_call *call)
{
    const struct site *site = find_site(*get_native_bucket(call), call, get_native_key(call));

    if (!site)
        return add_site(call);
    return site->id ? site->id : get_python_site_id(call, site);
}
