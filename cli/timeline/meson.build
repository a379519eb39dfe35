cli_sources += files('clock.c', 'model.c', 'otf2.c', 'page.c', 'perfetto.c', 'timeline.c')
command_dependencies += [dependency('otf2', version: '>=3.0'), dependency('zlib')]
runtime_files += files(
  'timeline-controls.js', 'timeline-data.js', 'timeline-view.js', 'timeline.html',
)
