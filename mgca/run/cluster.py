"""Jobs on a running Ray cluster whose nodes see the project under the same path."""

import math
import os
import pickle
import socket
import sys
import tempfile
from collections import deque
from collections.abc import Sequence
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from mgca.allowance import usable_threads
from mgca.config.settings import Compute
from mgca.devices import say_once
from mgca.errors import InputError
from mgca.progress import progress_bar
from mgca.run.job import Job, OutOfMemory, Result
from mgca.run.ray_setup import SEATS_ON_EACH_GPU, import_ray, ray_environment
from mgca.run.sharing import BYTES_EACH, room_for_workers

_RETRIES = 3
_GPU_PARTS = 10_000  # in which Ray counts


@cache
def _connect(address: str) -> ModuleType:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host, int(port)), timeout=10).close()  # Ray itself would retry for minutes
        os.environ.update(ray_environment(host))
        ray = import_ray()
        ray.init(address, logging_level="error")
    except OSError as error:
        raise InputError(
            f"params.yaml: the cluster at {address} cannot be joined ({error}). "
            "Start it with `mgca cluster`, or set `cluster: null`."
        ) from None
    return ray


def _task() -> Any:
    """Nested, so that Ray sends it by value: a node can import mgca only from the project's folder."""

    def run(folder: str, pickled: bytes, share: float, threads: int, ticks: str) -> object:
        os.chdir(folder)
        if folder not in sys.path:
            sys.path.insert(0, folder)
        import ray

        from mgca.run.ray_worker import run_job

        return run_job(pickled, share, threads, ticks, ray.get_gpu_ids())

    return run


class ClusterPool:
    """A job takes a share of a GPU if the cluster has any. One whose worker or node dies starts again."""

    def __init__(self, compute: Compute, cores_each: int) -> None:
        self._ray = _connect(str(compute.cluster))
        nodes = [
            node["Resources"] for node in self._ray.nodes() if node["Alive"] and node["Resources"].get("CPU")
        ]
        with_gpu = [node for node in nodes if node.get("GPU") and compute.device != "cpu"]
        if not nodes or (compute.device == "cuda" and not with_gpu):
            raise InputError(
                f"params.yaml: no node of the cluster at {compute.cluster} offers {compute.device}."
            )
        self._nodes = nodes = with_gpu or nodes
        self._gpus = [int(node["GPU"]) for node in with_gpu]
        seats = int(min(node.get(SEATS_ON_EACH_GPU, 1) for node in nodes))
        self._cores_each, self._limit = usable_threads(cores_each), compute.workers
        self._memory = 0 if compute.workers else int(min(BYTES_EACH, *(node["memory"] for node in nodes)))
        self._rooms = [
            room_for_workers(int(node["CPU"]), int(node["memory"]), self._cores_each, [seats] * gpus)
            for node, gpus in zip(nodes, self._gpus or [0] * len(nodes), strict=True)
        ]
        self.workers = compute.workers or sum(self._rooms)
        devices = f"{sum(self._gpus)} × GPU" if with_gpu else "CPU"
        say_once(f"Device: {devices} of the cluster at {compute.cluster}, up to {self.workers} at a time")

    def _needs(self, jobs: int) -> dict[str, float]:
        """Of each job. Ray fills one GPU before the next, so shares are as large as the jobs allow."""
        at_once = min(self.workers, jobs) if self._gpus else self.workers  # on a CPU, threads change results
        counts = [math.ceil(at_once * room / sum(self._rooms)) for room in self._rooms]
        cores = min(int(node["CPU"]) // count for node, count in zip(self._nodes, counts, strict=True))
        sharing = max(
            (math.ceil(count / gpus) for count, gpus in zip(counts, self._gpus, strict=False)), default=0
        )
        return {
            "num_cpus": usable_threads(cores if self._cores_each > 1 else 1),
            "num_gpus": sharing and _GPU_PARTS // sharing / _GPU_PARTS,
            "memory": self._memory,
        }

    def run(self, jobs: Sequence[Job[Result]], title: str, unit: str) -> list[Result]:
        ray, needs = self._ray, self._needs(max(1, len(jobs)))
        retrying = {"max_retries": _RETRIES, "retry_exceptions": [BrokenProcessPool]}
        # Without max_calls, Ray ends a worker after each job on a GPU.
        task = ray.remote(max_calls=0, **retrying, **needs)(_task())
        results: dict[int, Result] = {}
        waiting = deque((index, needs["num_gpus"]) for index in range(len(jobs)))
        pending: dict[Any, tuple[int, float]] = {}
        with (
            tempfile.TemporaryDirectory(dir=Path("work").resolve(), ignore_cleanup_errors=True) as scratch,
            progress_bar(title, sum(job.ticks for job in jobs), unit) as bar,
        ):
            while waiting or pending:
                while waiting and len(pending) < (self._limit or len(jobs)):
                    index, share = waiting.popleft()
                    arguments = pickle.dumps(jobs[index]), share, needs["num_cpus"], f"{scratch}/{index}"
                    pending[task.options(num_gpus=share).remote(str(Path.cwd()), *arguments)] = index, share
                for done in ray.wait(list(pending), timeout=1)[0]:
                    index, share = pending.pop(done)
                    try:
                        results[index] = self._result(done)
                    except OutOfMemory:
                        if self._limit or not 0 < share < 1:
                            raise
                        bar.clear()
                        say_once("Out of memory. Jobs that do not fit get a GPU to themselves.")
                        waiting.append((index, 1))
                bar.update(sum(file.stat().st_size for file in Path(scratch).iterdir()) - bar.n)
        return [results[index] for index in range(len(jobs))]

    def _result(self, done: Any) -> Any:
        try:
            return self._ray.get(done)
        except self._ray.exceptions.RayTaskError as error:
            raise error.cause if isinstance(error.cause, InputError | OSError) else error from None
        except self._ray.exceptions.RayError as error:
            raise InputError(f"The cluster lost a job for good: {error}\nRun `dvc repro` again.") from None
