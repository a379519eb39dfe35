shim_sources += files(
  'clock.c', 'cpus.c', 'dlclose.c', 'early.c', 'io.c', 'ioctl.c', 'poll.c', 'rdma.c', 'sockets.c',
  'threads.c', 'yield.c',
)
