shim_sources = files(
  'devices.c', 'libc.c', 'policy.c', 'shim.c', 'ch4/ch4.c', 'ch4/pmi.c', 'ch4/pmi_reply.c',
  'guard/hooks.c', 'ofi/ofi.c', 'ompi/ompi.c', 'policy/apply.c', 'policy/eager_limit.c',
  'policy/gpu.c', 'policy/interface.c', 'ucx/ucx.c', 'ucx/wildcard.c',
)
subdir('hooks')
subdir('log')
subdir('pmpi')
subdir('transport')
subdir('wait')

# The shim defines open, read and the like itself, so libc's headers must not rename them.
shim_args = ['-U_FILE_OFFSET_BITS', '-U_FORTIFY_SOURCE']

shim_link_depends = files('librrmpi.map')
shim_link_args = ['-Wl,--version-script=' + meson.current_source_dir() / 'librrmpi.map']
