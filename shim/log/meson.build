shim_sources += files('budget.c', 'log_file.c', 'payload_log.c', 'send_log.c', 'trampoline.c')
