"""Store each job's result under a hash of its settings, data and code, and reuse it while they last."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from types import FunctionType
from typing import Protocol

import numpy as np
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from mgca.errors import InputError, changed_meanwhile
from mgca.io.files import copy_file, write_text
from mgca.io.storage import array_digest, read_safetensors
from mgca.run.code_hash import code_digest
from mgca.run.job import Pool, Worker


def _to_json(value: object) -> object:
    """Replace arrays and code by their hashes. This includes the code that settings name under `use`."""
    if isinstance(value, type | FunctionType):
        return code_digest(f"{value.__module__}.{value.__qualname__}")
    if isinstance(value, BaseModel):
        return dict(iter(value)) | ({"code": code_digest(value.use)} if hasattr(value, "use") else {})
    if isinstance(value, np.ndarray):
        return array_digest(value)
    return vars(value) if is_dataclass(value) else to_jsonable_python(value)


def key_of(*inputs: object) -> str:
    """Hash any mix of settings, arrays, functions and classes."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True, default=_to_json).encode()).hexdigest()[:32]


def is_stored(path: Path) -> bool:
    """Return whether the file exists and is intact. A damaged file is deleted, so that it is made again."""
    if path.suffix != ".safetensors":
        return path.exists() and path.stat().st_size > 0
    try:
        return bool(read_safetensors(path)[1])
    except InputError:
        path.unlink(missing_ok=True)
        return False


@dataclass(frozen=True)
class Store:
    """A folder of finished results, each named by the key of its inputs."""

    folder: Path
    stage: str = "unnamed"  # the stage that is using the store

    def file(self, *inputs: object, suffix: str = ".safetensors") -> Path:
        return self.folder / f"{key_of(*inputs)}{suffix}"

    def claim(self, files: Iterable[Path]) -> None:
        """Record the files that the stage uses now, so that `mgca clean` keeps them and their checkpoints."""
        write_text(self.folder / "used" / self.stage, "".join(sorted({f"{file.stem}\n" for file in files})))

    def claimed(self) -> set[str]:
        return {stem for file in self.folder.glob("used/[!.]*") for stem in file.read_text().split()}


class Recipe(Protocol):
    """A job that makes one file. Its code is part of its key."""

    @property
    def ticks(self) -> int: ...

    def inputs(self) -> object:
        """Return all the settings and data that the file depends on."""

    def make(self, target: Path, worker: Worker) -> None: ...


def key_of_recipe(recipe: Recipe) -> str:
    return key_of(type(recipe), recipe.inputs())


@dataclass(frozen=True)
class _RecipeJob:
    recipe: Recipe
    target: Path

    @property
    def ticks(self) -> int:
        return self.recipe.ticks

    def __call__(self, worker: Worker) -> None:
        if key_of_recipe(self.recipe) != self.target.stem:  # The worker may have imported newer code.
            raise changed_meanwhile("The code")
        self.recipe.make(self.target, worker)


def build(
    outputs: Mapping[Path, Recipe], store: Store, title: str, unit: str, pool: Callable[[], Pool]
) -> None:
    """Make each distinct file that `store` lacks, and copy the stored files to the outputs."""
    stored = {
        path: store.folder / f"{key_of_recipe(recipe)}{path.suffix}" for path, recipe in outputs.items()
    }
    store.claim(stored.values())
    jobs = {file: _RecipeJob(outputs[output], file) for output, file in stored.items() if not is_stored(file)}
    print(f"{title}: {len(jobs)} to make, {len(outputs) - len(jobs)} reused", flush=True)
    if jobs:
        pool().run(list(jobs.values()), title, unit)
    for output, file in stored.items():
        copy_file(file, output)
