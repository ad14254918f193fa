import os
import signal
from dataclasses import dataclass
from types import SimpleNamespace

import proclimits
import pytest

from mgca import resources
from mgca.errors import InputError, exit_on_bad_input
from mgca.run import local
from mgca.run.job import Worker, run_job
from mgca.run.local import LocalPool


@pytest.fixture(autouse=True)
def no_stated_limits(monkeypatch):
    for name in [*resources.THREAD_VARIABLES, "OMP_THREAD_LIMIT", *(n for n in os.environ if "SLURM" in n)]:
        monkeypatch.delenv(name, raising=False)


@dataclass(frozen=True)
class Square:
    number: int
    ticks: int = 1

    def __call__(self, worker):
        if self.number < 0:
            raise InputError("a negative number")
        return self.number**2


def test_results_keep_the_order_of_the_jobs():
    assert LocalPool(2).run([Square(number) for number in range(5)], "squares", "job") == [0, 1, 4, 9, 16]


class Look:
    ticks = 0

    def __call__(self, worker):
        return worker.device, int(os.environ["OMP_NUM_THREADS"])


@pytest.mark.parametrize(
    ("workers", "cores_each", "expected"), [(None, 1, (8, 1)), (None, 4, (2, 4)), (3, 1, (3, 2))]
)
def test_workers_share_eight_cores_without_oversubscribing(workers, cores_each, expected, monkeypatch):
    monkeypatch.setattr(local, "usable_cores", lambda: 8)
    monkeypatch.setattr(local, "usable_memory", lambda: 64 * 2**30)
    pool = LocalPool(workers, cores_each=cores_each)
    [(device, threads)] = pool.run([Look()], "look", "job")
    assert (pool.workers, threads) == expected
    assert device == "cpu"


def test_many_cores_do_not_overfill_a_small_memory(monkeypatch):
    monkeypatch.setattr(local, "usable_cores", lambda: 32)
    monkeypatch.setattr(local, "usable_memory", lambda: 16 * 10**9)
    assert LocalPool(None).workers == 4


@pytest.mark.parametrize(
    ("name", "value", "threads"),
    [
        ("OMP_NUM_THREADS", "2", 2),
        ("OMP_NUM_THREADS", "3,1", 3),
        ("OMP_NUM_THREADS", "64", 8),
        ("OMP_NUM_THREADS", "", 8),
        ("MKL_NUM_THREADS", "1", 1),
    ],
)
def test_a_worker_has_no_more_threads_than_the_user_allows(name, value, threads, monkeypatch):
    monkeypatch.setattr(local, "usable_cores", lambda: 8)
    monkeypatch.setenv(name, value)
    assert LocalPool(1).run([Look()], "look", "job") == [("cpu", threads)]
    assert os.environ[name] == value


@pytest.mark.parametrize(
    ("quota", "gibibytes", "slurm", "workers"),
    [
        (None, None, {}, 32),
        (2.5, None, {}, 2),
        (0.5, None, {}, 1),
        (None, 10, {}, 3),
        (None, None, {"CPUS_PER_TASK": 4, "CPUS_ON_NODE": 8}, 4),
        (None, None, {"CPUS_ON_NODE": 8, "MEM_PER_NODE": 0}, 8),
        (None, None, {"CPUS_ON_NODE": 8, "MEM_PER_NODE": 7000}, 2),
        (None, None, {"CPUS_ON_NODE": 8, "MEM_PER_CPU": 2048}, 5),
    ],
)
def test_workers_stay_within_a_container_s_or_slurm_s_limits(quota, gibibytes, slurm, workers, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(32), raising=False)
    monkeypatch.setattr(resources.psutil, "virtual_memory", lambda: SimpleNamespace(total=2**40))
    monkeypatch.setattr(proclimits, "get_cpu_limit", lambda: quota)
    budget = gibibytes and SimpleNamespace(limit=gibibytes * 2**30)
    monkeypatch.setattr(proclimits, "get_memory_budget", lambda: budget)
    for name, value in slurm.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert LocalPool(None).workers == workers


def test_a_job_s_error_reaches_the_stage():
    with pytest.raises(InputError, match="a negative number"):
        LocalPool(2).run([Square(1), Square(-1)], "squares", "job")


class Victim(Square):
    def __call__(self, worker):
        os.kill(os.getpid(), signal.SIGKILL)


def test_a_worker_that_the_system_kills_gets_a_message():
    with pytest.raises(InputError, match="most likely for memory"):
        LocalPool(1).run([Victim(1)], "squares", "job")


def test_running_out_of_memory_outside_a_job_gets_a_message():
    with pytest.raises(SystemExit, match="Out of memory"), exit_on_bad_input():
        bytearray(2**60)


def test_running_out_of_memory_names_the_params_to_lower():
    import torch  # not at the top, where every spawned worker would wait for it

    with pytest.raises(InputError, match="Out of memory on cpu"):
        run_job(lambda _: torch.empty(2**50), Worker())
