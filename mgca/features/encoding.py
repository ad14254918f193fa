"""Decodes videos and runs their frames through encoders.

Decoding runs a few batches ahead of encoding, so no video is held in memory whole.
"""

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from threading import Lock
from typing import Any, Protocol

import numpy as np
from PIL.Image import Image, Resampling

from mgca.config.parts import Part
from mgca.config.sources import Encoder
from mgca.errors import InputError, changed_meanwhile
from mgca.features.store import save_features
from mgca.io.clock import Clock, step_count
from mgca.io.pictures import Frame
from mgca.io.storage import ARRAY
from mgca.io.video import read_frames, video_digest
from mgca.resources import usable_threads
from mgca.run.reuse import key_of

_PICTURES_PER_BATCH = 64
_CHECKPOINT_SECONDS = 20
_MAX_SINGLE_TILE_ASPECT = 1.15
_MAX_TILES = 16


class VideoEncoder(Protocol):
    """An encoder may also have the attributes `pictures_per_batch`, `arithmetic` and `is_thread_safe`.

    It may replace `prepare` by `prepare_frame(frame)`, and revise a video's features in `finish(values)`.
    """

    size: int  # the side of its square input, in pixels

    def prepare(self, picture: Image, /) -> Any:
        """Turn a picture into a tensor or an array. Several threads call this at once."""

    def encode(self, windows: Any, /) -> np.ndarray:
        """Turn [N, window, ...] prepared pictures into [N, D] features."""


Networks = Mapping[Encoder, VideoEncoder]  # each loaded encoder, by its settings


@dataclass(frozen=True)
class VideoTask:
    """A video to encode, with the output file for each encoder."""

    path: Path
    duration: float
    targets: Mapping[Encoder, Path]

    def steps(self, encoder: Encoder) -> int:
        return step_count(self.duration, encoder.fps, encoder.window, encoder.stride)


def load_encoder(encoder: Encoder, device: str) -> VideoEncoder:
    return encoder.load()(device) if isinstance(encoder, Part) else resolve_name(encoder.use)(encoder, device)


def count_tiles(picture: Image) -> int:
    """Return how many squares it takes to cover the picture."""
    aspect = max(picture.size) / min(picture.size)
    return 1 if aspect <= _MAX_SINGLE_TILE_ASPECT else min(math.ceil(aspect), _MAX_TILES)


def cut_tiles(picture: Image, count: int, size: int) -> list[Image]:
    """Cover the picture from end to end with `count` tiles, each resized to `size` × `size` pixels."""
    width, height = picture.size
    length = max(min(width, height), max(width, height) / count)
    tiles = []
    for end in np.linspace(length, max(width, height), count).tolist():
        box = (end - length, 0, end, height) if width > height else (0, end - length, width, end)
        tiles.append(picture.resize((size, size), Resampling.BICUBIC, box))
    return tiles


class _PartialFeatures:
    """The steps of one video that are encoded so far, as [steps, tiles, D] parts.

    With a `target`, they are also saved beside it, so that a killed run can resume. Each saved part is named
    after its first step.
    """

    def __init__(self, target: Path | None) -> None:
        self._target = target
        self._saved_at = time.monotonic()
        self.saved: list[np.ndarray] = []
        self.unsaved: list[np.ndarray] = []
        with suppress(InputError):  # The first missing or damaged part ends the search.
            while target:
                self.saved.append(ARRAY.load(self._next_file(target))[0]["values"])

    @property
    def saved_steps(self) -> int:
        return sum(map(len, self.saved))

    def _next_file(self, target: Path) -> Path:
        return target.with_suffix(f".{self.saved_steps}.safetensors")

    def add(self, values: np.ndarray) -> None:
        self.unsaved.append(values)
        if self._target and time.monotonic() - self._saved_at >= _CHECKPOINT_SECONDS:
            part = np.concatenate(self.unsaved)
            ARRAY.save(self._next_file(self._target), {"values": part})
            self.saved.append(part)
            self.unsaved, self._saved_at = [], time.monotonic()

    def values(self) -> np.ndarray:
        return np.concatenate(self.saved + self.unsaved)


def _stack(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], np.ndarray):
        return np.stack(parts)
    import torch

    return torch.stack(list(parts))


def _prepare_tiles(frame: Frame, encoder: Encoder, network: VideoEncoder, count: int | None) -> list[Any]:
    if hasattr(network, "prepare_frame"):
        return [network.prepare_frame(frame)]
    picture = frame.picture(network.size)
    if encoder.frame != "whole":
        return [network.prepare(picture)]
    return list(map(network.prepare, cut_tiles(picture, count or count_tiles(picture), network.size)))


