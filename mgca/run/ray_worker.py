"""A job in one of Ray's worker processes, which goes on to run others."""

import gc
import multiprocessing
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from mgca.allowance import usable_threads
from mgca.devices import become_worker, seeing_only
from mgca.run.job import Worker, perform
from mgca.run.local import end_with_parent
from mgca.run.sharing import limit_torch

_first_gpus: object = None


def run_job(pickled: bytes, share: float, threads: int, ticks: str, gpus: object) -> object:
    """`share` is of the GPU in `gpus`, if any. Each tick is a byte in the file `ticks`."""
    global _first_gpus
    if _first_gpus not in (None, gpus):  # CUDA keeps to the GPU that it first saw, and Ray has given another
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), end_with_parent) as fresh:
            return fresh.submit(run_job, pickled, share, threads, ticks, gpus).result()
    _first_gpus = gpus
    become_worker({} if share else seeing_only([]))  # Ray hides GPUs only from a job that has one
    job = pickle.loads(pickled)
    limit_torch(usable_threads(threads))
    with Path(ticks).open("wb", buffering=0) as file:

        def tick() -> None:
            file.write(b".")

        try:
            return perform(job, Worker("cuda:0", tick, share) if share else Worker("cpu", tick))
        finally:
            # An idle worker leaves the memory to the others.
            if share and (torch := sys.modules.get("torch")):
                gc.collect()
                torch.cuda.empty_cache()
