# The MPICH device option: its unit tests, and the command that applies it to a source tree.

# mpidu_noshm.c is left out, as it compiles only inside MPICH.
noshm_sources = files(
  'noshm/noshm_deadline.c',
  'noshm/noshm_error.c',
  'noshm/noshm_hub.c',
  'noshm/noshm_node.c',
  'noshm/noshm_settings.c',
)

noshm_library = static_library('noshm', noshm_sources, build_by_default: false)
noshm_cmocka = dependency('cmocka', required: false, disabler: true)
foreach name : ['settings', 'hub', 'node']
  test('device ' + name,
    executable('test_noshm_' + name,
      'tests/test_' + name + '.c', 'tests/job.c',
      link_with: noshm_library,
      include_directories: 'noshm',
      dependencies: [noshm_cmocka, dependency('threads')],
    ),
    suite: 'unit',
    timeout: 60,
  )
endforeach

device_dir = get_option('datadir') / 'rrmpi' / 'device'
install_subdir('noshm', install_dir: device_dir)
install_subdir('patches', install_dir: device_dir)
install_data('rrmpi-patch-mpich', install_dir: device_dir, install_mode: 'rwxr-xr-x')
install_symlink('rrmpi-patch-mpich',
  pointing_to: get_option('prefix') / device_dir / 'rrmpi-patch-mpich',
  install_dir: get_option('bindir'),
)

if get_option('mpich_source') != ''
  patch_command = [find_program('rrmpi-patch-mpich'),
    meson.project_source_root() / get_option('mpich_source')]
  if get_option('mpich_prefix') != ''
    patch_command += ['--prefix', meson.project_source_root() / get_option('mpich_prefix'),
      '--build-dir', meson.current_build_dir() / 'mpich', '--', get_option('mpich_configure')]
  endif
  custom_target('mpich',
    command: patch_command,
    output: 'mpich.log',
    capture: true,
    depend_files: [noshm_sources, 'noshm/mpidu_noshm.c',
      'patches/common.patch', 'patches/mpich4.patch', 'patches/mpich5.patch'],
    build_by_default: true,
  )
elif get_option('mpich_prefix') != ''
  error('mpich_prefix needs mpich_source, the MPICH source tree to build.')
endif
