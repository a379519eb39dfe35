/* TCP has no SO_PEERCRED, but the kernel's socket tables have the owner of the peer's socket. */
#include "common/tcp_peer.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A table is not read atomically, so a row can be skipped while other sockets close. */
enum { MAX_ATTEMPTS = 3, ENDPOINT_SIZE = 40 };

union address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

/* In /proc/net/tcp6, an IPv4 address appears in its mapped form. */
static void format_endpoint(char *text, const union address *address, bool is_ipv6_table)
{
    const uint32_t *words = address->ipv6.sin6_addr.s6_addr32;

    if (address->any.sa_family == AF_INET)
        snprintf(text, ENDPOINT_SIZE, "%s%08X:%04X",
                 is_ipv6_table ? "0000000000000000FFFF0000" : "", address->ipv4.sin_addr.s_addr,
                 ntohs(address->ipv4.sin_port));
    else
        snprintf(text, ENDPOINT_SIZE, "%08X%08X%08X%08X:%04X", words[0], words[1], words[2],
                 words[3], ntohs(address->ipv6.sin6_port));
}

/* The owner of the established socket from `peer` to `local`, or -1. */
static long find_owner(const union address *peer, const union address *local, bool is_ipv6_table)
{
    char source[ENDPOINT_SIZE], destination[ENDPOINT_SIZE], key[3 * ENDPOINT_SIZE], row[256],
        owner[16] = "-1";
    FILE *table = fopen(is_ipv6_table ? "/proc/net/tcp6" : "/proc/net/tcp", "re");
    const char *match = NULL;

    if (!table)
        return -1;
    format_endpoint(source, peer, is_ipv6_table);
    format_endpoint(destination, local, is_ipv6_table);
    snprintf(key, sizeof key, ": %s %s 01 ", source, destination);
    while (!match && fgets(row, sizeof row, table))
        match = strstr(row, key);
    fclose(table);
    return match && sscanf(match + strlen(key), "%*s %*s %*s %15s", owner) == 1
               ? strtol(owner, NULL, 10)
               : -1;
}

bool is_tcp_peer_same_user(int fd)
{
    union address local = {0}, peer = {0};
    long owner = -1;

    if (getsockname(fd, &local.any, &(socklen_t){sizeof local}) != 0 ||
        getpeername(fd, &peer.any, &(socklen_t){sizeof peer}) != 0)
        return false;
    for (int attempt = 0; attempt < 2 * MAX_ATTEMPTS && owner < 0; attempt++)
        owner = find_owner(&peer, &local, attempt % 2);
    return owner == geteuid();
}
