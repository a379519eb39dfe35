#!/usr/bin/env bash
# Usage: hosts.sh N slurm.sh N COMMAND...
# Runs COMMAND with a Slurm cluster on the test hosts. The daemons exit with the hosts' namespaces.
set -euo pipefail

host_count=$1
shift
PATH=$PATH:/usr/sbin
state_directory=/run/slurm
mkdir -m 755 $state_directory /run/munge
export SLURM_CONF=$state_directory/slurm.conf
cat >$SLURM_CONF <<CONF
ClusterName=test
SlurmctldHost=launcher
SlurmUser=root
StateSaveLocation=$state_directory
SlurmctldPidFile=$state_directory/controller.pid
SlurmctldLogFile=$state_directory/controller.log
SlurmdSpoolDir=$state_directory/%n
SlurmdPidFile=$state_directory/%n.pid
SlurmdLogFile=$state_directory/%n.log
TmpFS=$state_directory/%n
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MailProg=/bin/true
SlurmdParameters=config_overrides
NodeName=h[1-$host_count] CPUs=2
PartitionName=all Nodes=ALL Default=YES
CONF
printf 'CgroupPlugin=cgroup/v1\n' >$state_directory/cgroup.conf

mungekey --create --keyfile $state_directory/key
munged --force --key-file $state_directory/key --log-file $state_directory/munge.log --seed-file $state_directory/seed
slurmctld
for i in $(seq "$host_count"); do
    "$RRMPI_TEST_SSH" "h$i" slurmd
done
for _ in $(seq 100); do
    [ "$(sinfo --noheader --states idle --format %D 2>/dev/null)" != "$host_count" ] || exec "$@"
    sleep 0.2
done
tail $state_directory/*.log >&2
exit 1
