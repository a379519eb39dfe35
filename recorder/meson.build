command_sources += files(
  'background.c', 'cpu_binding.c', 'differences.c', 'exited_peer.c', 'inotify_quota.c',
  'mapping_monitor.c', 'omission.c', 'proc_files.c', 'signal_relay.c', 'snapshots.c',
  'supervisor.c', 'trace_growth.c', 'wrapper.c', 'writeback.c',
)
