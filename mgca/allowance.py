"""The cores, threads and memory that this process may use."""

import os
from collections.abc import Iterator

import proclimits
import psutil

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def _stated(*variables: str) -> Iterator[int]:
    """Those that are set to a count. Of OpenMP's list, one for each level of nesting, the first applies."""
    for name in variables:
        if (text := os.environ.get(name, "").partition(",")[0].strip()).isdecimal() and int(text):
            yield int(text)


def usable_cores() -> int:
    """The least of the affinity mask, the quota of any cgroup above, and Slurm's allocation."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = int(proclimits.get_cpu_limit() or cores)
    return max(1, min(cores, quota, *_stated("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE")))


def usable_threads(wanted: int) -> int:
    """For one process: no more than `OMP_NUM_THREADS` and its kin allow."""
    return max(1, min([wanted, *_stated(*THREAD_VARIABLES, "OMP_THREAD_LIMIT")]))


def usable_memory() -> int:
    """In bytes: the least of the machine's, the limit of any cgroup above, and Slurm's allocation."""
    budget = proclimits.get_memory_budget()
    allotted = min(_stated("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"), default=1)
    megabytes = [*_stated("SLURM_MEM_PER_NODE"), *(allotted * each for each in _stated("SLURM_MEM_PER_CPU"))]
    machine = psutil.virtual_memory().total
    return min(machine, budget.limit if budget else machine, *(2**20 * count for count in megabytes))
