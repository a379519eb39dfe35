! Adds up the ranks through mpif.h, the mpi module or mpi_f08, as BINDING is 0, 1 or 2.
program add_up
#if BINDING == 1
  use mpi
#elif BINDING == 2
  use mpi_f08
#endif
  implicit none
#if BINDING == 0
  include 'mpif.h'
#endif
  integer :: rank, total, error

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Allreduce(rank, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  print '(a,i0,a,i0,a,f0.6)', 'rank ', rank, ' has the sum ', total, ' at ', MPI_Wtime()
  call MPI_Finalize(error)
end program
