"""Test videos that are training videos again, even re-encoded."""

from functools import cache
from pathlib import Path
from typing import get_args

import numpy as np

from mgca.data.dataset import Dataset, Subset, Video
from mgca.io.video import frames_at

_SECONDS = 0.25  # by which a copy's length may differ
_MOMENTS, _THUMBNAIL = 16, (32, 24)
_SAME = 0.8  # a cosine. Two takes of one scene reach 0.66, and a copy at another frame rate 0.88


def outline(path: Path, duration: float) -> np.ndarray:
    """How small frames differ from their mean, which a fixed camera's other videos do not share."""
    times = (np.arange(_MOMENTS) + 0.5) * duration / _MOMENTS
    frames = np.array(
        [one.resize(_THUMBNAIL) for one in frames_at(path, times.tolist(), duration=duration)], "f4"
    )
    change = (frames - frames.mean(axis=0)).ravel()
    return change / max(float(np.linalg.norm(change)), 1)


def find_copies(dataset: Dataset) -> dict[str, str]:
    """Each such test video's name, with that of its original. Only videos of equal length are read.

    Of two copies that both have stretches in training, the first is the original.
    """
    originals, tested = ([one for one in dataset.subset(subset) if one.path] for subset in get_args(Subset))
    durations, known = np.array([video.whole_duration for video in originals]), cache(outline)

    def is_same(video: Video, other: Video) -> bool:
        if video.name == other.name:
            return True
        first, second = (known(Path(str(each.path)), each.whole_duration) for each in (video, other))
        return bool(first @ second > _SAME)

    def original_of(video: Video) -> str:
        as_long = np.flatnonzero(np.abs(durations - video.whole_duration) <= _SECONDS)
        return next((originals[at].name for at in as_long if is_same(video, originals[at])), video.name)

    return {video.name: original for video in tested if (original := original_of(video)) != video.name}
