"""Recording on a GPU node, with a mock runtime, a mock GPU-aware MPI and regular files as the devices."""
import pytest

from harness import choose_by_mode, compile_program, get_private_mount_argv, sample_cases

HIDDEN_GPU_MESSAGE = "the GPU was hidden, because rr cannot replay its memory accesses"


def get_mock_devices_argv(device_files):
    """Returns an argv prefix that runs a command with these files in /dev."""
    return get_private_mount_argv("mkdir -p dev/shm dev/infiniband && cd dev && "
                                  f"touch null zero urandom {device_files} && "
                                  "for name in null zero urandom; do mount --bind /dev/$name $name; done && "
                                  "ln -s /proc/self/fd fd && cd .. && mount --rbind dev /dev")


def record_gpu_ranks(sandbox, mpi, rank_count, first_gpu_rank, always_probes=False, **options):
    runtime = compile_program("mock_gpu.c", ["-shared", "-fPIC", "-O1", "-D_FORTIFY_SOURCE=2"])
    return sandbox.record(mpi, rank_count, mpi.build("gpu_ranks.c", libraries=[runtime]), first_gpu_rank,
                          argv_prefix=get_mock_devices_argv("nvidiactl kfd"),
                          env={"MOCK_MPI_ALWAYS_PROBES": "1"} if always_probes else {}, **options)


def test_record_cpu_program_with_gpu_aware_mpi(sandbox, mpi):
    job = record_gpu_ranks(sandbox, mpi, 1, first_gpu_rank=1, always_probes=True)
    assert job.result.stdout == "rank 0: 0 of 0 GPUs, GPU-aware 0\n" and "GPU" not in job.result.stderr
    job.check_replay(1)


@pytest.mark.parametrize("always_probes", sample_cases([True, False], 2))
def test_explain_missing_gpu(sandbox, mpi, always_probes):
    """If MPI has already started the runtime, the program's own request opens no device."""
    job = record_gpu_ranks(sandbox, mpi, 1, first_gpu_rank=0, always_probes=always_probes, status=1)
    assert "0 of 0 GPUs" in job.result.stdout and HIDDEN_GPU_MESSAGE in job.result.stderr
    assert job.query_json("explain", status=None)["differences"] == {"hidden_gpu": [0]}


def test_record_cpu_ranks_of_mixed_job(sandbox, mpi):
    job = record_gpu_ranks(sandbox, mpi, 2, first_gpu_rank=1, options=["--ranks", 0])
    cpu_line, gpu_line = sorted(job.result.stdout.splitlines(keepends=True))
    assert (cpu_line, gpu_line) == ("rank 0: 0 of 2 GPUs, GPU-aware 0\n", "rank 1: 2 of 2 GPUs, GPU-aware 1\n")
    assert "GPU" not in job.result.stderr and job.replay(0) == cpu_line
    job.verify(1)


@pytest.mark.on(*choose_by_mode(["debian-mpich"], ["debian-mpich", "mpich4-ucx", "openmpi5"]))
def test_connect_rank_that_has_gpu_transports(sandbox, mpi):
    """UCX lacks some or all of those transports. conda-forge's Open MPI is built with CUDA."""
    job = sandbox.record(mpi, 2, mpi.build("bench.c"), "halo", 3, 300000, options=["--ranks", 0, "--fabric", "ucx"],
                         argv_prefix=get_mock_devices_argv("nvidiactl"))
    assert "UCX" not in job.result.stdout + job.result.stderr and "GPU" not in job.result.stderr
    job.verify(1)
