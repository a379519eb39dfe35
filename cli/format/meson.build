cli_sources += files('calls.c', 'findings.c', 'origin.c', 'progress_bar.c', 'values.c')
