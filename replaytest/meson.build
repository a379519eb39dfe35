# One cmocka program for each file in unit/. The replay suite, which takes rr and MPI, is pytest's.
cmocka = dependency('cmocka', required: false, disabler: true)
pmi_reply = files('../shim/ch4/pmi_reply.c')

# The shim's sources that tests named shim_* can call. They must not define any libc hook.
shim_units = static_library('shim_units',
  '../shim/libc.c', '../shim/shim.c', '../shim/log/log_file.c', '../shim/log/payload_log.c',
  '../shim/log/budget.c', '../shim/log/send_log.c', '../shim/log/trampoline.c',
  '../shim/transport/doorbell.c', '../shim/transport/ring.c',
  c_args: shim_args, include_directories: root, link_with: common, build_by_default: false)
shim_test = declare_dependency(link_with: shim_units, include_directories: root)

foreach file : run_command('find', 'unit', '-name', '*.c', check: true).stdout().split()
  name = import('fs').stem(file)
  tested = name.startswith('shim_') ? shim_test : command
  test(name, executable('test_' + name, file, pmi_reply, dependencies: [tested, cmocka]),
    timeout: 60)
endforeach
subdir('fuzz')
