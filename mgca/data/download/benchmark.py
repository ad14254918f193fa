"""Fills a benchmark's folder: links the files that the user already has, and downloads the rest.

A "part" is a path in that folder, such as `videos` or `annotations/thumos14.json`. The user's files
may be in our layout, ActionFormer's, OpenTAD's or the authors'. They are never changed.
"""

import hashlib
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from pydantic import RootModel

from mgca.data.annotations import read_truth
from mgca.data.benchmarks import AUTHORS_SPLITS, BENCHMARKS, CLIP_FEATURES, VIDEOS, Benchmark
from mgca.data.documents import Document, validate
from mgca.data.download.transfer import fetch, md5_checksum, unpack
from mgca.data.findings import Findings
from mgca.errors import InputError
from mgca.io.files import read_text, walk_files, write_json, write_text
from mgca.progress import progress_bar

SPLIT_FILES = [f"split{ratio}/category_idx_{number}_test.txt" for ratio in (75, 50) for number in range(10)]
_IGNORED_SUFFIXES = (".txt", ".zip", ".tar", ".gz")  # OpenTAD's missing_files.txt, and leftover archives
LocalParts = dict[str, list[Path]]  # where the user has each part, or the archive


def _data_files(folder: Path) -> Iterator[Path]:
    for file in walk_files(folder):
        if file.suffix.lower() not in _IGNORED_SUFFIXES and file.exists():
            yield file


def has_data(path: Path) -> bool:
    return path.is_file() or any(_data_files(path))


def _known_locations(benchmark: Benchmark) -> dict[str, list[str]]:
    """Return where the layouts keep each part, from the top of a repository, with the likeliest first."""
    ours, opentad = f"data/{benchmark.name}", f"data/{benchmark.opentad}"
    actionformer = f"data/{benchmark.archive.removesuffix('.tar.gz')}"
    opentad_names = {
        benchmark.annotations: benchmark.opentad_annotations,
        benchmark.features: benchmark.opentad_features,
        VIDEOS: benchmark.opentad_videos,
        CLIP_FEATURES: "clip_img_feat",
    }
    locations = {benchmark.archive: [f"data/{benchmark.archive}"]}
    for part, name in opentad_names.items():
        locations[part] = [f"{ours}/{part}", f"{actionformer}/{part}", f"{opentad}/{name}"]
    for part in (benchmark.annotations, benchmark.features):  # They may have been moved out of their folders.
        locations[part] += [f"data/{Path(name).name}" for name in (part, opentad_names[part])]
    locations[VIDEOS].append(f"{opentad}/raw_data")  # The official videos come in folders of other names.
    for part in SPLIT_FILES:
        name = part.replace("/", f"/{benchmark.splits_folder}/")
        locations[part] = [f"{ours}/{part}", f"{ours}/{name}", f"{AUTHORS_SPLITS}/{name}"]
    return locations


def _locate(path: Path, locations: Sequence[str]) -> Path | None:
    """Return the first location that holds data, where `path` stands for the start of the location.

    It may be a repository, `data` or a dataset's folder under any name, or a deeper step under its own name.
    """
    for location in locations:
        steps = PurePosixPath(location).parts
        for depth in range(len(steps) + 1):
            may_match = depth < min(3, len(steps)) or steps[depth - 1] == path.name
            candidate = path.joinpath(*steps[depth:])
            if may_match and has_data(candidate):
                return candidate.resolve()
    return None


def _parts_in(path: Path, benchmark: Benchmark) -> dict[str, Path]:
    if path.is_file() and path.suffix in (".gz", ".tgz"):
        return {benchmark.archive: path}
    found = {part: _locate(path, locations) for part, locations in _known_locations(benchmark).items()}
    return {part: location for part, location in found.items() if location}


def _require_same_benchmark(path: Path, benchmark: Benchmark) -> None:
    """Refuse the other benchmark's folder, whose videos, splits and CLIP features have the same names."""
    names = [
        other.name
        for other in BENCHMARKS.values()
        if (path / other.annotations).exists() or (path / other.opentad_annotations).exists()
    ]
    if names and benchmark.name not in names:
        raise InputError(f"{path} holds {names[0]}, not {benchmark.name}. Correct the benchmark or the path.")


def find_local_parts(benchmark: Benchmark, paths: Sequence[Path], root: Path) -> LocalParts:
    """Search the paths given with --from, and then the dataset's own folder."""
    local: LocalParts = defaultdict(list)
    for given in (*paths, root):
        _require_same_benchmark(given, benchmark)
        path = Path(os.path.normpath(given.absolute()))
        parts = _parts_in(path, benchmark)
        if not parts and given is not root:
            raise InputError(
                f"{given} holds no annotations, unzipped features, videos, splits or archive of "
                f"{benchmark.name}, under the names that docs/reproducing.md lists. Correct --from."
            )
        authors_splits = _parts_in(path.parent / "ov_data", benchmark)  # They lie beside data/thumos-14.
        for part, location in (authors_splits | parts).items():
            if location not in local[part]:
                local[part].append(location)
    return dict(local)


