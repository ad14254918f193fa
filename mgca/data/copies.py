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
    """Each such test video's name, with that of its original. Only videos of equal length are read."""
    originals, tested = ([one for one in dataset.subset(subset) if one.path] for subset in get_args(Subset))
    durations, known = np.array([video.duration for video in originals]), cache(outline)

    def is_copy(video: Video, original: Video) -> bool:
        one, other = (known(Path(str(each.path)), each.duration) for each in (video, original))
        return bool(one @ other > _SAME)

    return {
        video.name: originals[index].name
        for video in tested
        for index in np.flatnonzero(np.abs(durations - video.duration) <= _SECONDS)
        if is_copy(video, originals[index])
    }
