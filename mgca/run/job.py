"""What a job is, and what it gets from the pool that runs it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from mgca.errors import InputError, is_out_of_memory

Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)


@dataclass(frozen=True)
class Worker:
    device: str = "cpu"
    tick: Callable[[], None] = lambda: None  # to call after each unit of work
    share: float = 1  # of the device's memory, beside the other workers on it


class Job(Protocol[Result_co]):
    """It must pickle, and be safe to run again after an interruption."""

    @property
    def ticks(self) -> int: ...

    def __call__(self, worker: Worker) -> Result_co: ...


class OutOfMemory(InputError):
    """A job's. It may fit beside fewer others."""


def perform(job: Job[Result], worker: Worker) -> Result:
    try:
        return job(worker)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
    # Outside the handler, or the first error's traceback would keep the job's tensors on the device.
    fix = "Lower `workers`, `batch_size` or `crop_steps` in params.yaml."
    raise OutOfMemory(f"Out of memory on {worker.device}. {fix}")


class Pool(Protocol):
    @property
    def workers(self) -> int:
        """How many jobs run at once."""

    def run(self, jobs: Sequence[Job[Result]], title: str, unit: str) -> list[Result]:
        """The jobs' results, in order."""
