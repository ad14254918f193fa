"""`mgca clean`: delete a project's unused stored results, or outside a project, the user's cache."""

import filecmp
import re
from argparse import Namespace
from collections import defaultdict
from pathlib import Path

from mgca.errors import InputError
from mgca.io.files import cache_folder, remove_partial_files
from mgca.io.storage import read_metadata
from mgca.run.reuse import Store

_STORED_NAME = re.compile(r"[0-9a-f]{32}(\.\w+)+")
_CACHE_SUFFIXES = (".safetensors", ".checkpoint", ".json", ".jsonl")  # MGCA_CACHE may hold other files too.


def _file_kind(file: Path) -> str:
    if file.suffix != ".safetensors":
        return {".mp4": "rendered video", ".jsonl": "video metadata"}.get(file.suffix, file.suffix[1:])
    try:
        return read_metadata(file).get("kind", "damaged")
    except InputError:
        return "damaged"


def _stored_files(folder: Path) -> set[Path]:
    return {path for path in folder.glob("*") if _STORED_NAME.fullmatch(path.name) and path.is_file()}


def _megabytes(files: set[Path]) -> float:
    return sum(file.stat().st_size for file in files) / 1e6


def _unused_files(store: Store, files: set[Path]) -> set[Path]:
    """Return the files that no stage's latest run claimed, and that have no copy in the workspace."""
    outputs_by_size, claimed = defaultdict(list), store.claimed()
    for path in store.folder.parent.rglob("*"):
        if path.is_file() and not path.is_relative_to(store.folder):
            outputs_by_size[path.stat().st_size].append(path)

    def has_copy(file: Path) -> bool:
        return any(filecmp.cmp(file, other, shallow=False) for other in outputs_by_size[file.stat().st_size])

    return {file for file in files if file.name.partition(".")[0] not in claimed and not has_copy(file)}


def _clean(folder: Path, files: set[Path], unused: set[Path], dry_run: bool) -> float:
    """Print what the folder holds, delete the unused files, and return their megabytes."""
    by_kind = defaultdict(set)
    for file in files:
        by_kind[_file_kind(file)].add(file)
    print(f"{folder}\n{'files':>36}{'MB':>10}{'unused MB':>11}")
    for kind, group in sorted(by_kind.items()):
        print(f"  {kind:26}{len(group):8}{_megabytes(group):10.1f}{_megabytes(group & unused):11.1f}")
    freed = _megabytes(unused)
    if not dry_run:
        remove_partial_files(folder)
        for file in unused:
            file.unlink(missing_ok=True)
    return freed


def run(args: Namespace) -> None:
    cached = {file for file in _stored_files(cache_folder()) if file.suffix in _CACHE_SUFFIXES}
    if Path("dvc.yaml").exists():
        freed = 0.0
        for folder in sorted(Path("work").glob("*/store")):
            files = _stored_files(folder)
            freed += _clean(folder, files, _unused_files(Store(folder), files), args.dry_run)
        if cached:
            print(
                f"{cache_folder()} holds {_megabytes(cached):.1f} MB. Run this outside a project to free it."
            )
    elif projects := [folder for folder in Path.cwd().parents if (folder / "dvc.yaml").exists()]:
        raise InputError(f"This is within the project {projects[0]}. Run it there, or outside any project.")
    else:
        freed = _clean(cache_folder(), cached, cached, args.dry_run)
    print(f"{'Would free' if args.dry_run else 'Freed'} {freed:.1f} MB.")
