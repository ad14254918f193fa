"""Filling the feature folder: only what is not stored yet is encoded or read."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from mgca.config.settings import Compute
from mgca.config.sources import Encoder, FeatureFiles, Kind, Source
from mgca.data.dataset import Array, Video
from mgca.errors import changed_meanwhile
from mgca.features.arrays import read_array
from mgca.features.keys import array_digest, encoded_name, read_name
from mgca.features.store import save_features
from mgca.features.text import unit
from mgca.files import copy_file
from mgca.progress import progress_bar
from mgca.storage import is_stored

_CORES_EACH = 4  # an encoder uses several cores well, and each copy of it takes a gigabyte


def _file_name(video: Video, kind: Kind, source: Source) -> str:
    if isinstance(source, FeatureFiles):
        return read_name(kind, video.arrays[kind], source)
    return encoded_name(video.digest, video.duration, source)


def _read_files(missing: Mapping[Path, tuple[Array, Kind, FeatureFiles]]) -> None:
    with progress_bar("reading features", len(missing), "file") as bar:
        for file, (array, kind, source) in missing.items():
            values = read_array(Path(array.path), array.member, source.key)
            if array_digest(values) != array.digest:
                raise changed_meanwhile(array.path)
            if kind == "image":
                values = unit(values.astype(np.float32)).astype(np.float16)
            save_features(file, values, array.clock, source.signature)
            bar.update()


def _encode(missing: Mapping[Path, tuple[Video, Encoder]], compute: Compute) -> None:
    # Imported here because torch takes seconds to load, and a full store needs none of it.
    from mgca.features.encoding import Encoding, Order
    from mgca.jobs.pools import open_pool

    targets: dict[tuple[Path, float], dict[Encoder, Path]] = defaultdict(dict)
    for file, (video, encoder) in missing.items():
        targets[Path(str(video.path)), video.duration][encoder] = file
    orders = sorted((Order(*video, files) for video, files in targets.items()), key=lambda one: -one.duration)
    pool = open_pool(compute, _CORES_EACH)
    shares = [Encoding(orders[first :: pool.workers]) for first in range(min(pool.workers, len(orders)))]
    pool.run(shares, "encoding", "step")


def extract_features(
    videos: Sequence[Video], sources: Mapping[Kind, Source], folder: Path, store: Path, compute: Compute
) -> dict[str, dict[Kind, Path]]:
    """Each video's files in `folder`, which ends up holding no others.

    Encoded features are also kept in `store`, where they outlast a checkout and a change of settings.
    """
    files = {
        video.name: {kind: folder / _file_name(video, kind, source) for kind, source in sources.items()}
        for video in videos
    }
    wanted = {file for own in files.values() for file in own.values()}
    for made in (folder, store):
        made.mkdir(parents=True, exist_ok=True)
    for stale in set(folder.iterdir()) - wanted:
        stale.replace(store / stale.name)
    to_read, to_encode = {}, {}
    for video in videos:
        for kind, file in files[video.name].items():
            if not is_stored(file) and not is_stored(store / file.name):
                if isinstance(source := sources[kind], FeatureFiles):
                    to_read[file] = video.arrays[kind], kind, source
                else:
                    to_encode[store / file.name] = video, source
    print(f"features: {len(to_encode)} to encode, {len(to_read)} to read, of {len(wanted)}", flush=True)
    if to_read:
        _read_files(to_read)
    if to_encode:
        _encode(to_encode, compute)
    for file in wanted - set(folder.iterdir()):
        copy_file(store / file.name, file)
    return files
