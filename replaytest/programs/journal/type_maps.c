/*
 * Usage: type_maps SEED ROUNDS, on 3 ranks. Transfers random datatypes with every operation, three
 * times each: with each byte set to its rank, and to the low and the high byte of its index. Writes
 * to flows.RANK the arena's address, and then each operation's calls and resulting bytes.
 */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RANKS = 3, SLOT = 256, HALF = 2 * RANKS * SLOT, PLANES = 3 };
enum operation {
    SEND_TYPED,
    RECEIVE_TYPED,
    PERSISTENT,
    BCAST,
    GATHER,
    SCATTERV,
    ALLGATHERV_IN_PLACE,
    IALLTOALL,
    ALLTOALLV,
    ALLTOALLW,
    NEIGHBOR_ALLTOALL,
    NEIGHBOR_ALLGATHERV,
    INTER_ALLGATHER,
    GET,
    PUT,
    REDUCE_SCATTER,
    SCAN,
    OPERATION_COUNT
};

static unsigned char arena[2 * HALF];
static unsigned seed;
static int rank, next, previous;
static MPI_Comm line, directed_ring, intercomm;
static MPI_Win window;

static int choose(int low, int high)
{
    return low + rand_r(&seed) % (high - low + 1);
}

/* Moves the data of `inner` to start at displacement 0, and adds `padding` to its extent. Frees
 * `inner`. */
static MPI_Datatype normalize_type(MPI_Datatype inner, int padding)
{
    MPI_Aint lower_bound, extent;
    MPI_Datatype shifted, resized;

    MPI_Type_get_true_extent(inner, &lower_bound, &extent);
    MPI_Type_create_hindexed_block(1, 1, (MPI_Aint[]){-lower_bound}, inner, &shifted);
    MPI_Type_create_resized(shifted, 0, extent + padding, &resized);
    MPI_Type_free(&shifted);
    MPI_Type_free(&inner);
    return resized;
}

/* No two of its entries overlap. */
static MPI_Datatype create_type(int depth)
{
    MPI_Datatype basic[] = {MPI_CHAR,   MPI_CHAR,      MPI_SHORT, MPI_INT,
                            MPI_DOUBLE, MPI_SHORT_INT, MPI_2INT},
                 type, column;
    MPI_Aint lower_bound, extent, other_extent;

    if (!depth) {
        MPI_Type_dup(basic[choose(0, 6)], &type);
        return type;
    }
    MPI_Datatype inner = create_type(depth - 1), other = create_type(0);
    int count = choose(1, 3), length = choose(1, 2), stride = choose(0, 1) ? choose(2, 3) : -2;
    int lengths[] = {length, choose(0, 1), 1}, displacements[] = {3, 2, choose(-1, 1)};
    int order = choose(0, 1) ? MPI_ORDER_C : MPI_ORDER_FORTRAN, coordinate = choose(0, 3);

    MPI_Type_get_extent(inner, &lower_bound, &extent);
    MPI_Type_get_extent(other, &lower_bound, &other_extent);
    MPI_Aint offsets[] = {3 * extent + 1, 2 * extent, -extent};
    switch (choose(0, 9)) {
    case 0:
        MPI_Type_contiguous(count, inner, &type);
        break;
    case 1:
        MPI_Type_vector(count, length, stride, inner, &type);
        break;
    case 2:
        MPI_Type_create_hvector(count, length, stride * (extent + 1), inner, &type);
        break;
    case 3:
        MPI_Type_indexed(count, lengths, displacements, inner, &type);
        break;
    case 4:
        MPI_Type_create_hindexed(count, lengths, offsets, inner, &type);
        break;
    case 5:
        MPI_Type_create_indexed_block(count, 1, displacements, inner, &type);
        break;
    case 6:
        MPI_Type_create_struct(2, (int[]){length, 1}, (MPI_Aint[]){other_extent + count, 0},
                               (MPI_Datatype[]){inner, other}, &type);
        break;
    case 7:
        MPI_Type_create_subarray(2, (int[]){3, 4}, (int[]){length, count},
                                 (int[]){1, coordinate % 2}, order, inner, &type);
        break;
    case 8:
        MPI_Type_create_darray(
            4, coordinate, 2, (int[]){3, 5}, (int[]){MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC},
            (int[]){MPI_DISTRIBUTE_DFLT_DARG, length}, (int[]){2, 2}, order, inner, &type);
        break;
    default: /* a transpose */
        MPI_Type_vector(2, 1, count, inner, &column);
        MPI_Type_create_hvector(count, 1, extent, column, &type);
        MPI_Type_free(&column);
    }
    MPI_Type_free(&inner);
    MPI_Type_free(&other);
    return normalize_type(type, choose(0, 2));
}

static void fill_arena(unsigned char *bytes, int owner, int plane)
{
    for (int i = 0; i < 2 * HALF; i++)
        bytes[i] = plane ? i >> 8 * (plane - 1) : owner;
}

/* `in` and `out` have the same signature. The results of the first two are those of MPI_Pack and
 * MPI_Unpack. */
