cli_sources += files('print.c', 'worker.c')
runtime_files += files(
  'rrmpi_bytecode.py', 'rrmpi_condition.py', 'rrmpi_print.py', 'rrmpi_syntax.py',
)
