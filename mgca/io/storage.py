"""Stored arrays: safetensors files with a version and a checksum, written whole or not at all."""

import hashlib
import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from pydantic_core import to_jsonable_python

from mgca.errors import InputError
from mgca.io.files import atomically
from mgca.io.frame_folder import numbered_frames

Arrays = Mapping[str, np.ndarray]


@contextmanager
def _opened(path: Path, backend: str = "pread") -> Iterator[tuple[Any, dict[str, Any]]]:
    """A file that is read whole is not mapped, since it would then take its memory twice."""
    try:
        with safetensors.safe_open(path, framework="numpy", backend=backend) as file:
            try:
                about = dict(json.loads((file.metadata() or {})["mgca"]))
            except (KeyError, ValueError, TypeError):
                about = {}
            yield file, about
    except safetensors.SafetensorError as error:
        raise InputError(
            f"{path} is damaged, or is no mgca file ({error}). Check the path, or make it anew."
        ) from None
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error}). Check the path.") from None


def about_file(path: Path) -> dict[str, Any]:
    """What a safetensors file says of itself, which is nothing if another program wrote it."""
    with _opened(path) as (_, about):
        return about


def _checksum(arrays: Arrays, about: Mapping[str, Any]) -> int:
    """The CRC-32 of the header and of each array's name, type, shape and values."""
    checksum = zlib.crc32(json.dumps(about).encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name} {array.dtype.str} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.data, checksum)
    return checksum


def read_file(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Its arrays and what it says of itself. A file from before checksums were added is not checked."""
    with _opened(path) as (file, about):
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    if "checksum" in about and about.pop("checksum") != _checksum(arrays, about):
        raise InputError(f"{path} is damaged: its checksum does not match. Copy it again, or make it anew.")
    return arrays, about


@dataclass(frozen=True)
class Format:
    """It writes its own version, and reads that and every earlier one."""

    kind: str
    version: int

    def save(self, path: Path, arrays: Arrays, **about: object) -> None:
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        plain = json.loads(json.dumps(vars(self) | about, default=to_jsonable_python))
        # One metadata entry, because safetensors writes several in an order that changes from run to run.
        header = json.dumps(plain | {"checksum": _checksum(contiguous, plain)})
        with atomically(path) as partial:
            partial.write_bytes(safetensors.numpy.save(contiguous, metadata={"mgca": header}))

    def _checked(self, path: Path, about: dict[str, Any]) -> dict[str, Any]:
        if about.get("kind") != self.kind:
            raise InputError(f"{path} is not an mgca {self.kind} file. Check the path.")
        if about.get("version") not in range(1, self.version + 1):
            raise InputError(f"{path} has format version {about.get('version')}. Upgrade mgca to read it.")
        return about

    def about(self, path: Path) -> dict[str, Any]:
        return self._checked(path, about_file(path))

    def load(self, path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        self.about(path)  # A file of another kind is refused before its arrays are read.
        return read_file(path)

    def load_rows(self, path: Path, first: int, stop: int) -> tuple[dict[str, np.ndarray], int]:
        """The rows from `first` to before `stop`, or else the nearest one, and where they begin.

        The other rows are not read, so the checksum is not checked.
        """
        with _opened(path, "mmap") as (file, about):
            self._checked(path, about)
            arrays = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
            length = min(array.get_shape()[0] for array in arrays.values())
            first = min(first, length - 1)
            rows = slice(first, min(max(stop, first + 1), length))
            return {name: array[rows] for name, array in arrays.items()}, first


FEATURES = Format("features", 2)
TEXT = Format("text", 3)
DETECTOR = Format("detector", 2)
PROJECTION = Format("projection", 1)
PROBE = Format("probe", 1)
PROPOSALS = Format("proposals", 2)
MODEL = Format("model", 4)
CHECKPOINT = Format("checkpoint", 1)
ARRAY = Format("array", 1)  # one array in a store or cache


def file_digest(path: Path) -> str:
    """A folder's is that of its numbered frames."""
    if path.is_dir():
        frames = "".join(file_digest(path / name) for name in numbered_frames(path))
        return hashlib.sha256(frames.encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def array_digest(values: np.ndarray, *about: object) -> str:
    return hashlib.sha256(values.tobytes() + repr((values.shape, *about)).encode()).hexdigest()
