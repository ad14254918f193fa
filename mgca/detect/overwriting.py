"""Protects the user's files. `mgca detect` replaces only its own outputs, and only if they are unedited.

It recognizes them by their hashes, which it records in the cache.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

from mgca.errors import InputError
from mgca.io.files import cache_folder, write_text
from mgca.io.storage import file_digest


def _record_path(path: Path) -> Path:
    return cache_folder() / "written" / file_digest(path)


def record_output(path: Path) -> None:
    with suppress(OSError):  # With a read-only cache, a later run needs --force.
        write_text(_record_path(path), "")


def is_replaceable(path: Path) -> bool:
    """Tell whether the file is absent, empty, or exactly as we wrote it."""
    if not path.is_file():
        return not path.exists()
    with suppress(OSError):
        return not path.stat().st_size or _record_path(path).exists()
    return False


def overwrite_error(path: Path, option: str) -> InputError:
    return InputError(
        f"{path} is not as `mgca detect` wrote it, or the cache has no record of it, so it may hold "
        f"someone's work. Give {option} another name, or replace it with --force."
    )


def _by_inode(paths: Iterable[Path]) -> dict[tuple[int, int], Path]:
    """Index the files that exist by device and inode, which all links to a file share."""
    found = {}
    for path in paths:
        with suppress(OSError):
            stat = path.stat()
            found[stat.st_dev, stat.st_ino] = path
    return found


def require_not_input(outputs: Iterable[Path], inputs: Iterable[Path], option: str) -> None:
    existing = _by_inode(outputs)
    for inode, path in _by_inode(inputs if existing else []).items():
        if inode in existing:
            raise InputError(f"{existing[inode]} is the input {path}. Give {option} another name.")


def save_output(path: Path, text: str, forced: Collection[str]) -> None:
    """Write to `path`, or beside it if it was edited during the run.

    `forced` holds the hashes that the files under `--force` had when the run began.
    """
    target = path
    if not (is_replaceable(path) or (path.is_file() and file_digest(path) in forced)):
        alternatives = (path.with_stem(f"{path.stem}.new{number}") for number in count(1))
        target = next(file for file in alternatives if not file.exists())
    write_text(target, text)
    record_output(target)
    if target != path:
        raise InputError(f"{path} changed during this run, so it is kept. The detections are in {target}.")
