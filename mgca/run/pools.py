"""Choose between local workers and a Ray cluster."""

from collections.abc import Callable

from mgca.config.settings import Compute
from mgca.devices import print_devices, usable_gpus
from mgca.run.cluster import ClusterPool
from mgca.run.job import Pool
from mgca.run.local import LocalPool


def pool_for(compute: Compute, cores_each: int = 1) -> Callable[[], Pool]:
    """Return a function that opens the pool, which may import torch. A job uses `cores_each` cores well."""

    def open_pool() -> Pool:
        if compute.cluster:
            return ClusterPool(compute, cores_each)
        gpus = usable_gpus(compute.device)
        pool = LocalPool(compute.workers, gpus, cores_each)
        print_devices(gpus[: pool.workers], f", up to {pool.workers} at a time")
        return pool

    return open_pool
