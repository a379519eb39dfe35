subdir('check')
command_sources += files(
  'absent_ranks.c', 'alignment.c', 'analysis.c', 'arguments.c', 'blocks.c', 'causes.c',
  'channels.c', 'clock.c', 'collectives.c', 'consistent_cut.c', 'contexts.c', 'datatypes.c',
  'definitions.c', 'demangle.c', 'dependencies.c', 'different_stacks.c', 'epochs.c', 'extensions.c',
  'failure.c', 'final_state.c', 'first_difference.c', 'flows.c', 'fortran_lines.c', 'hang.c',
  'hang_monitor.c', 'leak_causes.c', 'messages.c', 'mismatch.c', 'one_sided.c', 'output_reports.c',
  'partners.c', 'preceding_errors.c', 'reader.c', 'requests.c', 'source_files.c', 'symbols.c',
  'unmatched_sends.c', 'user_frames.c', 'value_comparison.c', 'values.c', 'verdict.c',
)
command_dependencies += dependency('libdw', version: '>=0.188')
