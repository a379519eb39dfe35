! Heat conduction by conjugate gradients. Usage: conduction FAULT, where FAULT is none, nan or bit.
! The last rank applies it to an interior cell, far from any value that it sends.
module conduction_solver
    use mpi
    implicit none
    integer, parameter :: n = 48
    integer :: rank, rank_count, error
contains
    subroutine apply_operator(x, y)
        real(8), intent(inout) :: x(0:, 0:)
        real(8), intent(out) :: y(:, :)
        integer :: up, down
        up = mod(rank + 1, rank_count)
        down = mod(rank + rank_count - 1, rank_count)
        call MPI_Sendrecv(x(1, n), n, MPI_DOUBLE_PRECISION, up, 0, x(1, 0), n, MPI_DOUBLE_PRECISION, &
                          down, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
        call MPI_Sendrecv(x(1, 1), n, MPI_DOUBLE_PRECISION, down, 1, x(1, n + 1), n, MPI_DOUBLE_PRECISION, &
                          up, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
        y = 5 * x(1:n, 1:n) - x(0:n - 1, 1:n) - x(2:n + 1, 1:n) - x(1:n, 0:n - 1) - x(1:n, 2:n + 1)
    end subroutine

    real(8) function sum_products(x, y)
        real(8), intent(in) :: x(:, :), y(:, :)
        real(8) :: local_sum
        local_sum = sum(x * y)
        call MPI_Allreduce(local_sum, sum_products, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
    end function

    subroutine solve_step(field)
        real(8), intent(inout) :: field(:, :)
        real(8) :: residual(n, n), direction(0:n + 1, 0:n + 1), product(n, n), norm, previous_norm, factor
        integer :: iteration
        residual = field
        field = 0
        direction = 0
        direction(1:n, 1:n) = residual
        norm = sum_products(residual, residual)
        do iteration = 1, 8
            call apply_operator(direction, product)
            factor = norm / sum_products(direction(1:n, 1:n), product)
            field = field + factor * direction(1:n, 1:n)
            residual = residual - factor * product
            previous_norm = norm
            norm = sum_products(residual, residual)
            direction(1:n, 1:n) = residual + norm / previous_norm * direction(1:n, 1:n)
        end do
    end subroutine
end module

program conduction
    use conduction_solver
    implicit none
    real(8), allocatable :: field(:, :)
    character(8) :: fault
    integer :: step, i, j
    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    call MPI_Comm_size(MPI_COMM_WORLD, rank_count, error)
    call get_command_argument(1, fault)
    field = reshape([((2 + sin(0.3d0 * i + 0.7d0 * j + rank), i = 1, n), j = 1, n)], [n, n])
    do step = 1, 6
        field = field + 0.01d0 * exp(-field) ! the source
        if (step == 3 .and. rank == rank_count - 1) then
            if (fault == 'nan') field(20, 25) = sqrt(1 - field(20, 25)) ! the square root
            if (fault == 'bit') field(20, 25) = nearest(field(20, 25), 1d0) ! flips a bit
        end if
        call solve_step(field)
    end do
    if (rank == 0) print *, field(20, 25)
    call MPI_Finalize(error)
end program
