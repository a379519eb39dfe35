shim_sources += files(
  'doorbell.c', 'handshake.c', 'readiness.c', 'remote.c', 'ring.c', 'socket_stream.c', 'table.c',
)
