"""Jobs on a pool of processes that share this machine's cores or GPUs."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, islice
from multiprocessing.sharedctypes import Synchronized

import psutil
from threadpoolctl import threadpool_limits

from mgca.allowance import THREAD_VARIABLES, usable_cores, usable_memory, usable_threads
from mgca.devices import become_worker, say_once, seeing_only
from mgca.errors import InputError
from mgca.nvidia import Gpu
from mgca.progress import progress_bar
from mgca.run.job import Job, OutOfMemory, Result, Worker, perform
from mgca.run.sharing import limit_torch, room_for_workers, seats_on


@dataclass(frozen=True)
class _Seat:
    """What one worker gets."""

    gpu: Gpu | None
    share: float
    threads: int


_worker, _threads = Worker(), 1


def _increment(counter: "Synchronized[int]") -> int:
    with counter.get_lock():
        counter.value += 1
        return counter.value


def end_with_parent() -> None:
    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _start_worker(seats: Sequence[_Seat], started: "Synchronized[int]", ticks: "Synchronized[int]") -> None:
    def tick() -> None:
        _increment(ticks)

    global _worker, _threads
    seat = seats[_increment(started) - 1]
    _worker, _threads = Worker("cuda:0" if seat.gpu else "cpu", tick, seat.share), seat.threads
    visible = seeing_only([seat.gpu.index] if seat.gpu else [])
    become_worker(visible | dict.fromkeys(THREAD_VARIABLES, str(seat.threads)))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    end_with_parent()


def _run(job: Job[Result]) -> Result:
    limit_torch(_threads)
    return perform(job, _worker)


@contextmanager
def _threads_of_children(threads: int) -> Iterator[None]:
    """For the libraries that they load, or inherit, before any code of ours runs."""
    before = {name: os.environ.get(name) for name in THREAD_VARIABLES}
    os.environ.update(dict.fromkeys(before, str(threads)))
    try:
        with threadpool_limits(threads):
            yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def _has_one_thread() -> bool:
    """A forked child would wait for ever on any other, such as OpenMP's. OpenBLAS ends its own at a fork."""
    if threading.active_count() > 1:
        return False
    if not (child := os.fork()):
        os._exit(0)
    os.waitpid(child, 0)
    return psutil.Process().num_threads() == 1


class LocalPool:
    """Without `workers`, there are as many as there is room for, and fewer if they overfill a GPU."""

    def __init__(
        self, workers: int | None, gpus: Sequence[Gpu] = (), cores_each: int = 1, fork: bool = False
    ) -> None:
        """Where it is safe, a fork spares each worker the imports. `fork` says that it is for these jobs."""
        self._gpus, self._cores_each, self._fork, self._is_stated = gpus, cores_each, fork, bool(workers)
        seats = [seats_on(gpu) for gpu in gpus]
        self._turns = [gpu for turn in range(max(seats, default=0)) for gpu in gpus if turn < seats_on(gpu)]
        self.workers = workers or room_for_workers(usable_cores(), usable_memory(), cores_each, seats)

    def _seats(self, count: int) -> list[_Seat]:
        gpus = list(islice(cycle(self._turns or [None]), count))
        if self._gpus and self._cores_each > 1:  # the cores only feed the GPUs, so every one is dealt out
            threads = [(usable_cores() + index) // count for index in range(count)]
        else:  # threads change the order of sums, so their number must not depend on how many jobs are left
            threads = [usable_cores() // self.workers] * count
        return [
            _Seat(gpu, 1 / gpus.count(gpu), usable_threads(own))
            for gpu, own in zip(gpus, threads, strict=True)
        ]

    def run(self, jobs: Sequence[Job[Result]], title: str, unit: str) -> list[Result]:
        results: dict[int, Result] = {}
        count = self.workers
        while left := {index: job for index, job in enumerate(jobs) if index not in results}:
            count = min(count, len(left))
            try:
                self._fill(results, left, self._seats(count), title, unit)
            except OutOfMemory:
                if self._is_stated or not 0 < len(self._gpus) < count:
                    raise
                count = max(count // 2, len(self._gpus))
                say_once(f"Out of memory. Carrying on with {count} at a time.")
        return [results[index] for index in range(len(jobs))]

    def _fill(
        self,
        results: dict[int, Result],
        jobs: Mapping[int, Job[Result]],
        seats: list[_Seat],
        title: str,
        unit: str,
    ) -> None:
        forks = sys.platform == "linux" and not self._gpus and (self._fork or _has_one_thread())
        context = multiprocessing.get_context("fork" if forks else "spawn")
        started, ticks = context.Value("q", 0), context.Value("q", 0)
        with (
            _threads_of_children(seats[0].threads),
            ProcessPoolExecutor(len(seats), context, _start_worker, (seats, started, ticks)) as pool,
            progress_bar(title, sum(job.ticks for job in jobs.values()), unit) as bar,
        ):
            try:
                pending = {pool.submit(_run, job): index for index, job in jobs.items()}
                while pending:
                    done, _ = wait(pending, timeout=0.2, return_when=FIRST_EXCEPTION)
                    for future in sorted(done, key=lambda one: one.exception() is not None):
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
