/* Unix sockets from every rank on a node to local rank 0, and a blocking allgather over them. */
#ifndef NOSHM_HUB_H_INCLUDED
#define NOSHM_HUB_H_INCLUDED

#include <stddef.h>
#include <sys/types.h>

/* A name in Linux's abstract namespace, which leaves no file behind when a job is killed. */
struct noshm_hub_name {
    char text[16];
};

struct noshm_hub {
    int rank, size; /* within the node */
    uid_t user;     /* the only uid accepted for a peer */
    int *sockets;   /* by local rank, or -1; on local rank 0, sockets[0] is the listener */
};

/* `sockets` must have capacity for `size` descriptors. */
void noshm_hub_init(struct noshm_hub *hub, int rank, int size, int *sockets);

/* Local rank 0 listens, broadcasts `name` and accepts. The other ranks connect. */
const char *noshm_hub_listen(struct noshm_hub *hub, struct noshm_hub_name *name);
const char *noshm_hub_accept(struct noshm_hub *hub);
const char *noshm_hub_connect(struct noshm_hub *hub, const struct noshm_hub_name *name);

/* Allgathers the `total` bytes of `table`, to which local rank r contributes the r-th slice of
 * `slice_size` bytes, truncated to `total`. Blocks until all ranks have called it. An error closes
 * the hub, which propagates the error to every rank that waits for this one. */
const char *noshm_hub_allgather(struct noshm_hub *hub, void *table, size_t slice_size,
                                size_t total);

void noshm_hub_close(struct noshm_hub *hub);

#endif
