"""Labelled segments as columns, and their overlap."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np


def tiou(start_a: np.ndarray, end_a: np.ndarray, start_b: np.ndarray, end_b: np.ndarray) -> np.ndarray:
    """Temporal intersection over union, element by element. Two empty segments have none."""
    overlap = np.maximum(np.minimum(end_a, end_b) - np.maximum(start_a, start_b), 0)
    return overlap / np.maximum((end_a - start_a) + (end_b - start_b) - overlap, 1e-12)


def ranks_within(groups: np.ndarray) -> np.ndarray:
    """For sorted group numbers, each element's place in its group: [4, 4, 7] gives [0, 1, 0]."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


def spans(first: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All pairs (i, j) with `first[i] <= j < stop[i]`, in order."""
    counts = np.maximum(stop - first, 0)
    owner = np.repeat(np.arange(len(first)), counts)
    return owner, np.arange(len(owner)) + np.repeat(first + counts - counts.cumsum(), counts)


def overlapping(
    start_a: np.ndarray, end_a: np.ndarray, start_b: np.ndarray, end_b: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """All pairs (a, b) that overlap, for two lists in order of start. No other pair is formed."""
    # Of two segments that overlap, one starts within the other.
    outer_a, inner_b = spans(np.searchsorted(start_b, start_a), np.searchsorted(start_b, end_a))
    outer_b, inner_a = spans(np.searchsorted(start_a, start_b, side="right"), np.searchsorted(start_a, end_b))
    return np.concatenate([outer_a, inner_a]), np.concatenate([inner_b, outer_b])


def lanes(start: np.ndarray, end: np.ndarray) -> list[int]:
    """For each segment in turn, the first lane in which it overlaps nothing."""
    places = []
    filled: list[tuple[list[float], list[float]]] = []  # each lane's starts and ends, which both ascend
    for first, last in zip(start.tolist(), end.tolist(), strict=True):
        for lane in count():
            if lane == len(filled):
                filled.append(([], []))
            starts, ends = filled[lane]
            if (at := bisect(ends, first)) == len(ends) or last <= starts[at]:
                break
        starts.insert(at, first)
        ends.insert(at, last)
        places.append(lane)
    return places


@dataclass(frozen=True)
class Segments:
    """True instances or detections. Videos and labels are indices into lists that the caller holds."""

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
