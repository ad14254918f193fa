"""Run jobs on a Ray cluster whose nodes all see the project under the same path."""

import gc
import math
import multiprocessing
import os
import pickle
import socket
import sys
import tempfile
from collections import deque
from collections.abc import Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from mgca.config.settings import Compute
from mgca.devices import print_once, visibility_variables
from mgca.errors import InputError
from mgca.progress import progress_bar
from mgca.resources import limit_torch_threads, usable_threads
from mgca.run.job import Job, OutOfMemory, Result, Worker, run_job
from mgca.run.local import WORKER_BYTES, count_workers, exit_with_parent
from mgca.run.ray_node import WORKERS_PER_GPU, import_ray, ray_environment

_GPU_PARTS = 10_000  # Ray counts a GPU in this many parts.

_first_gpus: object = None  # the GPUs that Ray gave to this worker process for its first job


def run_on_node(pickled_job: bytes, share: float, threads: int, tick_file: str, gpus: object) -> object:
    """Run a job in a Ray worker, with `share` of the GPU in `gpus`. Each tick adds a byte to `tick_file`."""
    global _first_gpus
    if _first_gpus not in (None, gpus):  # CUDA stays on the first GPU it saw, so another needs a new process.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), exit_with_parent) as child:
            return child.submit(run_on_node, pickled_job, share, threads, tick_file, gpus).result()
    _first_gpus = gpus
    if not share:  # Ray hides the other GPUs only from a job that has one.
        os.environ.update(visibility_variables([]))
    job = pickle.loads(pickled_job)
    limit_torch_threads(usable_threads(threads))
    with Path(tick_file).open("wb", buffering=0) as file:
        try:
            return run_job(job, Worker("cuda:0" if share else "cpu", lambda: file.write(b"."), share or 1))
        finally:
            if share and (torch := sys.modules.get("torch")):  # Leave the GPU's memory to other workers.
                gc.collect()
                torch.cuda.empty_cache()


def _remote_task(ray: ModuleType) -> Any:
    # Ray sends a nested function by value, so a node runs this before it can import the project's mgca.
    def task(project: str, pickled_job: bytes, share: float, threads: int, tick_file: str) -> object:
        os.chdir(project)
        if project not in sys.path:
            sys.path.insert(0, project)
        from mgca.run.cluster import import_ray, run_on_node

        return run_on_node(pickled_job, share, threads, tick_file, import_ray().get_gpu_ids())

    # Without max_calls=0, Ray ends a worker after each job on a GPU.
    return ray.remote(max_calls=0, max_retries=3, retry_exceptions=[BrokenProcessPool])(task)


@cache
def _connect(address: str) -> ModuleType:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host, int(port)), timeout=10).close()  # Ray would retry for minutes.
        os.environ.update(ray_environment(host))
        ray = import_ray()
        ray.init(address, logging_level="error")
    except OSError as error:
        raise InputError(
            f"params.yaml: the cluster at {address} cannot be joined ({error}). "
            "Start it with `mgca cluster`, or set `cluster: null`."
        ) from None
    return ray


class ClusterPool:
    """Each job gets a share of a GPU if the cluster has any, and restarts if its worker or node dies."""

    def __init__(self, compute: Compute, cores_each: int) -> None:
        self._ray = _connect(str(compute.cluster))
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        nodes = [node for node in nodes if node.get("CPU")]
        gpu_nodes = [node for node in nodes if node.get("GPU") and compute.device != "cpu"]
        if not nodes or (compute.device == "cuda" and not gpu_nodes):
            raise InputError(f"params.yaml: no cluster node at {compute.cluster} offers {compute.device}.")
        self._nodes, self._uses_gpus = gpu_nodes or nodes, bool(gpu_nodes)
        self._cores_each, self._fixed_workers = usable_threads(cores_each), compute.workers
        capacity = int(min(node.get(WORKERS_PER_GPU, 1) for node in self._nodes))
        self._node_workers = []
        for node in self._nodes:
            gpus = [capacity] * int(node["GPU"]) if gpu_nodes else []
            workers = count_workers(int(node["CPU"]), int(node["memory"]), self._cores_each, gpus)
            self._node_workers.append(workers)
        self.workers = compute.workers or sum(self._node_workers)
        devices = f"{sum(int(node['GPU']) for node in gpu_nodes)} × GPU" if gpu_nodes else "CPU"
        print_once(f"Device: {devices} of the cluster at {compute.cluster}, up to {self.workers} at a time")

    def _job_resources(self, job_count: int) -> dict[str, float]:
        """Return what each job reserves. Ray fills one GPU first, so few jobs must take large shares."""
        # On a CPU, the number of threads changes results, so it must not depend on the number of jobs.
        at_once = min(self.workers, job_count) if self._uses_gpus else self.workers
        cores, jobs_per_gpu = [], 1
        for node, workers in zip(self._nodes, self._node_workers, strict=True):
            node_jobs = math.ceil(at_once * workers / sum(self._node_workers))
            cores.append(int(node["CPU"]) // node_jobs)
            if self._uses_gpus:
                jobs_per_gpu = max(jobs_per_gpu, math.ceil(node_jobs / node["GPU"]))
        memory = int(min(WORKER_BYTES, *(node["memory"] for node in self._nodes)))
        return {
            "num_cpus": usable_threads(min(cores) if self._cores_each > 1 else 1),
            "num_gpus": _GPU_PARTS // jobs_per_gpu / _GPU_PARTS if self._uses_gpus else 0,
            "memory": 0 if self._fixed_workers else memory,
        }

    def run(self, jobs: Sequence[Job[Result]], title: str, unit: str) -> list[Result]:
        task, resources = _remote_task(self._ray), self._job_resources(max(1, len(jobs)))
        results: dict[int, Result] = {}
        waiting = deque((index, resources["num_gpus"]) for index in range(len(jobs)))
        pending: dict[Any, tuple[int, float]] = {}
        with (
            tempfile.TemporaryDirectory(dir=Path("work").resolve(), ignore_cleanup_errors=True) as ticks,
            progress_bar(title, sum(job.ticks for job in jobs), unit) as bar,
        ):
            while waiting or pending:
                while waiting and len(pending) < (self._fixed_workers or len(jobs)):
                    index, share = waiting.popleft()
                    arguments = pickle.dumps(jobs[index]), share, resources["num_cpus"], f"{ticks}/{index}"
                    options = resources | {"num_gpus": share}
                    pending[task.options(**options).remote(str(Path.cwd()), *arguments)] = index, share
                for future in self._ray.wait(list(pending), timeout=1)[0]:
                    index, share = pending.pop(future)
                    try:
                        results[index] = self._get_result(future)
                    except OutOfMemory:
                        if self._fixed_workers or not 0 < share < 1:
                            raise
                        bar.clear()
                        print_once("Out of memory. Jobs that do not fit get a GPU to themselves.")
                        waiting.append((index, 1))
                bar.update(sum(file.stat().st_size for file in Path(ticks).iterdir()) - bar.n)
        return [results[index] for index in range(len(jobs))]

    def _get_result(self, future: Any) -> Any:
        try:
            return self._ray.get(future)
        except self._ray.exceptions.RayTaskError as error:
            raise error.cause if isinstance(error.cause, InputError | OSError) else error from None
        except self._ray.exceptions.RayError as error:
            raise InputError(f"The cluster gave up on a job: {error}\nRun `dvc repro` again.") from None
