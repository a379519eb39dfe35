"""Failures of an mpi4py program. The argument names one; rank 1 is the culprit."""
import subprocess
import sys
from mpi4py import MPI  # import

world = MPI.COMM_WORLD


def synchronize():
    world.Barrier()  # barrier


def compute_größe(rank):
    return 1 / (rank - 1)  # division


def run(failure):
    synchronize()  # first
    synchronize()  # second
    if failure == "child":
        print("started", flush=True)
        subprocess.run([sys.executable, __file__, "none"], close_fds=False)
    try:
        print("started", flush=True)
        compute_größe(world.rank)
    except ZeroDivisionError:
        if failure == "uncaught":
            raise
        synchronize()  # handler
    world.Recv(bytearray(1), source=1)


run(sys.argv[1])  # run
