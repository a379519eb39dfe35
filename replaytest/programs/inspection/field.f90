! Hot loops over each kind of Fortran array. Each has one negative element.
module state
    implicit none
    type block_type
        integer :: id
        real(8), allocatable :: cells(:, :)
    end type
    real(8), allocatable :: field(:, :), unused(:)
    real(8) :: total = 0
end module

subroutine add_explicit(values, row_count, column_count)
    use state
    implicit none
    integer :: row_count, column_count, i, j
    real(8) :: values(0:row_count, column_count)
    do j = 1, column_count
        do i = 0, row_count
            total = total + values(i, j) ! explicit shape
        end do
    end do
end subroutine

program main
    use mpi
    use state
    use ieee_arithmetic
    implicit none
    type(block_type) :: block
    integer :: error, sweep
    call MPI_Init(error)
    allocate(field(0:399, 300), block%cells(400, 300))
    field = 1
    block%cells = 2
    do sweep = 1, 10
        if (sweep == 10) then
            field(17, 250) = -3
            block%cells(18, 250) = ieee_value(1d0, ieee_quiet_nan)
        end if
        call add_explicit(field, 399, 300)
        call add_assumed(field(1::2, :), block)
    end do
    call MPI_Finalize(error) ! end of the run
contains
    subroutine add_assumed(values, block)
        real(8) :: values(:, :)
        type(block_type) :: block
        integer :: i, j
        do j = 1, size(values, 2)
            do i = 1, size(values, 1)
                total = total + values(i, j) ! assumed shape
            end do
        end do
    end subroutine
end program
