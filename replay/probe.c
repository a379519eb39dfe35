/*
 * Only one instruction is overwritten, since any other may be the target of a branch. If it is
 * shorter than a jump, the following bytes double as the high bytes of the jump's displacement, and
 * thereby determine where the probe's code must be.
 */
#include "replay/probe.h"

#include <unistd.h>

#include "rr/maps.h"

enum {
    CODE_SIZE = sizeof(struct code){0}.bytes,
    MIN_ADDRESS = 1 << 20,
    MAX_DISTANCE = 1 << 30,
    DATA_SEARCH_START = 0x50000000,
    RR_RANGE_START = 0x60000000, /* rr has pages of its own from here up to 2 GiB */
    IGNORED_PREFIX = 0x48,
};
#define MAX_ADDRESS 0x7ff000000000UL /* below the stack */
#define has_conditions(probe)                                                                      \
    ((probe)->counters[POSITION_COUNTER].conditions || (probe)->counters[SEARCH_COUNTER].conditions)
#define get_probe(probes, index) (&g_array_index(probes, struct probe, index))

struct instruction replay_read_instruction(struct replay_process *process, uint64_t address)
{
    struct instruction instruction = {.address = address};

    if (replay_read_memory(process, address, instruction.bytes, sizeof instruction.bytes))
        instruction_decode(&instruction);
    return instruction;
}

static bool add_used_range(const struct map *map, void *ranges, G_GNUC_UNUSED GError **error)
{
    uint64_t start = capnp_get(map->fields, MAP_START);

    return g_array_append_vals(
        ranges, &(struct memory_range){start, capnp_get(map->fields, MAP_END) - start}, 1);
}

/* For structs that start with an address. */
static int compare_addresses(const void *left, const void *right)
{
    return (*(const uint64_t *)left > *(const uint64_t *)right) -
           (*(const uint64_t *)left < *(const uint64_t *)right);
}

/* The lowest address from `first` to `last` whose pages the recording never mapped, or 0. */
static uint64_t find_unused_address(struct replay_process *process, uint64_t first, uint64_t last)
{
    if (!process->used_ranges) {
        process->used_ranges = g_array_new(false, false, sizeof(struct memory_range));
        g_array_append_vals(
            process->used_ranges,
            &(struct memory_range){RR_RANGE_START, INT32_MAX - RR_RANGE_START + 1UL}, 1);
        if (!maps_read(process->target->rank->trace, add_used_range, process->used_ranges, NULL))
            g_array_append_vals(process->used_ranges, &(struct memory_range){0, MAX_ADDRESS}, 1);
        g_array_sort(process->used_ranges, compare_addresses);
    }
    first = MAX(first, MIN_ADDRESS);
    for (guint i = 0; i < process->used_ranges->len; i++) {
        struct memory_range used = g_array_index(process->used_ranges, struct memory_range, i);

        if (used.address >= first + CODE_SIZE)
            break;
        first = MAX(first, used.address + used.size);
    }
    return first <= MIN(last, MAX_ADDRESS) ? first : 0;
}

uint64_t get_probe_data_address(struct replay_process *process)
{
    uint64_t address = find_unused_address(process, DATA_SEARCH_START, RR_RANGE_START);

    return address ? address : find_unused_address(process, 0, RR_RANGE_START);
}

/* Also avoids the data page, and the code of the first `count` elements of `others`. */
static uint64_t find_code_address(struct replay_process *process, int64_t first, int64_t last,
                                  const struct probe *others, guint count)
{
    for (uint64_t address = MAX(first, 0);
         last > 0 && (address = find_unused_address(process, address, last));) {
        uint64_t conflict = 0;

        for (guint i = 0; i <= count; i++) {
            uint64_t other = i < count ? others[i].code.address : get_probe_data_address(process);

            if (address < other + CODE_SIZE && other < address + CODE_SIZE)
                conflict = other;
        }
        if (!conflict)
            return address;
        address = conflict + CODE_SIZE;
    }
    return 0;
}

/* rr puts a breakpoint on the next system call, and on the address of the next signal. */
static bool can_overwrite(const struct replay_process *process,
                          const struct instruction *instruction)
{
    uint64_t distance = instruction->address - process->control->async_address;

    return instruction->kind >= INSTRUCTION_PLAIN && (!distance || distance >= JUMP_LENGTH) &&
           (instruction->length >= JUMP_LENGTH ||
            !memmem(instruction->bytes, 2UL * JUMP_LENGTH, "\x0f\x05", 2));
}

