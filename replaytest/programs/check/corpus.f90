! MPI errors for `rrmpi check`, on 3 ranks. corpus.c describes the comments.
module scenarios
  use mpi
  implicit none
  integer, parameter :: world = MPI_COMM_WORLD
  integer :: rank, code, request, status(MPI_STATUS_SIZE)
  integer, volatile :: values(64) = 0, results(64) = 0
contains
  subroutine send_integers(count, destination)
    integer, intent(in) :: count, destination
    call MPI_Send(values, count, MPI_INTEGER, destination, 0, world, code)
  end subroutine

  subroutine receive_integers(count, source)
    integer, intent(in) :: count, source
    call MPI_Recv(results, count, MPI_INTEGER, source, 0, world, status, code)
  end subroutine

  subroutine pass_invalid_arguments()
    if (rank /= 0) return
    ! error: invalid_argument
    call MPI_Send(values, 1, MPI_INTEGER, 3, 0, world, code)
    ! error: invalid_argument
    call MPI_Send(values, -3, MPI_INTEGER, 1, 0, world, code)
    ! error: invalid_argument
    call MPI_Recv(results, 1, MPI_INTEGER, 1, -9, world, status, code)
  end subroutine

  subroutine mismatch_data()
    integer :: i
    if (rank == 0) then
      do i = 1, 2
        call send_integers(4, 1)
      end do
    else if (rank == 1) then
      ! error: type_mismatch
      call MPI_Recv(results, 4, MPI_REAL, 0, 0, world, status, code)
      ! error: truncation
      call MPI_Recv(results, 3, MPI_INTEGER, 0, 0, world, status, code)
    end if
    ! error: collective_mismatch
    call MPI_Allreduce(values, results, 1, MPI_INTEGER, merge(MPI_MAX, MPI_SUM, rank == 1), world, code)
    ! error: type_mismatch
    call MPI_Bcast(values, 2, merge(MPI_REAL, MPI_INTEGER, rank == 2), 0, world, code)
  end subroutine

  subroutine receive_into(buffer, count)
    integer :: buffer(*), count
    ! error: buffer_overrun
    call MPI_Recv(buffer, count, MPI_INTEGER, 0, 0, world, status, code)
  end subroutine

  subroutine misplace_buffers()
    integer :: local(200), i
    integer, save :: saved(4)
    integer, allocatable :: allocated_values(:)
    allocate (allocated_values(10))
    if (rank == 0) then
      do i = 1, 6
        call send_integers(1, 1)
      end do
    else if (rank == 1) then
      call MPI_Irecv(results, 4, MPI_INTEGER, 0, 0, world, request, code)
      ! error: buffer_overlap
      call MPI_Recv(results(4), 4, MPI_INTEGER, 0, 0, world, status, code)
      call MPI_Wait(request, status, code)
      call receive_into(allocated_values, 12)
      call MPI_Recv(local, 200, MPI_INTEGER, 0, 0, world, status, code)
      ! error: buffer_overrun
      call MPI_Recv(local, 201, MPI_INTEGER, 0, 0, world, status, code)
      ! error: buffer_overrun
      call MPI_Recv(saved, 5, MPI_INTEGER, 0, 0, world, status, code)
    end if
  end subroutine

  subroutine change_pending_buffers()
    integer :: i, requests(2)
    integer, allocatable :: allocated_values(:)
    allocate (allocated_values(4), source=0)
    if (rank == 0) then
      ! error: buffer_modified
      call MPI_Isend(values, 4, MPI_INTEGER, 1, 0, world, request, code)
      values(2) = values(2) + 1
      call MPI_Wait(request, status, code)
      ! error: buffer_freed
      call MPI_Isend(allocated_values, 4, MPI_INTEGER, 1, 0, world, request, code)
      deallocate (allocated_values)
      call MPI_Wait(request, status, code)
      ! These two requests may share a handle. The second buffer is free after its own wait.
      do i = 1, 2
        call MPI_Isend(values(i), 1, MPI_INTEGER, 1, 0, world, requests(i), code)
      end do
      call MPI_Wait(requests(2), status, code)
      values(2) = values(2) + 1
      call MPI_Wait(requests(1), status, code)
    else if (rank == 1) then
      do i = 1, 4
        call receive_integers(4, 0)
      end do
    end if
  end subroutine

  subroutine misorder_messages()
    integer :: i
    ! error: potential_deadlock
    call MPI_Send(values, 1, MPI_INTEGER, mod(rank + 1, 3), 0, world, code)
    call receive_integers(1, mod(rank + 2, 3))
    call MPI_Barrier(world, code)
    if (rank /= 0) call send_integers(1, 0)
    do i = 1, merge(2, 0, rank == 0)
      ! warning: wildcard_race
      call MPI_Recv(results, 1, MPI_INTEGER, MPI_ANY_SOURCE, 0, world, status, code)
    end do
  end subroutine

  subroutine misuse_window()
    integer, save :: memory(8)
    integer :: window
    integer(MPI_ADDRESS_KIND), parameter :: first = 0, byte_count = 32
    call MPI_Win_create(memory, byte_count, 4, MPI_INFO_NULL, world, window, code)
    call MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN, code)
    ! error: epoch
    if (rank == 1) call MPI_Get(results, 1, MPI_INTEGER, 0, first, 1, MPI_INTEGER, window, code)
    call MPI_Win_fence(0, window, code)
    ! error: window_conflict
    call MPI_Put(values, 1, MPI_INTEGER, 0, first, 1, MPI_INTEGER, window, code)
    call MPI_Win_fence(0, window, code)
    call MPI_Win_free(window, code)
  end subroutine

  subroutine omit_calls()
    integer :: datatype, comm
    ! warning: leak
    call MPI_Type_contiguous(2, MPI_INTEGER, datatype, code)
    ! warning: leak
    call MPI_Comm_dup(world, comm, code)
    if (rank == 0) then
      ! error: unmatched_send
      call MPI_Send(values, 1, MPI_INTEGER, 1, 99, world, code)
      ! error: missing_wait
      call MPI_Isend(values, 1, MPI_INTEGER, 2, 0, world, request, code)
      ! error: missing_call
      call MPI_Bcast(values, 1, MPI_INTEGER, 0, comm, code)
    else if (rank == 2) then
      call receive_integers(1, 0)
    end if
  end subroutine
end module

program corpus
  use scenarios
  implicit none
  call MPI_Init(code)
  call MPI_Comm_rank(world, rank, code)
  call MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN, code)
  call misuse_window()
  call pass_invalid_arguments()
  call mismatch_data()
  call misplace_buffers()
  call change_pending_buffers()
  call misorder_messages()
  call omit_calls()
  call MPI_Barrier(world, code)
  call MPI_Finalize(code)
end program
