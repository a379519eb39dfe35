"""Adds up the ranks. Python loads MPI with dlopen, without RTLD_GLOBAL."""
import os

from mpi4py import MPI

world = MPI.COMM_WORLD
os.write(1, f"rank {world.rank} has the sum {world.allreduce(world.rank)} at {MPI.Wtime()}\n".encode())
