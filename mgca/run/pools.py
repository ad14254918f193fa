"""Choosing where the jobs that can use a GPU run."""

from collections.abc import Callable

from mgca.config.settings import Compute
from mgca.devices import say_device, usable_gpus
from mgca.run.job import Pool


def pool_for(compute: Compute, cores_each: int = 1) -> Callable[[], Pool]:
    """To call once there is work, since that may load torch. `cores_each` is how many a job uses well."""

    def opened() -> Pool:
        from mgca.run.cluster import ClusterPool
        from mgca.run.local import LocalPool

        if compute.cluster:
            return ClusterPool(compute, cores_each)
        gpus = usable_gpus(compute.device)
        pool = LocalPool(compute.workers, gpus, cores_each)
        say_device(gpus[: pool.workers], f", up to {pool.workers} at a time")
        return pool

    return opened
