shim_sources += files(
  'abi.c', 'call_stack.c', 'capture_point.c', 'contexts.c', 'datatypes.c', 'definitions.c',
  'details.c', 'errors.c', 'function.c', 'handles.c', 'journal.c', 'layouts.c', 'lifecycle.c', 'local_peers.c',
  'python.c', 'requests.c', 'sites.c', 'spawn.c', 'standard_send.c', 'topologies.c', 'transfers.c',
  'output.c', 'unlisted.c', 'weak.c', 'windows.c', 'wrappers.c', 'writer.c',
)
