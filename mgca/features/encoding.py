"""Videos through encoders. Each is decoded a little ahead of them, and never held whole."""

from collections import deque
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
from mgca.features.unfinished import UnfinishedFeatures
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
    task: VideoTask,
    networks: Mapping[Encoder, VideoEncoder],
    done: Mapping[Encoder, UnfinishedFeatures],
    side: int,
    threads: int,
) -> Iterator[tuple[Encoder, int, Any]]:
    """For the encoders of one size, from one decoding: so many steps, as [steps × tiles, window, ...].

    They begin after the steps that are `done`. A video shorter than a window repeats its last frame.
    """
    encoders, wanted = [one for one in task.targets if networks[one].size == side], []
    firsts = [done[encoder].saved_steps for encoder in encoders]
    for index, encoder in enumerate(encoders):
        steps = np.arange(firsts[index], task.steps(encoder))
        frames = np.unique(steps[:, None] * encoder.stride + np.arange(encoder.window))
        times = Clock.windowed(encoder.fps, 1, 1).seconds(frames)
        wanted += [(time, index, frame) for time, frame in zip(times.tolist(), frames.tolist(), strict=True)]
    wanted.sort()
    recent = [deque[list[Any]](maxlen=encoder.window) for encoder in encoders]
    windows: list[list[Any]] = [[] for _ in encoders]
    pictures = frames_at(task.path, [time for time, _, _ in wanted], side, threads, task.duration)
    count = max((done[encoder].tiles for encoder in encoders if encoder.frame == "whole"), default=0)
    for (_, index, frame), picture in zip(wanted, pictures, strict=True):
        encoder = encoders[index]
        network, count = networks[encoder], count or tile_count(picture)
        tiles = tiles_of(picture, count, network.size) if encoder.frame == "whole" else [picture]
        recent[index].append([network.prepare(tile) for tile in tiles])
        step, rest = divmod(frame + 1 - encoder.window, encoder.stride)
        if step >= firsts[index] and rest == 0:
            windows[index] += map(_stacked, zip(*recent[index], strict=True))
            is_full = len(windows[index]) * encoder.window >= getattr(network, "at_once", _AT_ONCE)
            if is_full or step == task.steps(encoder) - 1:
                yield encoder, len(windows[index]) // len(tiles), _stacked(windows[index])
                windows[index] = []


def encode_videos(
    tasks: Sequence[VideoTask],
    networks: Mapping[Encoder, VideoEncoder],
    tick: Callable[[], object] = lambda: None,
    resumable: bool = False,
) -> Generator[tuple[VideoTask, Encoder, np.ndarray], None, None]:
    """Each video's [steps, tiles, D] from each encoder, as soon as they are whole. `tick` counts steps.

    Every core decodes: several videos at once, or else one video on several threads. If `resumable`, the
    steps are also saved as they come, and those that an earlier run saved are not encoded again.
    """
    threads, ticking = usable_threads(usable_cores()), Lock()
    videos = max(1, min(len(tasks), threads))
    lanes = threads if all(getattr(one, "is_thread_safe", False) for one in networks.values()) else 1

    def count(steps: int) -> None:
        with ticking:
            for _ in range(steps):
                tick()

    def encode_batch(encoder: Encoder, steps: int, batch: Any) -> tuple[Encoder, np.ndarray]:
        values = np.asarray(networks[encoder].encode(batch), np.float16)
        count(steps)
        return encoder, values.reshape(steps, len(batch) // steps, -1)

    def encode_video(task: VideoTask, encoding: Executor) -> list[tuple[VideoTask, Encoder, np.ndarray]]:
        done = {one: UnfinishedFeatures(file if resumable else None) for one, file in task.targets.items()}
        count(sum(own.saved_steps for own in done.values()))
        pending: deque[Future[tuple[Encoder, np.ndarray]]] = deque()

        def collect(until: int) -> None:
            while len(pending) > until:
                encoder, values = pending.popleft().result()
                done[encoder].add(values)

        for side in {networks[encoder].size for encoder in task.targets}:
            for batch in _batches(task, networks, done, side, threads // videos):
                pending.append(encoding.submit(encode_batch, *batch))
                collect(until=lanes)
        collect(until=0)
        return [(task, encoder, own.values()) for encoder, own in done.items()]

    with ExitStack() as stack:
        decoding, encoding = ThreadPoolExecutor(videos), ThreadPoolExecutor(lanes)
        for pool in (decoding, encoding):  # after an error, a video ends when its next batch is refused
            stack.callback(pool.shutdown, cancel_futures=True)
        for video in as_completed(decoding.submit(encode_video, task, encoding) for task in tasks):
            yield from video.result()


def store_encoded(path: Path, values: np.ndarray, encoder: Encoder, network: VideoEncoder) -> None:
    clock = Clock.windowed(encoder.fps, encoder.window, encoder.stride)
    save_features(path, values, clock, encoder.signature, getattr(network, "arithmetic", None))


def encode_and_store(
    tasks: Sequence[VideoTask], networks: Mapping[Encoder, VideoEncoder], tick: Callable[[], object]
) -> None:
    digest_of = cache(file_digest)
    with closing(encode_videos(tasks, networks, tick, resumable=True)) as encoded:
        for task, encoder, values in encoded:
            target = task.targets[encoder]
            if key_of(video_inputs(digest_of(task.path), task.duration, encoder)) != target.stem:
                UnfinishedFeatures(target).remove()
                raise changed_meanwhile(f"{task.path}, or the code that encodes it,")
            store_encoded(target, values, encoder, networks[encoder])
            UnfinishedFeatures(target).remove()


@dataclass(frozen=True)
class Encoding:
    """A job: one worker's share of the videos. Run again, it skips what it has stored."""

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
