project('rrmpi', 'c', version: '0.1.0', license: 'MIT', meson_version: '>=1.0',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'])

if host_machine.system() != 'linux' or host_machine.cpu_family() != 'x86_64'
  error('rrmpi runs on x86-64 Linux only.')
endif

add_project_arguments('-D_GNU_SOURCE=', '-Wshadow', '-Wmissing-prototypes', language: 'c')
# Before glibc 2.34, these are not part of libc.
add_project_link_arguments('-pthread', '-ldl', '-lrt', language: 'c')
root = include_directories('.')
private_dir = get_option('libdir') / 'rrmpi'

# Each directory adds its files. The targets are defined here, so that they land side by side at the
# top of the build directory, where rrmpi finds its libraries and scripts.
command_sources = []
command_args = ['-DVERSION="@0@"'.format(meson.project_version())]
command_dependencies = [
  dependency('glib-2.0', version: '>=2.74', include_type: 'system'),
  dependency('jansson', version: '>=2.14'), dependency('libxxhash'), dependency('libelf'),
  dependency('libbrotlidec'), dependency('libbrotlienc'), dependency('threads'),
]
runtime_files = files('tools/get-rr', 'tools/debian.sh')

subdir('common')
subdir('shim')
subdir('support')
subdir('recording')
subdir('rr')
subdir('recorder')
subdir('analysis')
subdir('replay')
subdir('cli')

# Lazy binding would run the dynamic linker inside signal handlers.
shim = shared_library('rrmpi', shim_sources, link_with: common, c_args: shim_args,
  link_args: ['-Wl,-z,now', shim_link_args], link_depends: shim_link_depends,
  include_directories: root, gnu_symbol_visibility: 'hidden', install: true)
counterless = shared_module('rrmpi-counterless', counterless_sources, link_with: common,
  c_args: shim_args, include_directories: root, gnu_symbol_visibility: 'hidden', install: true,
  install_dir: private_dir)
hooks = shared_module('rrmpi-hooks', hooks_sources, 'rr/preload/system_libraries.c',
  link_with: common, c_args: shim_args, include_directories: root, gnu_symbol_visibility: 'hidden',
  install: true, install_dir: private_dir)
observer = shared_module('rrmpi-observer', observer_sources, link_with: common, c_args: shim_args,
  include_directories: root, gnu_symbol_visibility: 'hidden', install: true,
  install_dir: private_dir)
durable = shared_module('rrmpi-durable', durable_sources, link_with: common, c_args: shim_args,
  include_directories: root, dependencies: dependency('threads'), gnu_symbol_visibility: 'hidden',
  install: true, install_dir: private_dir)

command_library = static_library('command', command_sources, c_args: command_args,
  include_directories: root, dependencies: command_dependencies)
command = declare_dependency(link_with: [command_library, common], compile_args: command_args,
  include_directories: root, dependencies: command_dependencies)
rrmpi = executable('rrmpi', cli_sources, dependencies: command, install: true)

foreach file : runtime_files
  import('fs').copyfile(file, install: true, install_dir: private_dir)
endforeach

foreach directory : ['docs', 'examples']
  install_subdir(directory, install_dir: get_option('datadir') / 'doc/rrmpi')
endforeach

subdir('packaging')
subdir('shim/ch4/device')
subdir('replaytest')
