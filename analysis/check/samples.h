/* The buffers that a replay examines: a bounded number for each call site. */
#pragma once

#include "analysis/containers.h"
#include "analysis/datatypes.h"

struct byte_run {
    uint64_t low, high;
};
typedef ARRAY(struct byte_run) run_list;

/* The first 65,536 contiguous parts of `buffer`, in packed order; none without a type map. */
run_list list_buffer_runs(const struct buffer *buffer);

enum { MAX_SAMPLE_ORDINAL = 16 };

/* One buffer of one call. */
struct buffer_use {
    struct buffer buffer;
    uint32_t call;
    uint32_t end_call; /* it is pending until this call begins; `call` if it is never pending */
    bool is_written;   /* by MPI */
    bool is_window;    /* a window's memory, which the program may modify */
    uint32_t ordinal;  /* among the first samples of its site, from 1; 0 for an extreme one */
    uint32_t last_synchronisation; /* the window's last call before `end_call`, or 0 */
};

struct rank_samples {
    ARRAY(struct buffer_use) uses; /* in no order, and some may be equal */
    ARRAY(struct site_samples) sites;
    GHashTable *site_numbers;
};

/* `use` belongs to a call of `site`. It may displace an earlier sample. */
void offer_sample(struct rank_samples *samples, uint32_t site, const struct buffer_use *use);
