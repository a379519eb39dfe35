command_sources += files(
  'job.c', 'journal_progress.c', 'metadata.c', 'output_log.c', 'pack.c', 'paths.c', 'payloads.c',
  'protection.c', 'rank_list.c', 'rank_lock.c', 'recording.c', 'secrets.c', 'snapshots.c',
  'unpack.c', 'journal_file.c',
)
command_dependencies += dependency('libarchive', version: '>=3.6')
command_dependencies += dependency('libzstd')
