common_sources = files(
  'chunk_digest.c', 'differences.c', 'identity.c', 'instruction.c', 'ioctl_proxy.c', 'launcher.c',
  'mappings.c', 'message.c', 'settings.c', 'supervisor_message.c', 'tcp_peer.c',
)
common = static_library('common', common_sources, include_directories: root, pic: true,
  gnu_symbol_visibility: 'hidden')
