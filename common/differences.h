/* The ways in which a recorded program can observe that it does not run natively. */
#pragma once

enum difference {
    DIFFERENCE_NODE_LAYOUT,
    DIFFERENCE_SERIALISED_THREADS,
    DIFFERENCE_HIDDEN_GPU,
    DIFFERENCE_HIDDEN_RDMA,
    DIFFERENCE_REFUSED_IOCTL,
    DIFFERENCE_COUNT
};

struct difference_text {
    const char *name;        /* stored in the rank's metadata */
    const char *description; /* completes "unlike in a native run, ..." */
};

extern const struct difference_text differences[DIFFERENCE_COUNT];
