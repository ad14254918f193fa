"""Filling the feature folder: only what is not stored yet is encoded or read."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from mgca.config.sources import Encoder, FeatureFiles, Kind, Source
from mgca.data.dataset import Array, Video
from mgca.errors import changed_meanwhile
from mgca.features.encoding import Encoding, VideoTask
from mgca.features.keys import video_inputs
from mgca.features.store import save_features
from mgca.features.text import unit
from mgca.io.arrays import read_array
from mgca.io.files import copy_file
from mgca.io.storage import array_digest
from mgca.progress import progress_bar
from mgca.run.job import Pool
from mgca.run.reuse import Store, is_stored

CORES_EACH = 4  # an encoder uses several cores well, and each copy of it takes a gigabyte


def _read_file(file: Path, array: Array, kind: Kind, source: FeatureFiles) -> None:
    values = read_array(Path(array.path), array.member, source.key)
    if array_digest(values) != array.digest:
        raise changed_meanwhile(array.path)
    if kind == "image":
        values = unit(values.astype(np.float32)).astype(np.float16)
    save_features(file, values, array.clock, source.signature)


def _inputs(video: Video, kind: Kind, source: Source) -> object:
    if isinstance(source, FeatureFiles):
        return _read_file, kind, video.arrays[kind].digest, video.arrays[kind].clock, source.signature
    return video_inputs(video.digest, video.whole_duration, source)


def _encode(missing: Mapping[Path, tuple[Video, Encoder]], pool: Pool) -> None:
    targets: dict[tuple[Path, float], dict[Encoder, Path]] = defaultdict(dict)
    for file, (video, encoder) in missing.items():
        targets[Path(str(video.path)), video.whole_duration][encoder] = file
    tasks = sorted(
        (VideoTask(*video, files) for video, files in targets.items()), key=lambda one: -one.duration
    )
    shares = [Encoding(tasks[first :: pool.workers]) for first in range(min(pool.workers, len(tasks)))]
    pool.run(shares, "encoding", "step")


def extract_features(
    videos: Sequence[Video],
    sources: Mapping[Kind, Source],
    folder: Path,
    store: Store,
    pool: Callable[[], Pool],
) -> dict[str, dict[Kind, Path]]:
    """Each video's files in `folder`, which ends up holding no others.

    Encoded features are also kept in `store`, where they outlast a checkout and a change of settings.
    """
    files = {
        video.name: {
            kind: Store(folder).file(_inputs(video, kind, source)) for kind, source in sources.items()
        }
        for video in videos
    }
    store.claim(wanted := {file for own in files.values() for file in own.values()})
    folder.mkdir(parents=True, exist_ok=True)
    for stale in set(folder.iterdir()) - wanted:
        shutil.move(stale, store.folder / stale.name)
    to_read, to_encode = {}, {}
    missing = {file for file in wanted if not is_stored(file) and not is_stored(store.folder / file.name)}
    for video in videos:
        for kind, file in files[video.name].items():
            if file in missing:
                if isinstance(source := sources[kind], FeatureFiles):
                    to_read[file] = video.arrays[kind], kind, source
                else:
                    to_encode[store.folder / file.name] = video, source
    print(f"features: {len(to_encode)} to encode, {len(to_read)} to read, of {len(wanted)}", flush=True)
    if to_read:
        with progress_bar("reading features", len(to_read), "file") as bar:
            for file, what in to_read.items():
                _read_file(file, *what)
                bar.update()
    if to_encode:
        _encode(to_encode, pool())
    for file in wanted - set(folder.iterdir()):
        copy_file(store.folder / file.name, file)
    return files