/* Sets probe->code.address and completes probe->jump, which starts as the bytes in memory. */
static bool place_probe(struct replay_process *process, struct probe *probe,
                        const struct probe *others, guint count)
{
    int length = probe->instruction.length;

    for (int prefix_count = 0; prefix_count < MIN(length, JUMP_LENGTH); prefix_count++) {
        uint8_t *field = probe->jump + prefix_count + 1;
        size_t free_size = MIN((size_t)(length - prefix_count - 1), sizeof(int32_t));
        int64_t end = (int64_t)probe->address + prefix_count + JUMP_LENGTH;
        int32_t low = -MAX_DISTANCE, high = MAX_DISTANCE;

        if (free_size < sizeof(int32_t)) {
            /* The search for a signal's position changes the bytes at its address. */
            if (process->control->async_address - probe->address <
                (uint64_t)prefix_count + JUMP_LENGTH)
                return false;
            memcpy(&low, field, sizeof low);
            memcpy(&high, field, sizeof high);
            memset(&low, 0, free_size);
            memset(&high, 0xff, free_size);
        }
        if ((probe->code.address =
                 find_code_address(process, end + low, end + high, others, count))) {
            memset(probe->jump, IGNORED_PREFIX, prefix_count);
            probe->jump[prefix_count] = OPCODE_JUMP;
            memcpy(field, &(int32_t){(int32_t)(probe->code.address - end)}, sizeof(int32_t));
            return true;
        }
        if (length >= JUMP_LENGTH)
            break;
    }
    return false;
}

/* `others` are the probes at higher addresses. They and `set` affect the bytes that follow. */
static bool plan_probe(struct replay_process *process, struct probe *probe,
                       const struct probe *others, guint count, const breakpoint_set *set)
{
    probe->instruction = replay_read_instruction(process, probe->address);
    memcpy(probe->jump, probe->instruction.bytes, sizeof probe->jump);
    for (guint i = 0; i < set->len; i++) {
        const struct breakpoint *breakpoint = breakpoint_set_get(set, i);

        if (breakpoint->type == BREAK_SOFTWARE && breakpoint->range.address != probe->address &&
            breakpoint->range.address - probe->address < sizeof probe->jump)
            probe->jump[breakpoint->range.address - probe->address] = OPCODE_INT3;
    }
    for (guint i = 0; i < count; i++) {
        uint64_t offset = others[i].address - probe->address;

        if (offset < sizeof probe->jump)
            memcpy(probe->jump + offset, others[i].jump, sizeof probe->jump - offset);
    }
    return count < MAX_PROBES && get_probe_data_address(process) &&
           can_overwrite(process, &probe->instruction) &&
           place_probe(process, probe, others, count) &&
           (probe->trap_address =
                generate_probe(&probe->code, &probe->instruction, probe->counters,
                               get_probe_data_address(process), count, &probe->conditions_address));
}

bool probe_is_possible(struct replay_process *process, uint64_t address)
{
    g_autoptr(breakpoint_set) empty_set = breakpoint_set_new();

    return plan_probe(process, &(struct probe){.address = address}, NULL, 0, empty_set);
}

static void write_memory(struct replay_process *process, uint64_t address, const void *bytes,
                         size_t size)
{
    process->is_broken |=
        pwrite(replay_get_memory_fd(process), bytes, size, (off_t)address) != (ssize_t)size;
}

static void ensure_page(struct replay_process *process, uint64_t address,
                        enum control_command command)
{
    if (pread(replay_get_memory_fd(process), &(char){0}, 1, (off_t)address) != 1)
        replay_execute_command(process, command, address & PAGE_MASK, process->stop.thread.tid);
}

/* Merges adjacent regions, and lists the thread's stack first. */
static void list_readable_ranges(struct replay_process *process, struct probe_data *data)
{
    g_autoptr(GArray) regions = read_regions(process->control->pid);
    const struct region *stack = find_region(regions, replay_read_register(process, REGISTER_RSP));
    size_t count = 0;

    for (guint i = !stack; i <= regions->len && count < MAX_READABLE_RANGES; i++) {
        const struct region *region = i ? get_region(regions, i - 1) : stack;

        if (!region->is_readable)
            continue;
        if (!count || data->readable[count - 1].last + sizeof(uint64_t) != region->start)
            data->readable[count++].first = region->start;
        data->readable[count - 1].last = region->end - sizeof(uint64_t);
    }
}

#define get_jump_size(probe) MIN((probe)->instruction.length, JUMP_LENGTH)

