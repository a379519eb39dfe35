#!/usr/bin/env bash
# Usage: hosts.sh N COMMAND...
# Runs COMMAND in a private network with test hosts h1..hN, each with its own address, host name
# and /dev/shm. `$RRMPI_TEST_SSH HOST COMMAND` replaces ssh. All processes exit with COMMAND.
set -euo pipefail

subnet=10.77.0

if [ "${1:-}" != --inside ]; then
    if [ $# -lt 2 ] || ! [[ $1 =~ ^[1-9][0-9]?$ ]]; then
        echo "Usage: hosts.sh N COMMAND..., where N is 1 to 99" >&2
        exit 2
    fi
    as_root=()
    [ "$(id -u)" = 0 ] || as_root=(--map-root-user)
    exec unshare "${as_root[@]}" --net --mount --uts --pid --mount-proc --kill-child \
        "$0" --inside "$@"
fi

host_count=$2
shift 2
PATH=$PATH:/usr/sbin:/sbin
mount -t tmpfs tmpfs /run
state_directory=/run/hosts
mkdir $state_directory

# Unless sysfs is remounted in a network namespace, UCX lists the host's interfaces.
mount -t sysfs sysfs /sys
hostname launcher
ip link set lo up
ip link add switch type bridge
ip address add $subnet.254/24 dev switch
ip link set switch up
printf '127.0.0.1 localhost\n%s.254 launcher\n' $subnet >$state_directory/names
for i in $(seq "$host_count"); do
    echo "$subnet.$i h$i" >>$state_directory/names
done
mount --bind $state_directory/names /etc/hosts

# A sleeping process holds each host's namespaces. UCX distinguishes hosts by their IPC namespace.
mkfifo $state_directory/ready
for i in $(seq "$host_count"); do
    unshare --net --mount --uts --ipc sh -c "echo >$state_directory/ready; exec sleep infinity" \
        </dev/null &>/dev/null &
    read -r <$state_directory/ready
    echo $! >"$state_directory/h$i"
    ip link add "port$i" type veth peer name eth0 netns $!
    ip link set "port$i" master switch up
    nsenter --target $! --net --mount --uts sh -ec "
        hostname h$i
        mount -t sysfs sysfs /sys
        mount -t tmpfs tmpfs /dev/shm
        ip link set lo up
        ip address add $subnet.$i/24 dev eth0
        ip link set eth0 up"
done

export RRMPI_TEST_SSH=$state_directory/ssh
cat >$RRMPI_TEST_SSH <<'SSH'
#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
namespace_pid=$(cat "/run/hosts/$1") || exit 255
shift
exec nsenter --target "$namespace_pid" --net --mount --uts --ipc sh -c "cd \"\$0\" && $*" "$PWD"
SSH
chmod +x $RRMPI_TEST_SSH

# This shell remains pid 1, to reap orphans and so that COMMAND has default signal handling.
"$@" <&0 &
wait $!
