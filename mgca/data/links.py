"""A folder's files, also behind linked subfolders where DVC does not look, and whether they changed."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mgca.errors import changed_meanwhile
from mgca.io.files import file_state


def walk_files(root: Path) -> Iterator[Path]:
    """Every file that is not hidden, also behind links. A link to a folder above itself is not followed."""
    for folder, subfolders, files in os.walk(root, followlinks=True):
        above = {one.resolve() for one in (Path(folder), *Path(folder).parents) if one.is_relative_to(root)}
        subfolders[:] = sorted(
            name
            for name in subfolders
            if not name.startswith(".") and Path(folder, name).resolve() not in above
        )
        yield from (Path(folder, name) for name in sorted(files) if not name.startswith("."))


def linked_subfolders(root: Path) -> list[Path]:
    return sorted(
        path
        for folder, subfolders, _ in os.walk(root)
        for name in subfolders
        if not name.startswith(".") and (path := Path(folder, name)).is_symlink()
    )


def state_of(folders: list[Path]) -> str:
    """Differs after any file in them is added, removed or changed."""
    states = [(str(path), file_state(path)) for one in folders for path in walk_files(one) if path.exists()]
    return hashlib.sha256(repr(states).encode()).hexdigest()


@contextmanager
def unchanged(folder: Path) -> Iterator[None]:
    """Refuse what was read from `folder`, if any of it changed during the block."""
    before = state_of([folder])
    yield
    if state_of([folder]) != before:
        raise changed_meanwhile(folder)
