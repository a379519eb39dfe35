! Calls work between MPI calls, for random_moves.py.
subroutine work(seed) bind(c)
  implicit none
  integer(4), value :: seed
  integer(8) :: cells(8)
  common /cells/ cells
  bind(c) :: /cells/
  integer :: i

  do i = 1, 7
    cells(mod(i + seed, 8) + 1) = cells(mod(i, 8) + 1) + mix_value(i * seed)
  end do
  cells(2:4) = cells(2:4) + seed
contains
  integer function mix_value(number)
    integer, intent(in) :: number

    mix_value = int(sqrt(real(number)) * 7)
  end function
end subroutine

program serial
  implicit none
  include 'mpif.h'
  interface
    subroutine work(seed) bind(c)
      integer(4), value :: seed
    end subroutine
  end interface
  integer :: seed, error

  call MPI_Init(error)
  do seed = 1, 3
    call work(seed)
    call MPI_Barrier(MPI_COMM_WORLD, error)
  end do
  call MPI_Finalize(error)
end program