void probes_install(struct replay_process *process, GArray *probes, breakpoint_set *set)
{
    struct probe_data data = {.last_index = MAX_PROBES};

    g_array_sort(probes, compare_addresses);
    for (guint i = 0; i < probes->len / 2; i++) {
        struct probe lower = *get_probe(probes, i);

        *get_probe(probes, i) = *get_probe(probes, probes->len - 1 - i);
        *get_probe(probes, probes->len - 1 - i) = lower;
    }
    for (guint i = 0; i < probes->len;) {
        struct probe *probe = get_probe(probes, i);

        if (plan_probe(process, probe, get_probe(probes, 0), i, set)) {
            for (enum breakpoint_type type = BREAK_SOFTWARE; type <= BREAK_HARDWARE; type++)
                breakpoint_set_remove(set, &(struct breakpoint){type, {probe->address, 1}, 0});
            for (int j = 0; j < PROBE_COUNTER_COUNT; j++)
                data.remaining[i][j] = probe->counters[j].limit;
            i++;
        } else {
            g_array_remove_index(probes, i);
        }
    }
    for (guint i = 0; i < probes->len; i++) {
        const struct probe *probe = get_probe(probes, i);

        replay_remove_breakpoints_at(process, probe->address);
        ensure_page(process, probe->code.address, CONTROL_MAP_CODE_PAGE);
        ensure_page(process, probe->code.address + probe->code.size - 1, CONTROL_MAP_CODE_PAGE);
        write_memory(process, probe->code.address, probe->code.bytes, probe->code.size);
        write_memory(process, probe->address, probe->jump, get_jump_size(probe));
        breakpoint_set_add(set, (struct breakpoint){BREAK_SOFTWARE, {probe->trap_address, 1}, 0});
        if (has_conditions(probe) && !data.readable[0].first)
            list_readable_ranges(process, &data);
    }
    if (probes->len) {
        ensure_page(process, get_probe_data_address(process), CONTROL_MAP_DATA_PAGE);
        write_memory(process, get_probe_data_address(process), &data, sizeof data);
    }
}

/* The probe whose code contains `pc`, or NULL. */
static const struct probe *find_probe(const GArray *probes, uint64_t pc)
{
    for (guint i = 0; i < probes->len; i++)
        if (pc - get_probe(probes, i)->code.address < get_probe(probes, i)->code.size)
            return get_probe(probes, i);
    return NULL;
}

#define is_inside_probe(process, probes) (find_probe(probes, replay_read_pc(process)) != NULL)

/* Whether a condition's load, and not the program, has triggered a watchpoint. */
static bool is_spurious_stop(struct replay_process *process, const GArray *probes)
{
    uint64_t pc = process->stop.kind == STOP_WATCHPOINT ? replay_read_pc(process) : 0;
    const struct probe *probe = find_probe(probes, pc);

    return probe && pc > probe->conditions_address;
}

bool probes_remove(struct replay_process *process, GArray *probes)
{
    struct probe_data data = {0};
    struct stop_event stop = process->stop;
    struct resume_request step = process->request;

    if (!probes->len || !replay_is_alive(process))
        return true;
    for (guint i = 0; i < probes->len; i++) {
        const struct probe *probe = get_probe(probes, i);

        replay_remove_breakpoints_at(process, probe->trap_address);
        write_memory(process, probe->address, probe->instruction.bytes, get_jump_size(probe));
    }
    if (is_spurious_stop(process, probes))
        stop = (struct stop_event){.thread = stop.thread};
    step.action = RESUME_STEP;
    step.thread = stop.thread;
    while (!process->control->is_event_start && is_inside_probe(process, probes) &&
           replay_resume_once(process, &step, process->control->event + 1, 0))
        if ((process->stop.kind == STOP_WATCHPOINT && !is_spurious_stop(process, probes)) ||
            process->control->is_event_start)
            stop = process->stop;
    process->stop = stop;
    process->is_broken |=
        pread(replay_get_memory_fd(process), &data, offsetof(struct probe_data, stack),
              (off_t)get_probe_data_address(process)) <= 0;
    for (guint i = 0; i < probes->len; i++) {
        for (int j = 0; j < PROBE_COUNTER_COUNT; j++)
            get_probe(probes, i)->counters[j].pass_count =
                get_probe(probes, i)->counters[j].limit - data.remaining[i][j];
        get_probe(probes, i)->is_last = data.last_index == i;
    }
    return !is_inside_probe(process, probes);
}
