"""Finding a benchmark's files among the user's: in our layout, ActionFormer's, OpenTAD's and the authors'."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from mgca.data.benchmarks import AUTHORS_SPLITS, BENCHMARKS, CLIP_FEATURES, VIDEOS, Benchmark
from mgca.data.links import walk_files
from mgca.errors import InputError

SPLIT_FILES = [f"split{ratio}/category_idx_{number}_test.txt" for ratio in (75, 50) for number in range(10)]
_AUTHORS_CLIP = "clip_img_feat"
_BESIDE_DATA = (".txt", ".zip", ".tar", ".gz")  # OpenTAD's missing_files.txt, and what a folder came in


def files_in(folder: Path) -> Iterator[Path]:
    """Its videos or arrays."""
    return (file for file in walk_files(folder) if file.suffix.lower() not in _BESIDE_DATA and file.exists())


def is_there(path: Path) -> bool:
    return path.is_file() or any(files_in(path))


def _places(benchmark: Benchmark) -> dict[str, list[str]]:
    """Where the layouts keep each part, from the top of a repository, the likeliest first."""
    ours, opentad = f"data/{benchmark.name}", f"data/{benchmark.opentad}"
    actionformer = f"data/{benchmark.archive.removesuffix('.tar.gz')}"
    places = {
        part: [f"{ours}/{part}", f"{actionformer}/{part}", f"{opentad}/{theirs}"]
        for part, theirs in (
            (benchmark.annotations, benchmark.opentad_annotations),
            (benchmark.features, benchmark.opentad_features),
            (VIDEOS, benchmark.opentad_videos),
            (CLIP_FEATURES, _AUTHORS_CLIP),
        )
    }
    places[benchmark.annotations] += [
        f"data/{Path(name).name}" for name in (benchmark.annotations, benchmark.opentad_annotations)
    ]
    places[benchmark.features].append(f"data/{Path(benchmark.opentad_features).name}")
    places[VIDEOS].append(f"{opentad}/raw_data")  # the official videos come in folders of other names
    for part in SPLIT_FILES:
        own = part.replace("/", f"/{benchmark.splits_folder}/")
        places[part] = [f"{ours}/{part}", f"{ours}/{own}", f"{AUTHORS_SPLITS}/{own}"]
    return places | {benchmark.archive: [f"data/{benchmark.archive}"]}


def _candidates(path: Path, places: Sequence[str]) -> Iterator[Path]:
    """`path` is a repository or a dataset's folder under any name, or else any step on the way to a place."""
    for place in places:
        steps = PurePosixPath(place).parts
        for depth in range(len(steps) + 1):
            if depth < min(3, len(steps)) or steps[depth - 1] == path.name:
                yield path.joinpath(*steps[depth:])


def _held(path: Path, benchmark: Benchmark) -> dict[str, Path]:
    if path.is_file() and path.suffix in (".gz", ".tgz"):
        return {benchmark.archive: path}
    found = {}
    for part, places in _places(benchmark).items():
        if place := next(filter(is_there, _candidates(path, places)), None):
            found[part] = place.resolve()
    return found


def _require_same_benchmark(path: Path, benchmark: Benchmark) -> None:
    """Both keep their videos, splits and CLIP features under the same names."""
    named = [
        one.name
        for one in BENCHMARKS.values()
        if (path / one.annotations).exists() or (path / one.opentad_annotations).exists()
    ]
    if named and benchmark.name not in named:
        raise InputError(f"{path} holds {named[0]}, not {benchmark.name}. Correct the benchmark or the path.")


@dataclass(frozen=True)
class Owned:
    places: Mapping[str, list[Path]]  # of each part that was found, by its path in the dataset's folder
    zipped_features: list[Path]  # OpenTAD's, as they are downloaded

    @classmethod
    def find(cls, benchmark: Benchmark, paths: Sequence[Path], root: Path) -> "Owned":
        places: dict[str, list[Path]] = {}
        zips = [f"{place}.zip" for place in _places(benchmark)[benchmark.features]]
        zipped = []
        for given in (*paths, root):
            _require_same_benchmark(given, benchmark)
            path = Path(os.path.normpath(given.absolute()))
            held = _held(path, benchmark)
            own_zips = [file for file in _candidates(path, zips) if file.is_file()]
            if not held and not own_zips and given is not root:
                parts = benchmark.annotations, benchmark.features, VIDEOS, CLIP_FEATURES, "split75", "split50"
                theirs = f"{benchmark.opentad_annotations}, {benchmark.opentad_features}, raw_data"
                raise InputError(
                    f"{given} is not, and does not hold, {benchmark.archive}; any of {', '.join(parts)}; "
                    f"or any of OpenTAD's {theirs} and {_AUTHORS_CLIP}. Correct --from."
                )
            zipped += own_zips
            beside = _held(path.parent / "ov_data", benchmark)  # the authors' splits, next to thumos-14
            for part, place in (beside | held).items():
                places[part] = list(dict.fromkeys([*places.get(part, []), place]))
        return cls(places, zipped)
