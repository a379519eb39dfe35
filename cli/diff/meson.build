cli_sources += files('diff.c', 'json.c', 'text.c')
