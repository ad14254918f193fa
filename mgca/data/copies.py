"""Test videos that are training videos again, even re-encoded."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from mgca.data.dataset import Dataset, Video
from mgca.data.subsets import copies_among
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
    trained = [video for video in dataset.subset("train") if video.path]
    durations, known = np.array([video.whole_duration for video in trained]), cache(outline)

    def is_copy(video: Video, original: Video) -> bool:
        one, other = (known(Path(str(each.path)), each.whole_duration) for each in (video, original))
        return bool(one @ other > _SAME)

    def same_as(video: Video) -> Iterator[Video]:
        as_long = (trained[at] for at in np.flatnonzero(np.abs(durations - video.whole_duration) <= _SECONDS))
        return (one for one in as_long if video.path and one.name != video.name and is_copy(video, one))

    return copies_among(dataset, same_as)
