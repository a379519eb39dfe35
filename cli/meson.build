cli_sources = files(
  'check.c', 'distribute.c', 'doctor.c', 'errors.c', 'info.c', 'launch.c', 'main.c', 'manual.c',
  'nan.c', 'pack.c', 'pack_secrets.c', 'program.c', 'record.c', 'replay.c', 'restore.c', 'rr.c',
  'run.c', 'standard_output.c', 'until_failure.c', 'verify.c',
)
subdir('diff')
subdir('explain')
subdir('format')
subdir('gdb')
subdir('log')
subdir('print')
subdir('timeline')
