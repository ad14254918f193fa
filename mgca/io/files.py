"""File system helpers: read text, write files atomically, list folders, and notice when files change."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import yaml
from platformdirs import user_cache_path
from pydantic_core import to_jsonable_python

from mgca.errors import InputError, changed_meanwhile
from mgca.limits import require_few_bytes

_PARTIAL_PREFIX = ".partial-"
# This matches characters that some file system forbids, and the first letter of a Windows device's name.
_UNSAFE = re.compile(r'(?i)[\x00-\x1f/\\:*?"<>|%]|^\.|[. ]\Z|^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|\Z)).')
_MAX_NAME_BYTES = 160  # This leaves room to append a clip's start and end.


def unreadable_error(path: object, error: OSError) -> InputError:
    return InputError(f"{path} cannot be read ({error.strerror or error}). Check the path.")


def read_text(path: Path) -> str:
    try:
        require_few_bytes(path.stat().st_size, path)
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel, 'CSV UTF-8').") from None
    except OSError as error:
        raise unreadable_error(path, error) from None


def read_yaml(text: str) -> Any:
    return yaml.load(text, yaml.CSafeLoader)


def cache_folder() -> Path:
    return Path(os.environ.get("MGCA_CACHE") or user_cache_path("mgca"))


def as_file_name(name: str) -> str:
    """Escape and shorten a class or video name so that it is a valid file name on every system."""
    safe = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name).encode(errors="replace")
    if len(safe) > _MAX_NAME_BYTES:
        safe = safe[: _MAX_NAME_BYTES - 9] + b"~" + hashlib.sha256(safe).hexdigest()[:8].encode()
    return safe.decode(errors="ignore")


def _partial_path(path: Path) -> Path:
    return path.with_name(f"{_PARTIAL_PREFIX}{os.getpid()}-{path.name}")


def require_writable(path: Path) -> None:
    """Fail early if `path` cannot be written. This creates its folder, but does not touch the file."""
    try:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file.")
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
        _partial_path(path).touch()
        _partial_path(path).unlink()
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error.strerror}). Give another path.") from None


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = _partial_path(path)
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
    """Delete the temporary files that killed processes left anywhere under `folder`."""
    for path in folder.rglob(f"{_PARTIAL_PREFIX}*"):
        pid = path.name.removeprefix(_PARTIAL_PREFIX).partition("-")[0]
        if pid.isdecimal() and not psutil.pid_exists(int(pid)):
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


def find_ignoring_case(folder: Path, name: str) -> Path:
    """Return the folder's entry that equals the lower-case `name` in any case, or else `folder / name`."""
    if (folder / name).exists():
        return folder / name
    return next((path for path in sorted(folder.glob("*")) if path.name.casefold() == name), folder / name)


def walk_files(root: Path) -> Iterator[Path]:
    """Yield every file under `root` that is not hidden. Follow links, except those that form a loop."""
    for name, subfolders, files in os.walk(root, followlinks=True):
        folder = Path(name)
        ancestors = {path.resolve() for path in (folder, *folder.parents) if path.is_relative_to(root)}
        visible = [name for name in sorted(subfolders) if not name.startswith(".")]
        subfolders[:] = [name for name in visible if (folder / name).resolve() not in ancestors]
        yield from (folder / name for name in sorted(files) if not name.startswith("."))


def linked_subfolders(root: Path) -> list[Path]:
    """Return the subfolders that are symbolic links. DVC does not look inside these."""
    paths = (Path(folder, name) for folder, subfolders, _ in os.walk(root) for name in subfolders)
    return sorted(path for path in paths if path.is_symlink() and not path.name.startswith("."))


def file_state(path: Path) -> int:
    """Return a number that changes with the file, or with any file directly inside the folder."""
    files = sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else []
    stats = map(Path.stat, [path, *files])
    return hash(tuple((stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats))


def folders_state(folders: list[Path]) -> str:
    """Return a hash that changes when any file under the folders is added, removed or edited."""
    paths = (path for folder in folders for path in walk_files(folder))
    states = [(str(path), file_state(path)) for path in paths if path.exists()]
    return hashlib.sha256(repr(states).encode()).hexdigest()


@contextmanager
def require_unchanged(folder: Path) -> Iterator[None]:
    """Raise an error after the block if any file under `folder` changed while it ran."""
    before = folders_state([folder])
    yield
    if folders_state([folder]) != before:
        raise changed_meanwhile(folder)
