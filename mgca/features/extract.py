"""Fills a workspace with a dataset's text and video features. Only what is not stored yet is computed."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mgca.config.params import Params
from mgca.config.sources import Encoder, FeatureFiles, Kind, Source
from mgca.data.dataset import Array, Dataset, Video
from mgca.errors import changed_meanwhile
from mgca.features.encoding import VideoTask, encode_and_store, load_encoder, video_inputs
from mgca.features.prompts import Prompts
from mgca.features.store import save_features, write_index
from mgca.features.text import unit
from mgca.features.vocabulary import TextEncoding
from mgca.io.arrays import read_array
from mgca.io.files import copy_file
from mgca.io.storage import array_digest
from mgca.progress import progress_bar
from mgca.run.job import Pool, Worker
from mgca.run.reuse import Store, build, is_stored
from mgca.run.workspace import Workspace

CORES_PER_ENCODER = 4  # An encoder uses several cores well, and each copy of it takes a gigabyte.


@dataclass(frozen=True)
class VideoEncoding:
    """A job that encodes one worker's share of the videos. When run again, it skips the finished ones."""

    tasks: Sequence[VideoTask]

    @property
    def ticks(self) -> int:
        return sum(task.steps(encoder) for task in self.tasks for encoder in task.targets)

    def __call__(self, worker: Worker) -> None:
        remaining = [task for task in self.tasks if not all(map(Path.exists, task.targets.values()))]
        encoders = {encoder for task in remaining for encoder in task.targets}
        networks = {encoder: load_encoder(encoder, worker.device) for encoder in encoders}
        encode_and_store(remaining, networks, worker.tick)


def _encode(missing: Mapping[Path, tuple[Video, Encoder]], pool: Pool) -> None:
    """Deal the videos out to the pool's workers, longest first."""
    targets: dict[tuple[Path, float], dict[Encoder, Path]] = defaultdict(dict)
    for file, (video, encoder) in missing.items():
        targets[Path(str(video.path)), video.whole_duration][encoder] = file
    tasks = [VideoTask(path, duration, files) for (path, duration), files in targets.items()]
    tasks.sort(key=lambda task: -task.duration)
    workers = min(pool.workers, len(tasks))
    pool.run([VideoEncoding(tasks[worker::workers]) for worker in range(workers)], "encoding", "step")


def _import_array(target: Path, array: Array, kind: Kind, source: FeatureFiles) -> None:
    """Copy a feature file that the user supplies into our own format."""
    values = read_array(Path(array.path), array.member, source.key)
    if array_digest(values) != array.digest:
        raise changed_meanwhile(array.path)
    if kind == "image":
        values = unit(values.astype(np.float32)).astype(np.float16)
    save_features(target, values, array.clock, source.signature)


def _inputs(video: Video, kind: Kind, source: Source) -> object:
    if isinstance(source, FeatureFiles):
        return _import_array, kind, video.arrays[kind].digest, video.arrays[kind].clock, source.signature
    return video_inputs(video.digest, video.whole_duration, source)


def extract_features(
    videos: Sequence[Video],
    sources: Mapping[Kind, Source],
    folder: Path,
    store: Store,
    pool: Callable[[], Pool],
) -> dict[str, dict[Kind, Path]]:
    """Make `folder` hold exactly these videos' features, and return each video's files.

    Encoded features are also kept in `store`, where they survive a checkout or a change of settings.
    """
    files: dict[str, dict[Kind, Path]] = defaultdict(dict)
    wanted = {}
    for video in videos:
        for kind, source in sources.items():
            file = Store(folder).file(_inputs(video, kind, source))
            files[video.name][kind] = file
            wanted[file] = video, kind, source
    store.claim(wanted)
    folder.mkdir(parents=True, exist_ok=True)
    for stale in set(folder.iterdir()) - wanted.keys():
        shutil.move(stale, store.folder / stale.name)

    to_read, to_encode = {}, {}
    for file, (video, kind, source) in wanted.items():
        if is_stored(file) or is_stored(store.folder / file.name):
            continue
        if isinstance(source, FeatureFiles):
            to_read[file] = video.arrays[kind], kind, source
        else:
            to_encode[store.folder / file.name] = video, source
    print(f"features: {len(to_encode)} to encode, {len(to_read)} to read, of {len(wanted)}", flush=True)
    if to_read:
        with progress_bar("reading features", len(to_read), "file") as bar:
            for file, arguments in to_read.items():
                _import_array(file, *arguments)
                bar.update()
    if to_encode:
        _encode(to_encode, pool())
    for file in wanted.keys() - set(folder.iterdir()):
        copy_file(store.folder / file.name, file)
    return dict(files)


def fill_features(dataset: Dataset, params: Params, work: Workspace, pool: Callable[[], Pool]) -> None:
    """Write the workspace's image and video features, and their index."""
    sources = params.features.sources
    files = extract_features(dataset.videos, sources, work.features, work.store, pool)
    write_index(work.feature_index, files, {kind: source.signature for kind, source in sources.items()})


def fill_texts(
    dataset: Dataset, folder: Path, params: Params, work: Workspace, pool: Callable[[], Pool]
) -> None:
    """Write the workspace's text features."""
    job = TextEncoding(Prompts.of_dataset(dataset, params.declared.templates), params.features.text, folder)
    build({work.text: job}, work.store, "text features", "vocabulary", pool)
