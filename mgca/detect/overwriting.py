"""Which files `mgca detect` may replace: only those that it wrote, and that nobody has changed since."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

from mgca.errors import InputError
from mgca.io.files import cache_folder, write_text
from mgca.io.storage import file_digest


def _record(path: Path) -> Path:
    return cache_folder() / "written" / file_digest(path)


def remember(path: Path) -> None:
    """A cache that cannot be written costs only a `--force` in a later run."""
    with suppress(OSError):
        (record := _record(path)).parent.mkdir(parents=True, exist_ok=True)
        record.touch()


def is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return not path.exists()
    with suppress(OSError):
        return not path.stat().st_size or _record(path).exists()
    return False


def not_ours(path: Path, option: str) -> InputError:
    return InputError(
        f"{path} is not as `mgca detect` wrote it, or the cache has no record of it, so it may hold "
        f"someone's work. Give {option} another name, or replace it with --force."
    )


def _identities(paths: Iterable[Path]) -> dict[tuple[int, int], Path]:
    """Of those that exist. Links to one file have one identity."""
    found = {}
    for path in paths:
        with suppress(OSError):
            state = path.stat()
            found[state.st_dev, state.st_ino] = path
    return found


def require_no_input(outputs: Iterable[Path], inputs: Iterable[Path], option: str) -> None:
    existing = _identities(outputs)
    for identity, path in _identities(inputs if existing else []).items():
        if identity in existing:
            raise InputError(f"{existing[identity]} is the input {path}. Give {option} another name.")


def save(path: Path, text: str, forced: Collection[str]) -> None:
    """Beside `path`, if that was edited during the run. `forced` holds the digests that `--force` gave up."""
    target = path
    if not (is_replaceable(path) or (path.is_file() and file_digest(path) in forced)):
        others = (path.with_stem(f"{path.stem}.new{number}") for number in count(1))
        target = next(one for one in others if not one.exists())
    write_text(target, text)
    remember(target)
    if target != path:
        raise InputError(f"{path} changed during this run, so it is kept. The detections are in {target}.")
