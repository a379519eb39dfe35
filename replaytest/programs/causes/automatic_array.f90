! An automatic array of 48 MB, in a procedure that -O2 inlines.
program automatic_array
  use mpi
  implicit none
  integer :: ierr, rank_count
  call MPI_Init(ierr)
  call MPI_Comm_size(MPI_COMM_WORLD, rank_count, ierr)
  call smooth_field(6000000 * rank_count) ! call
  call MPI_Finalize(ierr)
contains
  subroutine smooth_field(cell_count)
    integer, intent(in) :: cell_count
    real(8) :: field(cell_count)
    field = cell_count
    print *, sum(field)
  end subroutine
end program
