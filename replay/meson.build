command_sources += files(
  'address_space.c', 'allocations.c', 'backtrace.c', 'broker_socket.c', 'buffer_check.c',
  'buffer_samples.c', 'cache_eviction.c', 'call_markers.c', 'capture_pipe.c', 'checkpoints.c',
  'comparison.c', 'condition.c', 'contributions.c', 'control_flow.c', 'delivery.c', 'difference_origin.c', 'hit_history.c', 'engine.c',
  'execution.c', 'group.c', 'group_member.c', 'instruction_effect.c', 'last_definition.c',
  'last_store.c', 'local_flow.c', 'loop_skip.c', 'machine_code.c', 'memory_capture.c', 'modules.c',
  'nan.c', 'nan_messages.c', 'nan_output.c', 'nan_occurrence.c', 'operation.c', 'origin.c',
  'output_seek.c', 'parallel.c', 'position.c', 'probe.c', 'probe_code.c', 'process.c',
  'redaction_check.c', 'restore.c', 'reverse.c', 'rsp_connection.c', 'scan.c', 'seek.c',
  'streaming.c', 'target.c', 'variable_layout.c', 'verification.c',
)
command_dependencies += [meson.get_compiler('c').find_library('Zydis', has_headers: 'Zydis/Zydis.h')]
