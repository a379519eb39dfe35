"""Jobs over test hosts, each with its own address, name and /dev/shm."""
import shutil

import pytest

from harness import FULL, MATRIX, RRMPI, TEST_DIRECTORY

RANK_HOSTS = ["h1"] * 3 + ["h2"] * 2 + ["h3"]
HOSTS_ARGV = [TEST_DIRECTORY / "hosts.sh", 3]


def get_rank_hosts(job):
    return [rank["host"] for rank in job.query_json("info")["ranks"]]


@pytest.mark.on(*(MATRIX["mpi"] if FULL else ["mpich4-ucx", "intel", "openmpi5"]))
def test_record_uneven_rank_distribution(sandbox, mpi):
    """The ranks replay outside the namespaces, without the job's network."""
    job = sandbox.create_job()
    job.result = sandbox.run(*HOSTS_ARGV, *mpi.get_multihost_argv(RANK_HOSTS), *job.get_record_argv(),
                             mpi.build("bench.c"), "halo",
                             10, 300000, env=mpi.environment)
    assert get_rank_hosts(job) == RANK_HOSTS
    job.check_replay(6)


def test_merge_per_host_directories(sandbox, mpi):
    job = sandbox.create_job()
    job.result = sandbox.run(*HOSTS_ARGV, *mpi.get_multihost_argv(RANK_HOSTS), "sh", "-c",
                             f'exec {RRMPI} record -o "$(hostname)" {mpi.build("race.c")}')
    assert "files are not here" in sandbox.run_rrmpi("verify", "h1", status=1).stdout
    job.directory.mkdir()
    for host in sorted(set(RANK_HOSTS)):
        sandbox.run("cp", "-rf", f"{host}/.", job.directory)
        shutil.rmtree(sandbox.directory / host)
    job.check_replay(6)


@pytest.mark.parametrize("fault", [
    "ip link set port3 down",
    'for p in /proc/[0-9]*; do [ "$p/ns/net" -ef "/proc/$(cat /run/hosts/h3)/ns/net" ] && '
    'echo "${p#/proc/}"; done | xargs kill -KILL'], ids=["disconnected", "killed"])
def test_keep_recording_after_host_failure(sandbox, mpi, fault):
    """The launcher itself may wait indefinitely for the failed host."""
    job = sandbox.create_job()
    script = f'''
        "$@" >output & launcher=$!
        until find {job.directory}/rank-4/rrmpi-journal -size +64k 2>&- | grep -q .; do sleep 0.1; done
        {fault}
        sleep 1
        kill $launcher
        for rank in 0 1 2 3 4; do flock {job.directory}/.rank-$rank.lock true; done'''
    sandbox.run(*HOSTS_ARGV, "bash", "-c", script, "-", *mpi.get_multihost_argv(RANK_HOSTS), *job.get_record_argv(),
                mpi.build("bench.c"), "halo", 10**9, 8)
    assert job.query_json("verify", "--ranks", "0-4")["ok"]
    assert "MPI_Allreduce" in sandbox.run_rrmpi("log", job.directory, "--rank", 4).stdout


def test_select_network_interface(sandbox, mpi):
    """Each host also has an unconnected interface, which has the default route."""
    setup_script = '''
        for i in 1 2; do
            $RRMPI_TEST_SSH h$i "ip link add unconnected0 type veth peer name unconnected1 &&
                ip link set unconnected1 up &&
                ip address add 10.78.0.$i/24 dev unconnected0 && ip link set unconnected0 up &&
                ip route add default dev unconnected0"
        done
        exec "$@"'''

    def record_on_hosts(hosts, status=0, **env):
        job = sandbox.create_job()
        job.result = sandbox.run(TEST_DIRECTORY / "hosts.sh", 2, "sh", "-ec", setup_script, "-",
                                 *mpi.get_multihost_argv(hosts),
                                 *job.get_record_argv(), mpi.build("inspect.c"), env=env, status=status)
        return job

    assert record_on_hosts(["h1", "h2"]).get_inspected_values("listens") == [(0, "10.77.0.1"), (1, "10.77.0.2")]
    job = record_on_hosts(["h2", "h2"], RRMPI_IFACE="unconnected0")
    assert job.get_inspected_values("listens") == [(0, "10.78.0.2"), (1, "10.78.0.2")]
    assert "IPv4 address are: lo" in record_on_hosts(["h1"], None, RRMPI_IFACE="eth7").result.stderr
