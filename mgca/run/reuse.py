"""A stored result stands in for a job whose settings, data and code mean the same."""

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
from mgca.io.storage import array_digest, read_file
from mgca.run.job import Pool, Worker
from mgca.run.meaning import code_digest


def _plain(value: object) -> object:
    """Code stands for its meaning, and so does the code that any settings name under `use`."""
    if isinstance(value, type | FunctionType):
        return code_digest(f"{value.__module__}.{value.__qualname__}")
    if isinstance(value, BaseModel):
        return dict(iter(value)) | ({"code": code_digest(value.use)} if hasattr(value, "use") else {})
    if isinstance(value, np.ndarray):
        return array_digest(value)
    return vars(value) if is_dataclass(value) else to_jsonable_python(value)


def key_of(*inputs: object) -> str:
    return hashlib.sha256(json.dumps(inputs, sort_keys=True, default=_plain).encode()).hexdigest()[:32]


def is_stored(path: Path) -> bool:
    """A damaged file is deleted, so that it is made again."""
    try:
        return (
            bool(read_file(path)[1])
            if path.suffix == ".safetensors"
            else path.exists() and path.stat().st_size > 0
        )
    except InputError:
        path.unlink(missing_ok=True)
        return False


@dataclass(frozen=True)
class Store:
    """Finished jobs, each named by the key of its inputs."""

    folder: Path
    user: str = "unnamed"  # the stage that is using it

    def file(self, *inputs: object, suffix: str = ".safetensors") -> Path:
        return self.folder / f"{key_of(*inputs)}{suffix}"

    def claim(self, files: Iterable[Path]) -> None:
        """These, and the checkpoints on the way to them, are what the stage uses now."""
        write_text(self.folder / "used" / self.user, "".join(sorted({f"{file.stem}\n" for file in files})))

    def claimed(self) -> set[str]:
        return {stem for file in self.folder.glob("used/[!.]*") for stem in file.read_text().split()}


class Recipe(Protocol):
    """A job that makes one file. Its code is part of its key."""

    @property
    def ticks(self) -> int: ...

    def inputs(self) -> object:
        """All the settings and data that the file depends on."""

    def make(self, target: Path, worker: Worker) -> None: ...


def key_of_recipe(recipe: Recipe) -> str:
    return key_of(type(recipe), recipe.inputs())


@dataclass(frozen=True)
class _Make:
    recipe: Recipe
    target: Path

    @property
    def ticks(self) -> int:
        return self.recipe.ticks

    def __call__(self, worker: Worker) -> None:
        if key_of_recipe(self.recipe) != self.target.stem:  # a worker imports the code anew
            raise changed_meanwhile("The code")
        self.recipe.make(self.target, worker)


def build(
    outputs: Mapping[Path, Recipe], store: Store, title: str, unit: str, pool: Callable[[], Pool]
) -> None:
    """Make each distinct file once, keep it in `store`, and copy it to every output that asks for it."""
    stored = {
        path: store.folder / f"{key_of_recipe(recipe)}{path.suffix}" for path, recipe in outputs.items()
    }
    store.claim(stored.values())
    jobs = {file: _Make(outputs[output], file) for output, file in stored.items() if not is_stored(file)}
    print(f"{title}: {len(jobs)} to make, {len(outputs) - len(jobs)} reused", flush=True)
    if jobs:
        pool().run(list(jobs.values()), title, unit)
    for output, file in stored.items():
        copy_file(file, output)
