"""Stored arrays: versioned safetensors files, written whole or not at all, and named by their inputs."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from pydantic_core import to_jsonable_python

from mgca.errors import InputError

_VERSIONS = {"text": 2, "model": 2}  # every other kind is at version 1
Arrays = Mapping[str, np.ndarray]


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a name to write to. The file appears at `path` only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: object, indent: int | None = 1) -> None:
    text = json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False, default=to_jsonable_python)
    write_text(path, text + "\n")


def write_records(path: Path, records: Iterable[Mapping[str, object]]) -> None:
    """A chart's data, with one record on each line, so that git shows which of them changed.

    DVC puts it unescaped into a script element, so a zero-width space keeps a name from closing that.
    """
    lines = (
        json.dumps(record, ensure_ascii=False, allow_nan=False).replace("<", "<\u200b") for record in records
    )
    write_text(path, "[\n" + ",\n".join(lines) + "\n]\n")


def save_arrays(path: Path, kind: str, arrays: Arrays, **about: object) -> None:
    # One metadata entry, because safetensors writes several in an order that changes from run to run.
    header = json.dumps(
        {"kind": kind, "version": _VERSIONS.get(kind, 1), **about}, default=to_jsonable_python
    )
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    with atomically(path) as partial:
        partial.write_bytes(safetensors.numpy.save(contiguous, metadata={"mgca": header}))


@contextmanager
def _opened(path: Path, kind: str | None) -> Iterator[tuple[Any, dict[str, Any]]]:
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            about = json.loads((file.metadata() or {}).get("mgca", "{}"))
            if "kind" not in about or kind not in (None, about["kind"]):
                raise InputError(f"{path} is not an mgca {kind or 'model'} file. Check the path.")
            if about.get("version") not in range(1, _VERSIONS.get(about["kind"], 1) + 1):
                raise InputError(
                    f"{path} has format version {about.get('version')}. Upgrade mgca to read it."
                )
            yield file, about
    except safetensors.SafetensorError as error:
        raise InputError(
            f"{path} is damaged, or is no mgca file ({error}). Check the path, or make it anew."
        ) from None
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error}). Check the path.") from None


def stored_kind(path: Path) -> str:
    with _opened(path, None) as (_, about):
        return about["kind"]


def load_about(path: Path, kind: str) -> dict[str, Any]:
    """What a file says of itself, without reading its arrays."""
    with _opened(path, kind) as (_, about):
        return about


def recorded_signature(path: Path) -> dict[str, str] | None:
    """The encoder and clock in a feature file of mgca's own. Other programs' files record none."""
    if path.suffix.lower() != ".safetensors":
        return None
    with safetensors.safe_open(path, framework="numpy") as file:
        return json.loads((file.metadata() or {}).get("mgca", "{}")).get("signature")


def load_arrays(path: Path, kind: str) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    with _opened(path, kind) as (file, about):
        return {name: file.get_tensor(name) for name in file.keys()}, about  # noqa: SIM118 (not a dict)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def code_digest(*parts: str) -> list[str]:
    """Hashes of the given modules and subpackages of mgca, so that edited code never reuses old results."""
    paths = [Path(__file__).parent / part for part in parts]
    return [file_digest(file) for p in paths for file in (sorted(p.glob("*.py")) if p.is_dir() else [p])]


def keyed(folder: Path, *inputs: object) -> Path:
    """The file in `folder` that holds, or will hold, the result made from exactly these inputs."""
    text = json.dumps(inputs, sort_keys=True, default=to_jsonable_python)
    return folder / f"{hashlib.sha256(text.encode()).hexdigest()[:32]}.safetensors"


def publish(source: Path, target: Path) -> None:
    """Copy a keyed result to where a stage's output belongs."""
    with atomically(target) as partial:
        shutil.copyfile(source, partial)
