"""Jobs that make one file each, and are skipped when the store already holds that file."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from mgca.config.settings import Compute
from mgca.errors import changed_meanwhile
from mgca.files import copy_file
from mgca.jobs.job import Worker
from mgca.jobs.pools import open_pool
from mgca.storage import is_stored, keyed


class Recipe(Protocol):
    @property
    def ticks(self) -> int: ...

    def inputs(self) -> object:
        """Everything that the file depends on, its code included, as JSON-like values."""

    def make(self, target: Path, worker: Worker) -> None: ...


@dataclass(frozen=True)
class _Make:
    recipe: Recipe
    target: Path

    @property
    def ticks(self) -> int:
        return self.recipe.ticks

    def __call__(self, worker: Worker) -> None:
        if keyed(self.target.parent, self.recipe.inputs()) != self.target:  # a worker imports the code anew
            raise changed_meanwhile("The code in mgca/")
        self.recipe.make(self.target, worker)


def build(outputs: Mapping[Path, Recipe], store: Path, title: str, unit: str, compute: Compute) -> None:
    """Make each distinct file once, keep it in `store`, and copy it to every output that asks for it."""
    stored = {output: keyed(store, recipe.inputs()) for output, recipe in outputs.items()}
    jobs = {file: _Make(outputs[output], file) for output, file in stored.items() if not is_stored(file)}
    print(f"{title}: {len(jobs)} to make, {len(outputs) - len(jobs)} reused", flush=True)
    if jobs:
        open_pool(compute).run(list(jobs.values()), title, unit)
    for output, file in stored.items():
        copy_file(file, output)
