import('pkgconfig').generate(shim, description: 'Time-travel debugging for MPI', variables: [
  'rrmpi=' + ('${prefix}' / get_option('bindir') / 'rrmpi'), 'preload=${libdir}/librrmpi.so',
])

install_data('completion.bash', rename: 'rrmpi',
  install_dir: get_option('datadir') / 'bash-completion/completions')

scdoc = find_program('scdoc', required: get_option('man'), disabler: true)
foreach page : ['rrmpi.1', 'librrmpi.7']
  text = custom_target(input: page + '.scd', output: page + '.txt', capture: true,
    command: [rrmpi, 'manual', '@INPUT@'], build_by_default: false)
  custom_target(input: text, output: page, command: scdoc, feed: true, capture: true,
    install: true, install_dir: get_option('mandir') / 'man' + page.split('.')[1])
endforeach
