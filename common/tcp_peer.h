/* Authenticates the local peer of a TCP connection by its user ID. */
#pragma once

#include <stdbool.h>

/* False also if the peer is on another host, or if the kernel's socket tables cannot be read. */
bool is_tcp_peer_same_user(int fd);
