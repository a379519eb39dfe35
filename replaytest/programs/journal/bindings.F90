! Rank 0 sends to rank 1 through one of Fortran's bindings.
program bindings
#ifdef MODERN
  use mpi_f08
  type(MPI_Request) :: request
#else
  include 'mpif.h'
  integer :: request
#endif
  integer :: rank, error, value

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  value = rank
  if (rank == 0) then
    call MPI_Send(value, 1, MPI_INTEGER, 1, 3, MPI_COMM_WORLD, error)
  else
    call MPI_Irecv(value, 1, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, request, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  end if
  call MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
end program
