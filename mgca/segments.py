"""Labelled time segments, stored as columns, and functions that measure and find their overlaps."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np


def tiou(start_a: np.ndarray, end_a: np.ndarray, start_b: np.ndarray, end_b: np.ndarray) -> np.ndarray:
    """Compute the temporal intersection over union, element by element. It is 0 for two empty segments."""
    overlap = np.maximum(np.minimum(end_a, end_b) - np.maximum(start_a, start_b), 0)
    return overlap / np.maximum((end_a - start_a) + (end_b - start_b) - overlap, 1e-12)


def ranks_within(groups: np.ndarray) -> np.ndarray:
    """Return each element's position in its group, for sorted `groups`: [4, 4, 7] gives [0, 1, 0]."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


def expand_ranges(first: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return all pairs (i, j) with `first[i] <= j < stop[i]`, in order."""
    counts = np.maximum(stop - first, 0)
    index = np.repeat(np.arange(len(first)), counts)
    return index, np.arange(len(index)) + np.repeat(first + counts - counts.cumsum(), counts)


def overlapping(
    start_a: np.ndarray, end_a: np.ndarray, start_b: np.ndarray, end_b: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices (a, b) of all overlapping pairs. Both lists must be sorted by start."""
    # If two segments overlap, one starts inside the other. So no other pair needs to be formed.
    outer_a, inner_b = expand_ranges(np.searchsorted(start_b, start_a), np.searchsorted(start_b, end_a))
    outer_b, inner_a = expand_ranges(
        np.searchsorted(start_a, start_b, side="right"), np.searchsorted(start_a, end_b)
    )
    return np.concatenate([outer_a, inner_a]), np.concatenate([inner_b, outer_b])


def lanes(start: np.ndarray, end: np.ndarray) -> list[int]:
    """Assign each segment, in turn, to the first lane of a timeline in which it overlaps no other."""
    assigned = []
    filled: list[tuple[list[float], list[float]]] = []  # Each lane has its sorted starts and its sorted ends.
    for first, last in zip(start.tolist(), end.tolist(), strict=True):
        for lane in count():
            if lane == len(filled):
                filled.append(([], []))
            starts, ends = filled[lane]
            position = bisect(ends, first)
            if position == len(ends) or last <= starts[position]:
                break
        starts.insert(position, first)
        ends.insert(position, last)
        assigned.append(lane)
    return assigned


@dataclass(frozen=True)
class Segments:
    """A table of true instances or of detections. Videos and labels are indices into the caller's lists."""

    video: np.ndarray
    label: np.ndarray
    start: np.ndarray  # seconds
    end: np.ndarray
    score: np.ndarray

    @classmethod
    def from_rows(cls, rows: Sequence[tuple[int, int, float, float, float]]) -> "Segments":
        video, label, start, end, score = np.array(rows, dtype=np.float64).reshape(-1, 5).T
        return cls(video.astype(np.int64), label.astype(np.int64), start, end, score)

    @classmethod
    def join(cls, parts: Sequence["Segments"]) -> "Segments":
        return cls(*map(np.concatenate, zip(*(part.columns() for part in parts), strict=True)))

    def columns(self) -> tuple[np.ndarray, ...]:
        return self.video, self.label, self.start, self.end, self.score

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, rows: np.ndarray | slice) -> "Segments":
        return Segments(*(column[rows] for column in self.columns()))
