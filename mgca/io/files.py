"""Reading users' text files, and writing any file whole or not at all."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import yaml
from platformdirs import user_cache_path
from pydantic_core import to_jsonable_python

from mgca.errors import InputError
from mgca.limits import require_few_bytes

_PARTIAL = ".partial-"


def read_text(path: Path) -> str:
    try:
        require_few_bytes(path.stat().st_size, path)
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel, 'CSV UTF-8').") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from None


def cache_folder() -> Path:
    return Path(os.environ.get("MGCA_CACHE") or user_cache_path("mgca"))


def read_yaml(text: str) -> Any:
    return yaml.load(text, yaml.CSafeLoader)


def _partial(path: Path) -> Path:
    return path.with_name(f"{_PARTIAL}{os.getpid()}-{path.name}")


def require_writable(path: Path) -> None:
    """Try it before the work that it will hold. This makes its folder, and leaves the file as it is."""
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file.")
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
        _partial(path).touch()
        _partial(path).unlink()
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}). Give another path.") from None


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a name to write to. The file appears at `path` only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = _partial(path)
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Those that a killed process left anywhere under `folder`."""
    for path in folder.rglob(f"{_PARTIAL}*"):
        writer = path.name.removeprefix(_PARTIAL).partition("-")[0]
        if writer.isdecimal() and not psutil.pid_exists(int(writer)):
            path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: object, indent: int | None = 1) -> None:
    text = json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False, default=to_jsonable_python)
    write_text(path, text + "\n")


def copy_file(source: Path, target: Path) -> None:
    with atomically(target) as partial:
        shutil.copyfile(source, partial)


def file_state(path: Path) -> tuple[int, ...]:
    """Differs after any change to the file, or to a file directly in the folder."""
    files = sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else []
    stats = map(Path.stat, [path, *files])
    states = [(one.st_ino, one.st_size, one.st_mtime_ns, one.st_ctime_ns) for one in stats]
    return (*states[0], hash(tuple(states)))
