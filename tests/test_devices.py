import os
import subprocess
import sys
import weakref
from pathlib import Path
from types import SimpleNamespace

import pynvml
import pytest
import torch
from cluster import running_nodes
from fake_gpus import GIB, Report, card, install

from mgca import devices, resources
from mgca.config.settings import Compute
from mgca.devices import Gpu, find_devices, usable_gpus, visibility_variables
from mgca.errors import InputError
from mgca.run import cluster, local
from mgca.run.job import Worker, run_job
from mgca.run.local import LocalPool
from mgca.run.pools import pool_for

V100 = card("V100", (7, 0))


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    monkeypatch.setattr(devices, "_printed", set())
    for name in [*resources.THREAD_VARIABLES, "OMP_THREAD_LIMIT"]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, Path(__file__).parents[:2])))


@pytest.fixture
def machine(monkeypatch):
    def set_up(cards, cores=16, memory=128, **options):
        install(monkeypatch.setattr, cards, **options)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(local, "usable_cores", lambda: cores)
        monkeypatch.setattr(local, "usable_memory", lambda: memory * GIB)

    return set_up


def pool_of(cores_each=1, device="auto", workers=None, cluster=None):
    return pool_for(Compute(device=device, workers=workers, cluster=cluster), cores_each)()


def test_a_gpu_reports_its_free_memory_or_else_its_total(machine):
    machine([card(free=5), card(free=7, kind="MIG"), card("T4", (7, 5), total=9, free=None, mode=3)])
    assert usable_gpus("auto") == [Gpu(0, "H100", 5), Gpu(1, "H100", 7), Gpu(2, "T4", 9, is_exclusive=True)]


def test_gpus_are_those_that_cuda_shows_in_its_order(machine, monkeypatch, capsys):
    machine([card(free=5), V100, card(free=7)], order=[2, 0])
    assert usable_gpus("auto") == [Gpu(0, "H100", 7), Gpu(1, "H100", 5)]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert usable_gpus("auto") == []
    assert not capsys.readouterr().err


def test_a_visibility_variable_that_matches_no_gpu_is_named(machine, monkeypatch):
    machine([card()], order=[])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "NoDevFiles")
    with pytest.raises(InputError, match="CUDA_VISIBLE_DEVICES matches no GPU"):
        usable_gpus("cuda")


@pytest.mark.parametrize(
    ("gpu", "others", "message"),
    [
        (card(), {"driver": 12040}, r"cannot start CUDA 13\.0\. Install the cu126"),
        (card(), {"driver": 11080}, "Update the NVIDIA driver"),
        (card("B200", (10, 0)), {"driver": 12080}, "Update the NVIDIA driver"),
        (V100, {}, r"V100 cannot be used: .* capability 7\.0\. Install the cu126"),
        (card("B200", (10, 0)), {"cuda": "12.6", "wheel": ["sm_50", "sm_90"]}, r"10\.0\. Install the cu130"),
        (card("K80", (3, 7)), {"driver": 11040}, "No build of torch supports it"),
        (card(), {"cuda": None}, r"built without CUDA\. Install the cu130"),
        (V100, {"cuda": None}, r"built without CUDA\. Install the cu126"),
        (card(), {"status": pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH}, "driver fails .* mismatch"),
    ],
)
def test_an_unusable_gpu_is_a_warning_under_auto_and_an_error_under_cuda(
    gpu, others, message, machine, capsys
):
    machine([gpu], **others)
    with pytest.raises(InputError, match=message) as error:
        find_devices("cuda")
    assert find_devices("auto") == find_devices("auto") == ["cpu"]
    warning, device = capsys.readouterr().err.splitlines()
    assert str(error.value).endswith(warning.removeprefix("warning: "))
    assert device == "Device: CPU"


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (10, 3), (12, 1), (13, 0)])
def test_a_gpu_can_use_the_kernels_of_an_earlier_one(capability, machine, capsys):
    machine([card("Some GPU", capability)])
    assert find_devices("auto") == ["cuda:0"]
    assert capsys.readouterr().err == "Device: Some GPU\n"


@pytest.mark.parametrize(
    ("status", "choice"),
    [
        (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, "auto"),
        (pynvml.NVML_ERROR_DRIVER_NOT_LOADED, "auto"),
        (pynvml.NVML_ERROR_UNKNOWN, "cpu"),
    ],
)
def test_no_driver_or_choosing_the_cpu_gives_no_warning(status, choice, machine, capsys):
    machine([V100], status=status)
    assert find_devices(choice) == ["cpu"]
    assert capsys.readouterr().err == "Device: CPU\n"


