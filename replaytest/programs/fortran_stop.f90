! Stops with an error, for which the runtime prints a backtrace.
program fortran_stop
  use mpi
  implicit none
  integer :: status
  call MPI_Init(status)
  error stop 3
end program
