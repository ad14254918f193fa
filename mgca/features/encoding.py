"""Videos through encoders. Each is decoded a little ahead of them, and never held whole."""

from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from threading import Lock
from typing import Any, Protocol

import numpy as np
from PIL.Image import Image

from mgca.allowance import usable_cores, usable_threads
from mgca.config.parts import Part
from mgca.config.sources import Encoder
from mgca.errors import changed_meanwhile
from mgca.features.keys import video_inputs
from mgca.features.store import save_features
from mgca.features.tiles import tile_count, tiles_of
from mgca.io.clock import Clock, step_count
from mgca.io.storage import file_digest
from mgca.io.video import frames_at
from mgca.run.job import Worker
from mgca.run.reuse import key_of

_AT_ONCE = 64  # pictures


class VideoEncoder(Protocol):
    """It may also state `at_once`, its batch in pictures; its `arithmetic`; and that it `is_thread_safe`."""

    size: int  # of the square pictures that it reads, in pixels

    def prepare(self, picture: Image, /) -> Any:
        """A tensor or an array. Several threads call this at once."""

    def encode(self, windows: Any, /) -> np.ndarray: ...


@dataclass(frozen=True)
class VideoTask:
    """A video, and where each encoder's features of it go."""

    path: Path
    duration: float
    targets: Mapping[Encoder, Path]

    def steps(self, encoder: Encoder) -> int:
        return step_count(self.duration, encoder.fps, encoder.window, encoder.stride)


def load_encoder(encoder: Encoder, device: str) -> VideoEncoder:
    return encoder.load()(device) if isinstance(encoder, Part) else resolve_name(encoder.use)(encoder, device)


def _stacked(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], np.ndarray):
        return np.stack(parts)
    import torch

    return torch.stack(list(parts))


def _batches(
    task: VideoTask, networks: Mapping[Encoder, VideoEncoder], side: int, threads: int
) -> Iterator[tuple[Encoder, int, Any]]:
    """For the encoders of one size, from one decoding: so many steps, as [steps × tiles, window, ...].

    A video shorter than a window repeats its last frame.
    """
    encoders, wanted = [one for one in task.targets if networks[one].size == side], []
    for index, encoder in enumerate(encoders):
        frames = np.unique(
            np.arange(task.steps(encoder))[:, None] * encoder.stride + np.arange(encoder.window)
        )
        times = Clock.windowed(encoder.fps, 1, 1).seconds(frames)
        wanted += [(time, index, frame) for time, frame in zip(times.tolist(), frames.tolist(), strict=True)]
    wanted.sort()
    recent = [deque[list[Any]](maxlen=encoder.window) for encoder in encoders]
    windows: list[list[Any]] = [[] for _ in encoders]
    pictures = frames_at(task.path, [time for time, _, _ in wanted], side, threads, task.duration)
    count = 0
    for (_, index, frame), picture in zip(wanted, pictures, strict=True):
        encoder = encoders[index]
        network, count = networks[encoder], count or tile_count(picture)
        tiles = tiles_of(picture, count, network.size) if encoder.frame == "whole" else [picture]
        recent[index].append([network.prepare(tile) for tile in tiles])
        step, rest = divmod(frame + 1 - encoder.window, encoder.stride)
        if step >= 0 and rest == 0:
            windows[index] += map(_stacked, zip(*recent[index], strict=True))
            is_full = len(windows[index]) * encoder.window >= getattr(network, "at_once", _AT_ONCE)
            if is_full or step == task.steps(encoder) - 1:
                yield encoder, len(windows[index]) // len(tiles), _stacked(windows[index])
                windows[index] = []


def encode_videos(
    tasks: Sequence[VideoTask],
    networks: Mapping[Encoder, VideoEncoder],
    tick: Callable[[], object] = lambda: None,
) -> Generator[tuple[VideoTask, Encoder, np.ndarray], None, None]:
    """Each video's [steps, tiles, D] from each encoder, as soon as they are whole. `tick` counts steps.

    Every core decodes: several videos at once, or else one video on several threads.
    """
    threads, ticking = usable_threads(usable_cores()), Lock()
    videos = max(1, min(len(tasks), threads))
    lanes = threads if all(getattr(one, "is_thread_safe", False) for one in networks.values()) else 1

    def encode_batch(encoder: Encoder, steps: int, batch: Any) -> tuple[Encoder, np.ndarray]:
        values = np.asarray(networks[encoder].encode(batch), np.float16)
        with ticking:
            for _ in range(steps):
                tick()
        return encoder, values.reshape(steps, len(batch) // steps, -1)

    def encode_video(task: VideoTask, encoding: Executor) -> list[tuple[VideoTask, Encoder, np.ndarray]]:
        batches: list[Future[tuple[Encoder, np.ndarray]]] = []
        sides = {networks[encoder].size for encoder in task.targets}
        for batch in (one for side in sides for one in _batches(task, networks, side, threads // videos)):
            batches.append(encoding.submit(encode_batch, *batch))
            if len(batches) > lanes:
                batches[-1 - lanes].result()
        rows = defaultdict(list)
        for encoder, values in map(Future.result, batches):
            rows[encoder].append(values)
        return [(task, encoder, np.concatenate(own)) for encoder, own in rows.items()]

    with ExitStack() as stack:
        decoding, encoding = ThreadPoolExecutor(videos), ThreadPoolExecutor(lanes)
        for pool in (decoding, encoding):  # after an error, a video ends when its next batch is refused
            stack.callback(pool.shutdown, cancel_futures=True)
        for done in as_completed([decoding.submit(encode_video, task, encoding) for task in tasks]):
            yield from done.result()


def store_encoded(path: Path, values: np.ndarray, encoder: Encoder, network: VideoEncoder) -> None:
    clock = Clock.windowed(encoder.fps, encoder.window, encoder.stride)
    save_features(path, values, clock, encoder.signature, getattr(network, "arithmetic", None))


def encode_and_store(
    tasks: Sequence[VideoTask], networks: Mapping[Encoder, VideoEncoder], tick: Callable[[], object]
) -> None:
    digest_of = cache(file_digest)
    with closing(encode_videos(tasks, networks, tick)) as encoded:
        for task, encoder, values in encoded:
            target = task.targets[encoder]
            if key_of(video_inputs(digest_of(task.path), task.duration, encoder)) != target.stem:
                raise changed_meanwhile(f"{task.path}, or the code that encodes it,")
            store_encoded(target, values, encoder, networks[encoder])


@dataclass(frozen=True)
class Encoding:
    """A job: one worker's share of the videos. Run again, it skips those that it has stored."""

    tasks: Sequence[VideoTask]

    @property
    def ticks(self) -> int:
        return sum(task.steps(encoder) for task in self.tasks for encoder in task.targets)

    def __call__(self, worker: Worker) -> None:
        left = [task for task in self.tasks if not all(file.exists() for file in task.targets.values())]
        networks = {
            one: load_encoder(one, worker.device) for one in {e for task in left for e in task.targets}
        }
        encode_and_store(left, networks, worker.tick)