@pytest.mark.parametrize(
    ("visible", "indices", "expected"),
    [
        (None, [2], "2"),
        ("3, 1", [1], "1"),
        ("GPU-8932f937,GPU-0a1b", [0], "GPU-8932f937"),
        ("MIG-GPU-e86cb44c/1/0", [0], "MIG-GPU-e86cb44c/1/0"),
        ("0,1", [], "-1"),
    ],
)
def test_a_choice_of_gpus_is_narrowed_and_never_widened(visible, indices, expected, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert visibility_variables(indices) == {"CUDA_VISIBLE_DEVICES": expected}


@pytest.mark.parametrize(
    ("cards", "limits", "trainings", "extractions"),
    [
        ([card()], {}, 13, 4),
        ([card()], {"cores": 2}, 2, 1),
        ([card()], {"memory": 10}, 3, 3),
        ([card(free=13 * GIB)], {}, 2, 2),
        ([card(free=4 * GIB)], {}, 1, 1),
        ([card(mode=3)] * 2, {}, 2, 2),
        ([card()] * 8, {}, 16, 8),
    ],
)
def test_cores_and_both_memories_set_the_number_of_workers(cards, limits, trainings, extractions, machine):
    machine(cards, **limits)
    assert (pool_of().workers, pool_of(4).workers) == (trainings, extractions)


def test_each_worker_sees_its_own_gpu_and_all_cores_feed_them(machine, monkeypatch, tmp_path, capfd):
    machine([V100, card(), card("T4", (7, 5), free=7 * GIB)], cores=14)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-old,GPU-large,GPU-small")
    seen = pool_of(4).run([Report(tmp_path, number, together=3) for number in range(3)], "jobs", "job")
    assert sorted((one.visible, one.device, one.share) for one in seen) == [
        ("GPU-large", "cuda:0", 0.5),
        ("GPU-large", "cuda:0", 0.5),
        ("GPU-small", "cuda:0", 1),
    ]
    assert sorted(one.threads for one in seen) == [5, 5, 5]
    assert "Device: H100, T4, up to 3 at a time\n" in capfd.readouterr().err
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "GPU-old,GPU-large,GPU-small"


def test_jobs_that_overfill_a_gpu_carry_on_with_fewer_workers(machine, tmp_path):
    machine([card(free=13 * GIB)])
    seen = pool_of().run([Report(tmp_path, number, needs=1) for number in range(2)], "jobs", "job")
    assert [(one.number, one.share) for one in seen] == [(0, 1), (1, 1)]
    with pytest.raises(InputError, match=r"Out of memory on cuda:0\. Lower"):
        pool_of().run([Report(tmp_path, 0, needs=2)], "jobs", "job")


@pytest.mark.parametrize(
    "message",
    [
        "CUDA error: out of memory",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "cuDNN error: CUDNN_STATUS_ALLOC_FAILED",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "cuDNN Frontend error: err: CUDA_ERROR_OUT_OF_MEMORY",
        "[ONNXRuntimeError] : 6 : RUNTIME_EXCEPTION : std::bad_alloc",
    ],
)
def test_every_library_s_lack_of_memory_gets_the_message(message):
    def job(text):
        raise RuntimeError(text)

    with pytest.raises(InputError, match="Out of memory on cuda:0"):
        run_job(lambda _: job(message), Worker("cuda:0"))
    with pytest.raises(RuntimeError):
        run_job(lambda _: job("cuDNN error: CUDNN_STATUS_BAD_PARAM"), Worker("cuda:0"))


def test_a_job_that_ran_out_of_memory_holds_none():
    held = weakref.WeakSet()

    def job(_):
        held.add(tensor := torch.ones(2))
        raise RuntimeError(f"CUDA out of memory, beside {len(tensor)} values")

    with pytest.raises(InputError) as in_flight:
        run_job(job, Worker("cuda:0"))
    assert in_flight.value and not held


def run_script(folder, text):
    (folder / "script.py").write_text(text)
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=folder, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_the_cpu_needs_no_torch_and_its_workers_see_no_gpu(tmp_path):
    script = """
import sys
from pathlib import Path
from fake_gpus import Report
import pynvml
from mgca import devices
from mgca.config.settings import Compute
from mgca.run.pools import pool_for

if __name__ == "__main__":
    pool = pool_for(Compute(device="cpu", workers=1, cluster=None))()
    [seen] = pool.run([Report(Path("begun"), 0)], "jobs", "job")
    pynvml.nvmlDeviceGetCount = lambda: 0
    print(seen.device, seen.visible, *devices.find_devices("auto"), "torch" in sys.modules)
"""
    assert run_script(tmp_path, script) == ["cpu -1 cpu False"]


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")
def test_after_openmp_starts_only_single_threaded_workers_are_forked_and_sums_stay_the_same(tmp_path):
    script = """
import torch
from mgca.run import local

class Sum:
    ticks = 0

    def __call__(self, worker):
        values = torch.rand(10**6, generator=torch.Generator().manual_seed(0))
        return __name__ == "__main__", torch.get_num_threads(), values.sum().item()

if __name__ == "__main__":
    local.usable_cores = lambda: 3
    for threads in (1, 3):
        torch.set_num_threads(threads)
        print(Sum()(None)[2])
    for workers in (3, 1):
        print(*local.LocalPool(workers).run([Sum()], "jobs", "job")[0])
"""
    one_thread, three_threads, forked, spawned = run_script(tmp_path, script)
    assert (forked, spawned) == (f"True 1 {one_thread}", f"False 3 {three_threads}")


@pytest.mark.parametrize(
    ("nodes", "cores_each", "jobs", "expected"),
    [
        ([(16, 1, 13)], 1, 100, (13, 1, 0.0769)),
        ([(16, 1, 13)], 4, 4, (4, 4, 0.25)),
        ([(16, 1, 13)], 4, 1, (4, 16, 1)),
        ([(16, 1, 2)], 4, 2, (2, 8, 0.5)),
        ([(16, 4, 13)] * 2, 1, 8, (32, 1, 1)),
        ([(16, 8, 13)], 4, 8, (8, 2, 1)),
        ([(16, 2, 13), (16, 2, 2), (64, 0, 1)], 1, 100, (8, 1, 0.5)),
        ([(14, 0, 1), (7, 0, 1)], 4, 1, (4, 4, 0)),
        ([(6, 0, 1)], 4, 1, (1, 6, 0)),
    ],
)
def test_a_cluster_s_jobs_spread_over_its_gpus_and_cores(nodes, cores_each, jobs, expected, monkeypatch):
    offers = [
        dict(zip(("CPU", "GPU", cluster.WORKERS_PER_GPU), node, strict=True), memory=128 * GIB)
        for node in nodes
    ]
    ray = SimpleNamespace(nodes=lambda: [{"Alive": True, "Resources": one} for one in offers])
    monkeypatch.setattr(cluster, "_connect", lambda _: ray)
    pool = pool_of(cores_each, cluster="127.0.0.1:1")
    needs = pool._job_resources(jobs)
    assert (pool.workers, needs["num_cpus"], needs["num_gpus"]) == expected


def test_a_ray_worker_that_is_handed_another_gpu_runs_the_job_in_a_new_process(tmp_path):
    script = """
import os, pickle
from pathlib import Path
from fake_gpus import Report
from mgca.run.cluster import run_on_node

if __name__ == "__main__":
    for gpu in "0010":
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
        seen = run_on_node(pickle.dumps(Report(Path("begun"), 0)), 0.5, 1, "ticks", [gpu])
        print(seen.first_seen, seen.process == os.getpid())
"""
    assert run_script(tmp_path, script) == ["0 True", "0 True", "1 False", "0 True"]


@pytest.mark.slow
def test_ray_keeps_its_workers_and_each_to_one_gpu(tmp_path, monkeypatch):
    script = """
from pathlib import Path
from fake_gpus import Report
from mgca.config.settings import Compute
from mgca.run.pools import pool_for

def run(name, count, device="auto", **options):
    pool = pool_for(Compute(device=device, workers=None, cluster="{}"))()
    seen = pool.run([Report(Path(name), number, **options) for number in range(count)], "jobs", "job")
    assert all(one.visible == one.first_seen for one in seen)
    print(*sorted({{f"{{one.device}}/{{one.visible}}/{{one.share}}" for one in seen}}))
    return {{one.process for one in seen}}

Path("work").mkdir()
print(len(run("shared", 12, together=4)) < 12)
run("large", 3, needs=1)
run("cpu", 1, "cpu")
"""
    program = [sys.executable, Path(__file__).with_name("fake_gpus.py")]
    with running_nodes(tmp_path, monkeypatch, 1, 4, "GPU-a,GPU-b,GPU-c", program) as (address, _):
        shared, are_kept, large, cpu = run_script(tmp_path, script.format(address))
    assert (shared, are_kept, cpu) == ("cuda:0/GPU-b/0.5 cuda:0/GPU-c/0.5", "True", "cpu/-1/1")
    assert set(large.split()) <= {"cuda:0/GPU-b/1", "cuda:0/GPU-c/1"}
    assert "warning: V100 cannot be used" in (tmp_path / "node0.log").read_text()


class Contexts:
    ticks = 0

    def __call__(self, worker):
        weight = torch.ones(2, device=worker.device, requires_grad=True)
        weight.sum().backward()
        torch.optim.AdamW([weight]).step()
        return torch.cuda.device_count(), torch.cuda.is_initialized()


@pytest.mark.cuda
def test_a_real_worker_sees_one_gpu_or_none():
    assert LocalPool(2, usable_gpus("cuda")).run([Contexts()] * 2, "jobs", "job") == [(1, True)] * 2
    assert LocalPool(1).run([Contexts()], "jobs", "job") == [(0, False)]


@pytest.mark.cuda
def test_the_real_driver_agrees_with_torch_and_opens_no_context(tmp_path):
    script = """
import torch
from mgca.devices import usable_gpus

for gpu in usable_gpus("cuda"):
    own = torch.cuda.get_device_properties(gpu.index)
    assert gpu.name == own.name
    assert 0 < gpu.memory <= own.total_memory
    print(torch._C._cuda_hasPrimaryContext(gpu.index))
"""
    assert set(run_script(tmp_path, script)) == {"False"}
