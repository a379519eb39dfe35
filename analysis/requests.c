/*
 * Several live requests can share a handle: sends that completed immediately, or a handle that one
 * thread released and another reused. The variable's address distinguishes them. If the program
 * copied the handle, the oldest request is chosen.
 */
#include "analysis/requests.h"

struct request *requests_add(struct requests *requests, struct record name)
{
    if (!requests->all.count)
        *array_append(requests->all) = (struct request){0};
    if (!requests->free_indices.count) {
        *array_append(requests->free_indices) = requests->all.count;
        *array_append(requests->all) = (struct request){0};
    }
    uint32_t number = requests->free_indices.items[--requests->free_indices.count];
    uint32_t oldest = int_map_get(requests->by_handle, name.value);
    struct request *all = requests->all.items;

    all[number] = (struct request){.name = name, .next = number, .previous = number};
    if (oldest) {
        all[number].next = oldest;
        all[number].previous = all[oldest].previous;
        all[all[number].previous].next = all[oldest].previous = number;
    } else {
        int_map_set(&requests->by_handle, name.value, number);
    }
    int_map_set(&requests->by_address, name.id, number);
    return &all[number];
}

struct request *requests_find(const struct requests *requests, struct record name)
{
    uint32_t number = int_map_get(requests->by_address, name.id);
    struct request *all = requests->all.items;

    if (!number || !all[number].next || all[number].name.value != name.value ||
        all[number].name.id != name.id)
        number = int_map_get(requests->by_handle, name.value);
    return number ? &all[number] : NULL;
}

void requests_remove(struct requests *requests, struct request *request)
{
    struct request *all = requests->all.items;
    uint32_t number = request - all, handle = request->name.value;

    if (int_map_get(requests->by_handle, handle) == number)
        int_map_set(&requests->by_handle, handle, request->next == number ? 0 : request->next);
    all[request->next].previous = request->previous;
    all[request->previous].next = request->next;
    request->next = 0;
    *array_append(requests->free_indices) = number;
}

void requests_free(struct requests *requests)
{
    array_free(requests->all);
    array_free(requests->free_indices);
    g_clear_pointer(&requests->by_address, g_hash_table_unref);
    g_clear_pointer(&requests->by_handle, g_hash_table_unref);
}
