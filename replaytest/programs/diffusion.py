"""usage: diffusion.py STEPS [SWEEPS]. Each step reads a field from a parallel HDF5 file, relaxes it, and writes it."""
import sys

import h5py
import numpy
from mpi4py import MPI

ROW_COUNT, COLUMN_COUNT = 512, 1024  # for each rank: 4 MiB

world = MPI.COMM_WORLD
rows = slice(world.rank * ROW_COUNT, (world.rank + 1) * ROW_COUNT)
previous_rank, next_rank = (world.rank - 1) % world.size, (world.rank + 1) % world.size
field = numpy.random.default_rng(world.rank).random((ROW_COUNT + 2, COLUMN_COUNT))
source = field[1:-1].copy()
with h5py.File("fields.h5", "w", driver="mpio", comm=world) as file:
    frames = file.create_dataset("field", (8, world.size * ROW_COUNT, COLUMN_COUNT), "f8")
    for step in range(int(sys.argv[1])):
        frames[step % 8, rows] = field[1:-1] + source
        field[1:-1] = frames[step % 8, rows] / 2
        for _ in range(int(sys.argv[2]) if sys.argv[2:] else 200):
            world.Sendrecv(field[1], previous_rank, recvbuf=field[-1], source=next_rank)
            world.Sendrecv(field[-2], next_rank, recvbuf=field[0], source=previous_rank)
            field[1:-1, 1:-1] = (field[:-2, 1:-1] + field[2:, 1:-1] + field[1:-1, :-2] + field[1:-1, 2:]) / 4
total = world.allreduce(field.sum())
if world.rank == 0:
    print(f"sum {total:.12e}")
