bin_to_lib = run_command('realpath', '-m', '--relative-to',
  get_option('prefix') / get_option('bindir'), get_option('prefix') / get_option('libdir'),
  check: true).stdout().strip()
command_args += '-DBIN_TO_LIB="@0@"'.format(bin_to_lib)
command_sources += files('digest.c', 'files.c', 'json.c', 'memory.c', 'subprocess.c', 'support.c')
