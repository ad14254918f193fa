"""How workers share a machine: its cores, its memory and its GPUs."""

import sys
from collections.abc import Sequence

from mgca.nvidia import Gpu

BYTES_EACH = 3 * 2**30
GPU_BYTES_EACH = 6 * 2**30  # a context, a training of the paper's size, and the features that it keeps there


def seats_on(gpu: Gpu) -> int:
    """How many workers it holds. One alone leaves it idle for most of a step."""
    return 1 if gpu.is_exclusive else max(1, gpu.memory // GPU_BYTES_EACH)


def room_for_workers(cores: int, memory: int, cores_each: int, seats: Sequence[int]) -> int:
    """One for each `cores_each` cores, or more if a GPU would stand idle. `seats` is by GPU."""
    by_cores = max(cores // cores_each, min(len(seats), cores))
    return max(1, min(by_cores, memory // BYTES_EACH, sum(seats) or by_cores))


def limit_torch(threads: int) -> None:
    """If it is loaded, it may have read the environment too early."""
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads)
