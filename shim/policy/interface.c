/* Chooses the one network interface that MPI's TCP traffic uses. */
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/launcher.h"
#include "shim/policy.h"
#include "shim/policy/apply.h"

static struct in_addr get_ipv4_address(const struct sockaddr *address)
{
    return ((const struct sockaddr_in *)address)->sin_addr;
}

/* Launchers connect by host name, so an address that the name resolves to is reachable by peers. */
static bool is_address_of_host(struct in_addr address, const struct addrinfo *host)
{
    for (; host; host = host->ai_next)
        if (get_ipv4_address(host->ai_addr).s_addr == address.s_addr)
            return true;
    return false;
}

static bool has_default_route(const char *iface)
{
    FILE *routes = fopen("/proc/net/route", "re");
    char line[256], name[IFNAMSIZ + 1], destination[9];
    bool found = false;

    while (routes && !found && fgets(line, sizeof line, routes))
        found = sscanf(line, "%16s %8s", name, destination) == 2 && strcmp(name, iface) == 0 &&
                strcmp(destination, "00000000") == 0;
    if (routes)
        fclose(routes);
    return found;
}

static int score_interface(const struct ifaddrs *iface, const struct addrinfo *host)
{
    if (iface->ifa_flags & IFF_LOOPBACK)
        return 1;
    if (is_address_of_host(get_ipv4_address(iface->ifa_addr), host))
        return 5;
    if (has_default_route(iface->ifa_name))
        return 4;
    return iface->ifa_flags & IFF_RUNNING ? 3 : 2;
}

void choose_interface(void)
{
    char text[PATH_MAX], hostname[HOST_NAME_MAX + 1], available[256] = "";
    const char *requested = setting_get_text(SETTING_IFACE, text);
    bool is_single_host = launcher_get_info().is_single_host;
    struct addrinfo *host = NULL;
    struct ifaddrs *ifaces = NULL;
    int best_score = 0;

    if (!requested && !is_single_host && gethostname(hostname, sizeof hostname) == 0 &&
        getaddrinfo(hostname, NULL, &(struct addrinfo){.ai_family = AF_INET}, &host) != 0)
        host = NULL;
    getifaddrs(&ifaces);
    for (const struct ifaddrs *iface = ifaces; iface; iface = iface->ifa_next) {
        if (!iface->ifa_addr || iface->ifa_addr->sa_family != AF_INET ||
            !(iface->ifa_flags & IFF_UP))
            continue;
        size_t used = strlen(available);
        bool loopback = iface->ifa_flags & IFF_LOOPBACK;
        int score = requested        ? strcmp(requested, iface->ifa_name) == 0
                    : is_single_host ? 1 + loopback
                                     : score_interface(iface, host);

        snprintf(available + used, sizeof available - used, " %s", iface->ifa_name);
        if (score > best_score) {
            struct in_addr address = get_ipv4_address(iface->ifa_addr);

            best_score = score;
            policy.loopback = loopback;
            snprintf(policy.iface, sizeof policy.iface, "%s", iface->ifa_name);
            inet_ntop(AF_INET, &address, policy.address, sizeof policy.address);
        }
    }
    freeifaddrs(ifaces);
    if (host)
        freeaddrinfo(host);
    if (!best_score && requested)
        shim_fail(
            "RRMPI_IFACE is '%s', but the interfaces that are up with an IPv4 address are:%s.",
            requested, available);
    if (!best_score)
        shim_fail("no network interface is up. MPI needs at least lo: run 'ip link set lo up'.");
}
