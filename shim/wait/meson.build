shim_sources += files('chaos.c', 'sleep_loop.c', 'wait.c', 'yield.c')
