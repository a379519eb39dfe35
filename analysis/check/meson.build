command_sources += files(
  'arguments.c', 'check.c', 'collectives.c', 'conflicts.c', 'epochs.c', 'failures.c', 'leaks.c',
  'messages.c', 'overlaps.c', 'pending.c', 'report.c', 'samples.c', 'schedule.c', 'signatures.c',
)
