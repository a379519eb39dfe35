! A NaN from the last rank's acos reaches a strided halo a few steps later.
program stencil
  use mpi
  implicit none
  integer, parameter :: n = 16
  real(8), allocatable :: u(:,:), next(:,:)
  integer :: rank, ranks, row, step, ierr
  call MPI_Init(ierr)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierr)
  call MPI_Type_vector(n, 1, n + 2, MPI_DOUBLE_PRECISION, row, ierr)
  call MPI_Type_commit(row, ierr)
  allocate(u(0:n+1, 0:n+1), next(n, n))
  u = 1
  do step = 1, 400
    if (rank == ranks - 1) u(2, 7) = acos(step / 300d0) ! the arc cosine
    next = 0.25d0 * (u(0:n-1, 1:n) + u(2:n+1, 1:n) + u(1:n, 0:n-1) + u(1:n, 2:n+1))
    u(1:n, 1:n) = next
    call MPI_Sendrecv(u(1, 1), 1, row, mod(rank + 1, ranks), 0, u(n + 1, 1), 1, row, &
                      mod(rank + ranks - 1, ranks), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierr)
  end do
  call MPI_Finalize(ierr)
end program
