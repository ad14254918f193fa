"""`mgca clean`"""

import filecmp
import re
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path

from mgca.errors import InputError
from mgca.io.files import cache_folder, remove_partial_files
from mgca.io.storage import about_file
from mgca.run.reuse import Store

_KEYED = re.compile(r"[0-9a-f]{32}(\.\w+)+")
_CACHED = (".safetensors", ".checkpoint", ".json", ".jsonl")  # MGCA_CACHE may hold other files too.


def _kind(file: Path) -> str:
    if file.suffix != ".safetensors":
        kinds = {".mp4": "rendered video", ".jsonl": "notes on videos"}
        return kinds.get(file.suffix, file.suffix[1:])
    try:
        return about_file(file).get("kind", "damaged")
    except InputError:
        return "damaged"


def _keyed_files(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if _KEYED.fullmatch(path.name) and path.is_file()]


def _unused(store: Store, files: Collection[Path]) -> set[Path]:
    """Those that no stage's latest run asked for, and that equal none of the workspace's files."""
    outputs, claimed = defaultdict(list), store.claimed()
    for path in store.folder.parent.rglob("*"):
        if path.is_file() and not path.is_relative_to(store.folder):
            outputs[path.stat().st_size].append(path)
    return {
        file
        for file in files
        if file.name.partition(".")[0] not in claimed
        and not any(filecmp.cmp(file, other, shallow=False) for other in outputs[file.stat().st_size])
    }


def _free(folder: Path, files: Collection[Path], unused: Collection[Path], dry_run: bool) -> int:
    """Prints what the folder holds, and returns the bytes of the unused files."""
    counts, held, spare = Counter[str](), Counter[str](), Counter[str]()
    for file in files:
        counts[kind := _kind(file)] += 1
        held[kind] += (size := file.stat().st_size)
        spare[kind] += size * (file in unused)
    print(f"{folder}\n{'files':>36}{'MB':>10}{'unused MB':>11}")
    for kind in sorted(counts):
        print(f"  {kind:26}{counts[kind]:8}{held[kind] / 1e6:10.1f}{spare[kind] / 1e6:11.1f}")
    if not dry_run:
        remove_partial_files(folder)
        for file in unused:
            file.unlink(missing_ok=True)
    return spare.total()


def run(args: Namespace) -> None:
    """In a project it frees the stores, and anywhere else the user's cache."""
    cached = {file for file in _keyed_files(cache_folder()) if file.suffix in _CACHED}
    if Path("dvc.yaml").exists():
        freed = 0
        for store in map(Store, sorted(Path("work").glob("*/store"))):
            files = _keyed_files(store.folder)
            freed += _free(store.folder, files, _unused(store, files), args.dry_run)
        if size := sum(file.stat().st_size for file in cached):
            print(f"{cache_folder()} holds {size / 1e6:.1f} MB. To free that, run this outside a project.")
    elif projects := [folder for folder in Path.cwd().parents if (folder / "dvc.yaml").exists()]:
        raise InputError(f"This is within the project {projects[0]}. Run it there, or outside any project.")
    else:
        freed = _free(cache_folder(), cached, cached, args.dry_run)
    print(f"{'Would free' if args.dry_run else 'Freed'} {freed / 1e6:.1f} MB.")
