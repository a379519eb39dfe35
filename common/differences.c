/* The name and description of each difference from a native run. */
#include "common/differences.h"

const struct difference_text differences[DIFFERENCE_COUNT] = {
    [DIFFERENCE_NODE_LAYOUT] = {"node_layout",
                                "the program saw another node layout: each rank was alone on its "
                                "node, so no window was shared between ranks"},
    [DIFFERENCE_SERIALISED_THREADS] = {"serialised_threads",
                                       "threads were serialised: a rank ran one at a time, which "
                                       "can hide a data race"},
    [DIFFERENCE_HIDDEN_GPU] = {"hidden_gpu",
                               "the GPU was hidden, because rr cannot replay its memory accesses. "
                               "Ranks that --ranks omits keep it"},
    [DIFFERENCE_HIDDEN_RDMA] = {"hidden_rdma",
                                "RDMA devices were hidden, because rr cannot replay their memory "
                                "accesses"},
    [DIFFERENCE_REFUSED_IOCTL] = {"refused_ioctl",
                                  "an ioctl failed with ENOTTY, because rr cannot record it. "
                                  "RRMPI_LOG=debug names the request"},
};
