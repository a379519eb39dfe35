runtime_files += files('rrmpi_all.py', 'rrmpi_array.py', 'rrmpi_gdb.py', 'rrmpi_remote.py')
cli_sources += files(
  'binaries.c', 'client.c', 'cut_commands.c', 'describe.c', 'diversion.c', 'inspection.c',
  'library_list.c', 'listener.c', 'mpi_commands.c', 'origin_command.c', 'preview.c', 'server.c',
  'session.c',
)
