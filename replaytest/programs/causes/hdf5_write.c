/* Rank 1 skips a collective write, and flushes the file instead. */
#include <hdf5.h>

int main(int argc, char **argv)
{
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS), transfer = H5Pcreate(H5P_DATASET_XFER);
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
    hid_t file = H5Fcreate("field.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
    hid_t field =
        H5Dcreate2(file, "field", H5T_NATIVE_INT, H5Screate_simple(1, &(hsize_t){1}, NULL),
                   H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    puts("started");
    fflush(stdout);
    if (rank == 1)
        H5Fflush(file, H5F_SCOPE_GLOBAL); /* extra call */
    else
        H5Dwrite(field, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, transfer, &rank); /* expected call */
    MPI_Finalize();
}
