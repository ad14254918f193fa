"""The cores, threads and memory that this process may use, given any limits of cgroups or Slurm."""

import gc
import os
import sys
from threading import Lock

import proclimits
import psutil

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
PARSER_LOCK = Lock()  # Python 3.11 cannot parse source on two threads at once.


def _read_counts(*variables: str) -> list[int]:
    """Read the variables that are set to a positive integer. OpenMP's may hold a list, led by the count."""
    values = [os.environ.get(name, "").partition(",")[0].strip() for name in variables]
    return [int(value) for value in values if value.isdecimal() and int(value) > 0]


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = int(proclimits.get_cpu_limit() or cores)
    return max(1, min(cores, quota, *_read_counts("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE")))


def usable_threads(wanted: int | None = None) -> int:
    """Return `wanted`, or else the number of cores, capped by `OMP_NUM_THREADS` and similar variables."""
    caps = _read_counts(*THREAD_VARIABLES, "OMP_THREAD_LIMIT")
    return max(1, min([usable_cores() if wanted is None else wanted, *caps]))


def limit_torch_threads(threads: int | None = None) -> None:
    """If torch is loaded already, give it `threads`, or else keep it within `usable_threads`."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads or min(torch.get_num_threads(), usable_threads()))


def usable_memory() -> int:
    """Return the memory limit in bytes."""
    limits = [psutil.virtual_memory().total]
    if cgroup := proclimits.get_memory_budget():
        limits.append(cgroup.limit)
    slurm_cores = min(_read_counts("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"), default=1)
    limits += [megabytes * 2**20 for megabytes in _read_counts("SLURM_MEM_PER_NODE")]
    limits += [megabytes * 2**20 * slurm_cores for megabytes in _read_counts("SLURM_MEM_PER_CPU")]
    return min(limits)


def collect_garbage_rarely() -> None:
    """Speed up large imports, whose objects Python would otherwise scan again and again."""
    gc.set_threshold(100_000)
