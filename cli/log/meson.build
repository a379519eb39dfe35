cli_sources += files('log.c', 'summary.c', 'values.c')
