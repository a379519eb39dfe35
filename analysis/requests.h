/* The requests and messages that are live at an offset in one journal. */
#pragma once

#include "analysis/index.h"

struct request {
    uint32_t creating_call, starting_call;
    uint32_t first, count; /* its transfers */
    bool persistent, active;

    struct record name;      /* the record that created it */
    uint32_t next, previous; /* a circular list per handle; `next` is 0 once it is freed */
};

struct requests {
    ARRAY(struct request) all;
    ARRAY(uint32_t) free_indices;
    GHashTable *by_address, *by_handle;
};

/* `name` is the record that refers to a request. requests_add invalidates earlier pointers. */
struct request *requests_add(struct requests *requests, struct record name);
struct request *requests_find(const struct requests *requests, struct record name);
void requests_remove(struct requests *requests, struct request *request);
void requests_free(struct requests *requests);