def _batches(
    task: VideoTask, networks: Networks, progress: Mapping[Encoder, _PartialFeatures], threads: int
) -> Iterator[tuple[Encoder, int, Any]]:
    """Decode the video once for all encoders, and skip the steps that are already saved.

    Each item is an encoder, a number of steps, and their windows as [steps × tiles, window, ...].
    """
    encoders = list(task.targets)
    first_steps = {encoder: progress[encoder].saved_steps for encoder in encoders}
    requests: list[tuple[float, int, Encoder]] = []  # a time, and its frame number for an encoder
    tile_counts = {}
    for encoder in encoders:
        steps = np.arange(first_steps[encoder], task.steps(encoder))
        frames = np.unique(steps[:, None] * encoder.stride + np.arange(encoder.window))
        times = Clock.windowed(encoder.fps, 1, 1).seconds(frames)
        requests += zip(times.tolist(), frames.tolist(), [encoder] * len(frames), strict=True)
        if progress[encoder].saved:
            tile_counts[encoder] = progress[encoder].saved[0].shape[1]
    requests.sort(key=lambda request: request[0])

    recent_frames = {encoder: deque[list[Any]](maxlen=encoder.window) for encoder in encoders}
    windows: dict[Encoder, list[Any]] = defaultdict(list)
    decoded = read_frames(task.path, [request[0] for request in requests], threads, task.duration)
    for (_, number, encoder), frame in zip(requests, decoded, strict=True):
        network = networks[encoder]
        tiles = _prepare_tiles(frame, encoder, network, tile_counts.get(encoder))
        tile_counts[encoder] = len(tiles)  # The count stays, even if the frame's shape changes.
        recent_frames[encoder].append(tiles)
        step, remainder = divmod(number + 1 - encoder.window, encoder.stride)
        if step >= first_steps[encoder] and remainder == 0:  # This frame completes a window.
            batch = windows[encoder]
            batch += map(_stack, zip(*recent_frames[encoder], strict=True))
            capacity = getattr(network, "pictures_per_batch", _PICTURES_PER_BATCH)
            if len(batch) * encoder.window >= capacity or step == task.steps(encoder) - 1:
                yield encoder, len(batch) // len(tiles), _stack(windows.pop(encoder))


def encode_videos(
    tasks: Sequence[VideoTask],
    networks: Networks,
    tick: Callable[[], object] = lambda: None,
    resume: bool = False,
) -> Generator[tuple[VideoTask, Encoder, np.ndarray], None, None]:
    """Yield each video's [steps, tiles, D] features from each encoder. `tick` is called once per step.

    All cores decode, either several videos at once or one video on several threads. With `resume`, progress
    is saved along the way, and an earlier run's progress is used.
    """
    threads = usable_threads()
    parallel_videos = max(1, min(len(tasks), threads))
    is_thread_safe = all(getattr(network, "is_thread_safe", False) for network in networks.values())
    parallel_batches = threads if is_thread_safe else 1
    decoding_pool, encoding_pool = ThreadPoolExecutor(parallel_videos), ThreadPoolExecutor(parallel_batches)
    tick_lock = Lock()

    def report(steps: int) -> None:
        with tick_lock:
            for _ in range(steps):
                tick()

    def encode_batch(encoder: Encoder, steps: int, batch: Any) -> np.ndarray:
        values = np.asarray(networks[encoder].encode(batch), np.float16)
        report(steps)
        return values.reshape(steps, len(batch) // steps, -1)

    def encode_video(task: VideoTask) -> list[tuple[VideoTask, Encoder, np.ndarray]]:
        progress = {
            encoder: _PartialFeatures(file if resume else None) for encoder, file in task.targets.items()
        }
        report(sum(features.saved_steps for features in progress.values()))
        pending: deque[tuple[Encoder, Future[np.ndarray]]] = deque()
        for encoder, steps, batch in _batches(task, networks, progress, threads // parallel_videos):
            pending.append((encoder, encoding_pool.submit(encode_batch, encoder, steps, batch)))
            if len(pending) > parallel_batches:
                oldest_encoder, oldest_batch = pending.popleft()
                progress[oldest_encoder].add(oldest_batch.result())
        for encoder, future in pending:
            progress[encoder].add(future.result())
        return [
            (task, encoder, getattr(networks[encoder], "finish", np.asarray)(features.values()))
            for encoder, features in progress.items()
        ]

    try:
        for video in as_completed(decoding_pool.submit(encode_video, task) for task in tasks):
            yield from video.result()
    finally:  # After an error, each running video stops when the encoding pool refuses its next batch.
        encoding_pool.shutdown(cancel_futures=True)
        decoding_pool.shutdown(cancel_futures=True)


def _save(path: Path, values: np.ndarray, encoder: Encoder, network: VideoEncoder) -> None:
    clock = Clock.windowed(encoder.fps, encoder.window, encoder.stride)
    save_features(path, values, clock, encoder.signature, getattr(network, "arithmetic", None))


def video_inputs(digest: str | None, duration: float, encoder: Encoder) -> object:
    """Return all that a video's features depend on, including the code. Its hash names their file."""
    return digest, duration, encoder, load_encoder, encode_videos, _save


def encode_and_store(tasks: Sequence[VideoTask], networks: Networks, tick: Callable[[], object]) -> None:
    """Write each task's target files. A video that changed since its files were named is refused."""
    digest = cache(video_digest)
    with closing(encode_videos(tasks, networks, tick, resume=True)) as results:
        for task, encoder, values in results:
            target = task.targets[encoder]
            is_unchanged = key_of(video_inputs(digest(task.path), task.duration, encoder)) == target.stem
            if is_unchanged:
                _save(target, values, encoder, networks[encoder])
            if target.with_suffix(".0.safetensors").exists():  # Listing a large folder is slow.
                for part in target.parent.glob(f"{target.stem}.*.safetensors"):
                    part.unlink(missing_ok=True)
            if not is_unchanged:
                raise changed_meanwhile(f"{task.path}, or the code that encodes it,")