def _make_room(target: Path) -> None:
    """Remove a broken link or an empty folder at `target`, and refuse to remove anything else."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.is_symlink() and not target.exists():
        target.unlink()
    elif target.is_symlink() or any(target.glob("*")):
        raise InputError(f"{target} holds nothing usable, and is in the way. Remove it.")
    elif target.exists():
        target.rmdir()


@contextmanager
def _staging(root: Path, parts: Sequence[str]) -> Iterator[Path]:
    """Yield a hidden folder to build parts in, so that each appears in `root` only when it is complete."""
    folder = root / ".arriving"
    shutil.rmtree(folder, ignore_errors=True)
    try:
        yield folder
        for part in parts:
            (folder / part).replace(root / part)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _link_annotations(source: Path, target: Path) -> None:
    """Link the annotations, or copy them without the videos that OpenTAD's blocked.json excludes."""
    blocked = source.with_name("blocked.json")
    if not blocked.exists():
        target.symlink_to(source)
        print(f"{target}: linked to {source}")
        return
    excluded = validate(RootModel[set[str]], Document.from_file(blocked).json, blocked, "OpenTAD").root
    read_truth(source, Findings())  # This refuses a file that cannot be read.
    content = Document.from_file(source).json
    videos = {name: video for name, video in content.get("database", content).items() if name not in excluded}
    write_json(target, {"database": videos}, indent=None)
    print(f"{target}: copied from {source}, without the videos in {blocked.name}")


def _link_folders(sources: Sequence[Path], root: Path, part: str) -> None:
    """Link file by file, because DVC does not look behind a link to a folder."""
    with _staging(root, [part]) as staging:
        for source in sources:
            for file in _data_files(source):
                link = staging / part / file.relative_to(source)
                link.parent.mkdir(parents=True, exist_ok=True)
                if not link.is_symlink():
                    link.symlink_to(file)
    print(f"{root / part}: linked to the files in {' and '.join(map(str, sources))}")


def _get_splits(benchmark: Benchmark, local: LocalParts, root: Path, scratch: Path) -> None:
    """Copy or download the class splits, and write them only if their checksum is right."""
    shutil.rmtree(scratch, ignore_errors=True)
    missing = [part for part in SPLIT_FILES if part not in local]
    if missing:
        with progress_bar("class splits", 0, "B") as bar:
            for part in missing:
                folder, name = part.split("/")
                fetch(benchmark.splits_url.format(folder=folder, file=name), scratch / part, bar)
    files = {part: local[part][0] if part in local else scratch / part for part in SPLIT_FILES}
    files |= {part: root / part for part in SPLIT_FILES if (root / part).is_file()}
    texts = {part: read_text(file) for part, file in files.items()}  # This also normalizes line endings.
    if hashlib.sha256("".join(texts.values()).encode()).hexdigest() != benchmark.splits_sha256:
        folders = " and ".join(sorted({str(files[part].parent) for part in SPLIT_FILES if part in local}))
        fix = f"Move {folders} away, and run the command again" if folders else "Run the command again"
        raise InputError(f"The class splits differ from the published ones, by their checksum. {fix}.")
    for part, text in texts.items():
        if not (root / part).exists():
            write_text(root / part, text)


def _get_archive(benchmark: Benchmark, local: LocalParts, scratch: Path) -> Path:
    """Return the user's archive or a downloaded one, after verifying its checksum."""
    if benchmark.archive in local:
        archive = local[benchmark.archive][0]
        if md5_checksum(archive) != benchmark.archive_md5:
            raise InputError(f"{archive} has the wrong MD5 checksum. Pass the published archive.")
        return archive
    archive, partial = scratch / benchmark.archive, scratch / f"{benchmark.archive}.part"
    if not archive.exists():
        with progress_bar(benchmark.archive, 0, "B") as bar:
            fetch(benchmark.archive_url, partial, bar)
        if md5_checksum(partial) != benchmark.archive_md5:
            partial.unlink()
            raise InputError(f"{partial} has the wrong checksum, and was deleted. Run the command again.")
        partial.replace(archive)
    return archive


def fill_folder(benchmark: Benchmark, local: LocalParts, root: Path) -> None:
    """Add the parts that `root` lacks. Faults in the user's files show before the archive is fetched."""
    scratch = root.resolve().with_name(f".{root.name}.download")  # outside the folder that DVC watches
    archive_parts = [benchmark.annotations, benchmark.features]
    to_unpack = [part for part in archive_parts if part not in local]
    to_link = [part for part in (*archive_parts, VIDEOS, CLIP_FEATURES) if part in local]
    to_link = [part for part in to_link if not has_data(root / part)]
    if to_unpack and benchmark.annotations in local:
        read_truth(local[benchmark.annotations][0], Findings())
    for part in (*to_link, *to_unpack):
        _make_room(root / part)
    for part in to_link:
        if part == benchmark.annotations:
            _link_annotations(local[part][0], root / part)
        else:
            _link_folders(local[part], root, part)
    _get_splits(benchmark, local, root, scratch / "splits")
    if to_unpack:
        print(f"Getting {' and '.join(to_unpack)} from {benchmark.archive}", flush=True)
        archive = _get_archive(benchmark, local, scratch)
        print(f"Unpacking {archive}", flush=True)
        with _staging(root, to_unpack) as staging:
            unpack(archive, to_unpack, staging)
    shutil.rmtree(scratch, ignore_errors=True)
