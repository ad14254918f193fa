"""Find and drop test videos that are copies of training videos, which would inflate the results."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

import numpy as np

from mgca.data.dataset import Dataset, Video
from mgca.data.findings import Findings
from mgca.io.video import frames_at

_DURATION_TOLERANCE = 0.25  # seconds
_THUMBNAILS, _THUMBNAIL_SIZE = 16, (32, 24)
_MIN_COSINE = 0.8  # Two takes of one scene reach 0.66, and a copy at another frame rate reaches 0.88.


def _find_copies(dataset: Dataset, matches: Callable[[Video], Iterable[Video]]) -> dict[str, str]:
    """Map each copy's name to its original's. `matches` yields the training videos equal to a video."""
    originals: dict[str, str] = {}
    for video in dataset.subset("test"):
        for original in matches(video):
            # A long recording has stretches in both subsets. Of two such recordings that are equal, keep one.
            if original.name != video.name and original.name not in originals:
                originals[video.name] = original.name
                break
    return originals


def find_exact_copies(dataset: Dataset) -> dict[str, str]:
    by_digest = defaultdict(list)
    for video in dataset.subset("train"):
        by_digest[video.digest].append(video)
    return _find_copies(dataset, lambda video: by_digest[video.digest] if video.digest else [])


def _fingerprint(path: str, duration: float) -> np.ndarray:
    """Return thumbnails as a unit vector. Subtracting their mean removes a fixed camera's background."""
    times = (np.arange(_THUMBNAILS) + 0.5) * duration / _THUMBNAILS
    frames = frames_at(Path(path), times.tolist(), duration=duration)
    thumbnails = np.array([frame.resize(_THUMBNAIL_SIZE) for frame in frames], "f4")
    change = (thumbnails - thumbnails.mean(axis=0)).ravel()
    return change / max(float(np.linalg.norm(change)), 1)


def find_reencoded_copies(dataset: Dataset) -> dict[str, str]:
    """Compare the pictures of videos that have the same duration."""
    training = [video for video in dataset.subset("train") if video.path]
    durations, fingerprint = np.array([video.whole_duration for video in training]), cache(_fingerprint)

    def matches(video: Video) -> Iterator[Video]:
        for index in np.flatnonzero(np.abs(durations - video.whole_duration) <= _DURATION_TOLERANCE):
            other = training[index]
            if video.path and other.name != video.name:
                first = fingerprint(video.path, video.whole_duration)
                if first @ fingerprint(other.path, other.whole_duration) > _MIN_COSINE:
                    yield other

    return _find_copies(dataset, matches)


def without_copies(dataset: Dataset, originals: Mapping[str, str], findings: Findings) -> Dataset:
    """Drop the videos that `originals` maps to a training video, with a warning for each."""
    paths = {video.name: video.path for video in dataset.videos}
    for copy, original in originals.items():
        findings.warnings.append(
            f"{paths[copy]}: this test video is a copy of the training video {paths[original]}, so it is "
            "left out."
        )
    kept = tuple(video for video in dataset.videos if video.name not in originals)
    return dataset.model_copy(update={"videos": kept})
