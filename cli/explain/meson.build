cli_sources += files('differences.c', 'explain.c', 'json.c', 'replay_end.c', 'text.c')
