"""Run jobs on a pool of worker processes that share this machine's cores, memory and GPUs."""

import math
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from itertools import cycle, islice
from multiprocessing.sharedctypes import Synchronized

from threadpoolctl import threadpool_limits

from mgca.devices import Gpu, print_once, visibility_variables
from mgca.errors import InputError
from mgca.progress import progress_bar
from mgca.resources import (
    THREAD_VARIABLES,
    collect_garbage_rarely,
    limit_torch_threads,
    usable_cores,
    usable_memory,
    usable_threads,
)
from mgca.run.code_hash import forget_code
from mgca.run.job import Job, OutOfMemory, Result, Worker, run_job

WORKER_BYTES = 3 * 2**30
_WORKER_GPU_BYTES = 6 * 2**30  # enough for a CUDA context, a training of the paper's size, and its features

_worker = Worker()  # Each worker process sets this when it starts.


def gpu_capacity(gpu: Gpu) -> int:
    """Return how many workers fit on the GPU. A single worker would leave it idle for most of a step."""
    return 1 if gpu.is_exclusive else max(1, gpu.memory // _WORKER_GPU_BYTES)


def count_workers(cores: int, memory: int, cores_each: int, gpu_capacities: Sequence[int]) -> int:
    """Allow a worker for each `cores_each` cores, or more if a GPU would stand idle, as memory permits."""
    by_cores = max(cores // cores_each, min(len(gpu_capacities), cores))
    return max(1, min(by_cores, memory // WORKER_BYTES, sum(gpu_capacities) or by_cores))


def exit_with_parent() -> None:
    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _increment(counter: "Synchronized[int]") -> int:
    with counter.get_lock():
        counter.value += 1
        return counter.value


def _start_worker(gpus: list[Gpu], started: "Synchronized[int]", ticks: "Synchronized[int]") -> None:
    """Set up a new worker process. `gpus` lists one GPU for each worker, and is empty on the CPU."""
    global _worker
    exit_with_parent()
    collect_garbage_rarely()
    forget_code()  # A forked worker must notice edits to the modules that it has yet to import.
    gpu = gpus[_increment(started) - 1] if gpus else None
    # The other GPUs are hidden, since torch's optimizers open a context on the first visible one.
    os.environ.update(visibility_variables([gpu.index] if gpu else []))
    share = 1 / gpus.count(gpu) if gpu else 1
    _worker = Worker("cuda:0" if gpu else "cpu", lambda: _increment(ticks), share)


def _run_in_worker(job: Job[Result], threads: int) -> Result:
    limit_torch_threads(threads)
    return run_job(job, _worker)


@contextmanager
def _limit_child_threads(threads: int) -> Iterator[None]:
    """Limit the libraries that a child process inherits, or loads before any of our code runs."""
    saved = {name: os.environ[name] for name in THREAD_VARIABLES if name in os.environ}
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(threads)))
    try:
        with threadpool_limits(threads):
            yield
    finally:
        for name in THREAD_VARIABLES:
            del os.environ[name]
        os.environ.update(saved)


@contextmanager
def _defer_ctrl_c() -> Iterator[None]:
    """Workers that start in this block inherit the blocked signal, so only the parent handles Ctrl-C."""
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def _can_fork(threads: int) -> bool:
    """Forking saves each worker the imports. But torch's CUDA state and OpenMP threads do not survive it."""
    torch = sys.modules.get("torch")
    return sys.platform == "linux" and (torch is None or (threads == 1 and not torch.cuda.is_initialized()))


class LocalPool:
    """If `workers` is None, the pool takes as many as fit, and halves them if a GPU runs out of memory."""

    def __init__(self, workers: int | None, gpus: Sequence[Gpu] = (), cores_each: int = 1) -> None:
        self._gpus, self._cores_each, self._is_fixed = gpus, cores_each, bool(workers)
        capacities = [gpu_capacity(gpu) for gpu in gpus]
        self.workers = workers or count_workers(usable_cores(), usable_memory(), cores_each, capacities)
        self._gpu_order: list[Gpu] = []  # Workers take the GPUs in turn, skipping those that are full.
        for turn in range(max(capacities, default=0)):
            self._gpu_order += [gpu for gpu in gpus if turn < gpu_capacity(gpu)]

    def run(self, jobs: Sequence[Job[Result]], title: str, unit: str) -> list[Result]:
        results: dict[int, Result] = {}
        workers = self.workers
        while len(results) < len(jobs):
            workers = min(workers, len(jobs) - len(results))
            try:
                self._run_remaining(jobs, results, workers, title, unit)
            except OutOfMemory:
                if self._is_fixed or not 0 < len(self._gpus) < workers:
                    raise
                workers = max(workers // 2, len(self._gpus))
                print_once(f"Out of memory. Carrying on with {workers} at a time.")
        return [results[index] for index in range(len(jobs))]

    def _threads_each(self, workers: int) -> int:
        if self._gpus and self._cores_each > 1:  # The cores only decode frames for the GPUs, so use them all.
            return usable_threads(math.ceil(usable_cores() / workers))
        # Threads change the order of sums, so their number must not depend on how many jobs are left.
        return usable_threads(usable_cores() // self.workers)

    def _run_remaining(
        self, jobs: Sequence[Job[Result]], results: dict[int, Result], workers: int, title: str, unit: str
    ) -> None:
        """Run the jobs that have no entry in `results`, and add their entries."""
        remaining = {index: job for index, job in enumerate(jobs) if index not in results}
        gpus, threads = list(islice(cycle(self._gpu_order), workers)), self._threads_each(workers)
        context = multiprocessing.get_context("fork" if not gpus and _can_fork(threads) else "spawn")
        started, ticks = context.Value("q", 0), context.Value("q", 0)
        with (
            _limit_child_threads(threads),
            ProcessPoolExecutor(workers, context, _start_worker, (gpus, started, ticks)) as pool,
            progress_bar(title, sum(job.ticks for job in remaining.values()), unit) as bar,
        ):
            try:
                with _defer_ctrl_c():
                    pending = {pool.submit(_run_in_worker, job, threads): i for i, job in remaining.items()}
                while pending:
                    done, _ = wait(pending, timeout=0.2, return_when=FIRST_EXCEPTION)
                    # Successes come first, so that they are kept when another job raises.
                    for future in sorted(done, key=lambda future: future.exception() is not None):
                        results[pending.pop(future)] = future.result()
                    bar.update(ticks.value - bar.n)
            except BrokenProcessPool:
                raise InputError(
                    "A worker was killed, most likely for memory. Lower `workers` in params.yaml."
                ) from None
            except BaseException:
                for child in multiprocessing.active_children():
                    child.terminate()
                raise
