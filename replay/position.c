/* Breakpoint sets, and the reference counting of positions. */
#include "replay/position.h"

struct breakpoint *breakpoint_set_find(const breakpoint_set *set, const struct breakpoint *key)
{
    for (guint i = 0; i < set->len; i++) {
        struct breakpoint *item = breakpoint_set_get(set, i);

        if (item->type == key->type && memcmp(&item->range, &key->range, sizeof key->range) == 0)
            return item;
    }
    return NULL;
}

bool breakpoint_set_contains(const breakpoint_set *set, const struct breakpoint *breakpoint)
{
    const struct breakpoint *found = breakpoint_set_find(set, breakpoint);

    return found && found->conditions == breakpoint->conditions;
}

bool breakpoint_set_has_watchpoint(const breakpoint_set *set)
{
    for (guint i = 0; i < set->len; i++)
        if (is_watchpoint(breakpoint_set_get(set, i)))
            return true;
    return false;
}

void breakpoint_set_remove(breakpoint_set *set, const struct breakpoint *key)
{
    const struct breakpoint *found = breakpoint_set_find(set, key);

    if (found)
        g_array_remove_index(set, found - breakpoint_set_get(set, 0));
}

breakpoint_set *breakpoint_set_add(breakpoint_set *set, struct breakpoint breakpoint)
{
    breakpoint_set_remove(set, &breakpoint);
    return g_array_append_val(set, breakpoint);
}

static void attach_parent(struct position *position, struct position *parent)
{
    bool is_inside_event =
        parent && parent->event == position->event && parent->kind != POSITION_EVENT;

    position->parent = is_inside_event ? parent : NULL;
    if (is_inside_event) {
        parent->reference_count++;
        parent->pin_count += position_is_relative(position);
    }
}

/* Iterative, since a chain of parents has an element for each stop. */
static void release_position(struct position *position, bool is_pinned)
{
    while (position) {
        struct position *parent = position->parent;

        position->pin_count -= is_pinned;
        if (--position->reference_count)
            return;
        is_pinned = position_is_relative(position);
        g_free(position->snapshot);
        g_free(position);
        position = parent;
    }
}

struct position *position_new(struct position fields)
{
    struct position *position = g_memdup2(&fields, sizeof fields);

    attach_parent(position, fields.parent);
    return position_ref(position);
}

struct position *position_ref(struct position *position)
{
    if (position) {
        position->reference_count++;
        position->pin_count++;
    }
    return position;
}

void position_unref(struct position *position)
{
    release_position(position, true);
}

void position_assign(struct position **variable, struct position *position)
{
    position_ref(position);
    position_unref(*variable);
    *variable = position;
}

bool position_is_same(const struct position *left, const struct position *right)
{
    return left == right || (left->kind == POSITION_EVENT && right->kind == POSITION_EVENT &&
                             left->event == right->event);
}

void position_rebase(struct position *position, enum position_kind kind, struct position *parent,
                     uint64_t count)
{
    struct position *previous_parent = position->parent;
    bool was_relative = position_is_relative(position);

    position->kind = kind;
    position->count = count;
    attach_parent(position, parent);
    release_position(previous_parent, was_relative);
}
