command_sources += files(
  'bundled.c', 'capnp.c', 'counter.c', 'disk_space.c', 'events.c', 'finalize.c', 'header.c',
  'killed_thread.c', 'limits.c', 'mapped_files.c', 'maps.c', 'payload_maps.c', 'recovery.c',
  'redacted_copy.c', 'redaction.c', 'rr.c', 'stream.c', 'unwind.c',
)
counterless_sources = files(
  'preload/capture.c', 'preload/checkpointing.c', 'preload/comparison.c', 'preload/counterless.c',
  'preload/deferral.c', 'preload/deferred_signals.c', 'preload/detour.c', 'preload/filter.c',
  'preload/landing.c', 'preload/position.c', 'preload/preload.c', 'preload/provisional_tag.c',
  'preload/search.c', 'preload/string_watch.c', 'preload/tracee.c', 'preload/tracing.c',
)
hooks_sources = files(
  'preload/compression.c', 'preload/quiet_replay.c', 'preload/socket_tables.c',
  'preload/debugger_launch.c', 'preload/descriptors.c', 'preload/preload.c', 'preload/replay_cpu.c',
  'preload/yield_registers.c',
)
observer_sources = files('preload/observer.c', 'preload/output_log.c', 'preload/preload.c')
durable_sources = files(
  'preload/durable.c', 'preload/preload.c', 'preload/signals.c', 'preload/syscall_snapshot.c',
)
