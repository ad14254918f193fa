"""Save and load mgca's own files: safetensors with a kind, a format version and a checksum."""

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
from mgca.io.files import atomically, unreadable_error

Arrays = Mapping[str, np.ndarray]


@contextmanager
def _open(path: Path, backend: str = "pread") -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield the file and its metadata. Reading a whole file by "mmap" would take twice the memory."""
    try:
        with safetensors.safe_open(path, framework="numpy", backend=backend) as file:
            try:
                metadata = dict(json.loads((file.metadata() or {})["mgca"]))
            except (KeyError, ValueError, TypeError):
                metadata = {}
            yield file, metadata
    except safetensors.SafetensorError as error:
        raise InputError(
            f"{path} is damaged, or is not an mgca file ({error}). Check the path, or create it again."
        ) from None
    except OSError as error:
        raise unreadable_error(path, error) from None


def read_metadata(path: Path) -> dict[str, Any]:
    """Return the metadata of a safetensors file, which is empty if another program wrote the file."""
    with _open(path) as (_, metadata):
        return metadata


def _checksum(arrays: Arrays, metadata: Mapping[str, Any]) -> int:
    """Return the CRC-32 of the metadata and of each array's name, type, shape and values."""
    checksum = zlib.crc32(json.dumps(metadata).encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name} {array.dtype.str} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.data, checksum)
    return checksum


def read_safetensors(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return a file's arrays and metadata, and verify its checksum. Files up to release 0.3.0 have none."""
    with _open(path) as (file, metadata):
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    if "checksum" in metadata and metadata.pop("checksum") != _checksum(arrays, metadata):
        raise InputError(f"{path} is damaged: its checksum does not match. Copy or create it again.")
    return arrays, metadata


@dataclass(frozen=True)
class Format:
    """One kind of stored file. It is written in `version`, and every version up to that one can be read."""

    kind: str
    version: int

    def save(self, path: Path, arrays: Arrays, **metadata: object) -> None:
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        plain = json.loads(json.dumps(vars(self) | metadata, default=to_jsonable_python))
        # Use a single entry, because safetensors writes several in an order that changes from run to run.
        header = json.dumps(plain | {"checksum": _checksum(contiguous, plain)})
        with atomically(path) as partial:
            partial.write_bytes(safetensors.numpy.save(contiguous, metadata={"mgca": header}))

    def metadata(self, path: Path) -> dict[str, Any]:
        """Return the file's metadata. Refuse a file of another kind, or of a later version."""
        metadata = read_metadata(path)
        if metadata.get("kind") != self.kind:
            raise InputError(f"{path} is not an mgca {self.kind} file. Check the path.")
        if metadata.get("version") not in range(1, self.version + 1):
            raise InputError(f"{path} has format version {metadata.get('version')}. Upgrade mgca to read it.")
        return metadata

    def load(self, path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        self.metadata(path)
        return read_safetensors(path)

    def load_rows(self, path: Path, first: int, stop: int) -> tuple[dict[str, np.ndarray], int]:
        """Return rows `first:stop` of each array, and the index of the first row returned.

        An empty range gives the nearest row. The other rows are not read, so the checksum is not verified.
        """
        self.metadata(path)
        with _open(path, "mmap") as (file, _):
            arrays = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
            length = min(array.get_shape()[0] for array in arrays.values())
            first = min(first, length - 1)
            rows = slice(first, min(max(stop, first + 1), length))
            return {name: array[rows] for name, array in arrays.items()}, first


FEATURES = Format("features", 2)
TEXT = Format("text", 4)
DETECTOR = Format("detector", 2)
PROJECTION = Format("projection", 1)
PROBE = Format("probe", 2)
PROPOSALS = Format("proposals", 2)
MODEL = Format("model", 6)
CHECKPOINT = Format("checkpoint", 1)
ARRAY = Format("array", 1)  # any single array in a store or cache


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def array_digest(values: np.ndarray, *extra: object) -> str:
    return hashlib.sha256(values.tobytes() + repr((values.shape, *extra)).encode()).hexdigest()