static void run_operation(enum operation operation, MPI_Datatype out, MPI_Datatype in, int root,
                          int plane)
{
    unsigned char *sent = arena, *received = arena + HALF, remote[2 * HALF], packed[HALF];
    int counts[RANKS], own_counts[RANKS], pair_counts[RANKS], displacements[] = {4, 0, 2},
                                                              offsets[RANKS], size, position = 0;
    MPI_Datatype types[] = {in, out, in};
    MPI_Request requests[2];

    MPI_Type_size(out, &size);
    fill_arena(remote, previous, plane);
    for (int i = 0; i < RANKS; i++) {
        counts[i] = (i + root) % 3;
        own_counts[i] = (rank + root) % 3;
        pair_counts[i] = (i + rank + root) % 3;
        offsets[i] = displacements[i] * SLOT;
    }
    if (operation >= REDUCE_SCATTER && rank != (operation == SCAN ? 0 : root))
        memset(sent, 0, HALF);
    switch (operation) {
    case SEND_TYPED:
        MPI_Sendrecv(sent, 2, out, next, 0, received, HALF, MPI_PACKED, previous, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        MPI_Pack(remote, 2, out, received, HALF, &position, MPI_COMM_WORLD);
        break;
    case RECEIVE_TYPED:
        MPI_Sendrecv(sent, 2 * size, MPI_PACKED, next, 0, received, 3, in, previous, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        memcpy(packed, remote, 2 * size);
        MPI_Unpack(packed, 2 * size, &position, received, 2, in, MPI_COMM_WORLD);
        break;
    case PERSISTENT:
        MPI_Recv_init(received, 2, in, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &requests[0]);
        MPI_Send_init(sent, 2, out, next, 1, MPI_COMM_WORLD, &requests[1]);
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        MPI_Request_free(&requests[0]);
        MPI_Request_free(&requests[1]);
        break;
    case BCAST:
        MPI_Bcast(rank == root ? sent : received, 2, rank == root ? out : in, root, MPI_COMM_WORLD);
        break;
    case GATHER:
        MPI_Gather(sent, 2, out, received, 2, in, root, MPI_COMM_WORLD);
        break;
    case SCATTERV:
        MPI_Scatterv(sent, counts, displacements, out, received, own_counts[0], in, root,
                     MPI_COMM_WORLD);
        break;
    case ALLGATHERV_IN_PLACE:
        MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, received, counts, displacements, in,
                       MPI_COMM_WORLD);
        break;
    case IALLTOALL:
        MPI_Ialltoall(sent, 2, out, received, 2, in, MPI_COMM_WORLD, requests);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
        break;
    case ALLTOALLV:
        MPI_Alltoallv(sent, counts, displacements, out, received, own_counts, displacements, in,
                      MPI_COMM_WORLD);
        break;
    case ALLTOALLW:
        MPI_Alltoallw(sent, pair_counts, offsets, types, received, pair_counts, offsets, types,
                      MPI_COMM_WORLD);
        break;
    case NEIGHBOR_ALLTOALL:
        MPI_Neighbor_alltoall(sent, 2, out, received, 2, in, line);
        break;
    case NEIGHBOR_ALLGATHERV:
        MPI_Neighbor_allgatherv(sent, 2, out, received, (int[]){2}, displacements, in,
                                directed_ring);
        break;
    case INTER_ALLGATHER:
        MPI_Allgather(sent, 1, out, received, 1, in, intercomm);
        break;
    case GET:
    case PUT:
        MPI_Win_fence(0, window);
        if (operation == GET)
            MPI_Get(received, 2, in, next, 3, 2, out, window);
        else
            MPI_Put(sent, 2, out, next, HALF / 4 + 1, 2, in, window);
        MPI_Win_fence(0, window);
        break;
    case REDUCE_SCATTER:
        MPI_Reduce_scatter(sent, received, counts, MPI_UNSIGNED_CHAR, MPI_BOR, MPI_COMM_WORLD);
        break;
    default:
        MPI_Scan(sent, received, 5, MPI_UNSIGNED_CHAR, MPI_BOR, MPI_COMM_WORLD);
    }
}

static void create_communicators(void)
{
    MPI_Comm half;

    MPI_Cart_create(MPI_COMM_WORLD, 1, (int[]){RANKS}, (int[]){0}, 0, &line);
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &previous, MPI_UNWEIGHTED, 1, &next,
                                   MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &directed_ring);
    MPI_Comm_split(MPI_COMM_WORLD, rank == 0, -rank, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, rank ? 0 : 2, 0, &intercomm);
    MPI_Win_create(arena, sizeof arena, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
}

int main(int argc, char **argv)
{
    const volatile unsigned *call_count = dlsym(RTLD_DEFAULT, "rrmpi_call");
    char path[32];

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    seed = atoi(argv[1]);
    next = (rank + 1) % RANKS;
    previous = (rank + RANKS - 1) % RANKS;
    create_communicators();
    sprintf(path, "flows.%d", rank);
    FILE *file = fopen(path, "w");
    fprintf(file, "%lu %d\n", (unsigned long)arena, HALF);
    for (int i = 0; i < atoi(argv[2]) * OPERATION_COUNT;) {
        MPI_Datatype out = create_type(choose(1, 3)), in;
        MPI_Aint lower_bound, extent;
        int root = choose(0, RANKS - 1);

        MPI_Type_get_extent(out, &lower_bound, &extent);
        MPI_Type_create_resized(out, 0, extent + 3, &in);
        MPI_Type_commit(&out);
        MPI_Type_commit(&in);
        for (int plane = 0; extent + 3 <= SLOT && plane < PLANES; plane++) {
            unsigned first_call = *call_count + 1;

            fill_arena(arena, rank, plane);
            run_operation(i % OPERATION_COUNT, out, in, root, plane);
            fprintf(file, "%d %u %u ", i % OPERATION_COUNT, first_call, *call_count);
            for (int j = 0; j < HALF; j++)
                fprintf(file, "%02x", arena[HALF + j]);
            fputc('\n', file);
        }
        i += extent + 3 <= SLOT;
        MPI_Type_free(&in);
        MPI_Type_free(&out);
    }
    fclose(file);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
