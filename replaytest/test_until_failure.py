"""rrmpi run --until-failure keeps the run that fails or hangs, and never stops one that makes progress."""
import signal
import time

import pytest

from harness import FULL, MATRIX, RRMPI, choose_by_mode, wait_until


def start_until_failure(sandbox, rank_count, *arguments, **options):
    job = sandbox.create_job()
    job.process = sandbox.start(RRMPI, "run", "--until-failure", "-n", rank_count, "-o", job.directory,
                                *arguments, **options)
    return job


def test_chaos_reproduces_rare_race(sandbox, mpi):
    program, seconds = mpi.build("rare.c"), []
    for _ in range(choose_by_mode(1, 10)):
        start = time.monotonic()
        job = start_until_failure(sandbox, 3, "--chaos", program)
        result = sandbox.wait_for_exit(job.process, status=None, timeout=300)
        seconds.append(round(time.monotonic() - start))
        assert result.returncode and "blocks of 40 and 1 rows" in result.stdout
        assert "rare.c:20" in result.stdout.split("Backtrace of rank 0:")[1].split("\n\n")[0]
    print("seconds to the failure:", seconds)
    report = job.query_json("explain")
    assert report["verdict"] == "crash" and report["culprits"] == [0]
    job.verify(3)
    recorded = [line for line in (job.directory / "output.txt").read_text().splitlines(True)
                if line.startswith("step")]
    for _ in range(choose_by_mode(2, 10)):
        replay = sandbox.run_rrmpi("replay", job.directory, "--rank", 0, "--autopilot")
        assert replay.stdout == "".join(recorded) and "small < large" in replay.stderr


def test_keep_only_failing_run_and_repeat_stdin(sandbox, mpi):
    (sandbox.directory / "input").write_text("word\n")
    (sandbox.directory / "job1").mkdir()
    (sandbox.directory / "job1/.mine").touch()
    script = ('read line; echo "$line" >>seen; echo "run $(wc -l <seen)";'
              '"$0" && [ $(wc -l <seen) -lt 3 ] || exit 7')
    with open(sandbox.directory / "input") as stdin:
        job = start_until_failure(sandbox, 1, "sh", "-c", script, mpi.build("hello.c"), stdin=stdin)
    result = sandbox.wait_for_exit(job.process, status=7)
    assert "run 3 failed" in result.stderr and "run 2" not in result.stdout
    assert (sandbox.directory / "seen").read_text() == "word\n" * 3
    assert job.replay(0).startswith("run 3\n") and (job.directory / ".mine").exists()


def test_accept_mpirun_and_timeout_option_syntax(sandbox, mpi):
    result = sandbox.run_rrmpi("run", "-np", " 2", "--timeout", "0.01M", mpi.build("deadlock.c"),
                               status=124)
    assert "stopped the job after 0.6 s" in result.stderr


def test_delete_passing_runs(sandbox, mpi):
    job = start_until_failure(sandbox, 2, "--max-runs", 2, mpi.build("hello.c"))
    assert "2 runs passed" in sandbox.wait_for_exit(job.process).stderr and not job.directory.exists()
    job = start_until_failure(sandbox, 2, mpi.build("hello.c"))
    wait_until((job.directory / "rank-0").exists, "a run has started")
    job.process.send_signal(signal.SIGINT)
    assert "nothing is kept" in sandbox.wait_for_exit(job.process, status=-signal.SIGINT).stderr
    assert not job.directory.exists()
    sandbox.assert_no_processes()


@pytest.mark.on(*(MATRIX["mpi"] if FULL else ["debian-mpich", "debian-openmpi"]))
def test_detect_deadlock_without_timeout(sandbox, mpi):
    job = start_until_failure(sandbox, 3, mpi.build("deadlock.c"), env=mpi.environment)
    result = sandbox.wait_for_exit(job.process, status=124)
    assert "run 1 hung" in result.stderr and "deadlock.c:16" in result.stdout
    assert job.query_json("explain")["verdict"] == "deadlock"
    job.verify(3)


def test_slow_job_is_not_stopped(sandbox, mpi):
    jobs = [start_until_failure(sandbox, 2, "--max-runs", 1, mpi.build("slow.c"), scenario)
            for scenario in ("sleep", "compute", "compute-and-poll", "long-call", "thread")]
    for job in jobs:
        assert "1 run passed" in sandbox.wait_for_exit(job.process).stderr


if FULL:
    def test_detect_infinite_polling_and_mutex_deadlock(sandbox, mpi):
        jobs = [start_until_failure(sandbox, 2, mpi.build("slow.c"), scenario)
                for scenario in ("poll-forever", "lock-forever")]
        for job in jobs:
            assert "run 1 hung" in sandbox.wait_for_exit(job.process, status=124, timeout=200).stderr

    def test_report_infinite_loop_and_keep_run_on_sigint(sandbox, mpi):
        job = start_until_failure(sandbox, 2, mpi.build("slow.c"), "compute-forever")
        next(line for line in job.process.stderr if "rank 0 may be working" in line)
        job.process.send_signal(signal.SIGINT)
        sandbox.wait_for_exit(job.process, status=-signal.SIGINT)
        assert job.query_json("explain")["culprits"] == [0]
