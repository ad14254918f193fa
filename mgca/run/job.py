"""The interfaces of a job and of a pool that runs jobs, and the simplest pool, which has no workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from mgca.errors import InputError, is_out_of_memory
from mgca.progress import progress_bar

Result = TypeVar("Result")
Result_co = TypeVar("Result_co", covariant=True)


@dataclass(frozen=True)
class Worker:
    device: str = "cpu"
    tick: Callable[[], Any] = lambda: None  # advances the progress bar by one unit
    share: float = 1  # the fraction of the device's memory that the job may use


class Job(Protocol[Result_co]):
    """A job must be picklable, and safe to run again after an interruption."""

    @property
    def ticks(self) -> int:
        """The number of times that the job calls `worker.tick`."""

    def __call__(self, worker: Worker) -> Result_co: ...


class OutOfMemory(InputError):
    """A job ran out of memory. It may fit if fewer jobs run at once."""


def run_job(job: Job[Result], worker: Worker) -> Result:
    try:
        return job(worker)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
    # This is raised outside the handler, so that no traceback keeps the job's tensors alive.
    fix = "Lower `workers`, `batch_size` or `crop_steps` in params.yaml."
    raise OutOfMemory(f"Out of memory on {worker.device}. {fix}")


class Pool(Protocol):
    @property
    def workers(self) -> int:
        """The number of jobs that run at once."""

    def run(self, jobs: Sequence[Job[Result]], title: str, unit: str) -> list[Result]:
        """Run the jobs under a progress bar, and return their results in order."""


@dataclass(frozen=True)
class ThisProcess:
    """A pool that runs the jobs one after another in the calling process."""

    device: str
    workers: int = 1

    def run(self, jobs: Sequence[Job[Result]], title: str, unit: str) -> list[Result]:
        with progress_bar(title, sum(job.ticks for job in jobs), unit) as bar:
            return [run_job(job, Worker(self.device, bar.update)) for job in jobs]
