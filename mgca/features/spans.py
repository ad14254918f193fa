"""Time spans of a video, and fast means of a feature sequence over them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mgca.io.clock import Clock

_WINDOW_GROWTH = 2**0.5  # the ratio of one window length to the previous one
_WINDOW_STRIDE = 0.25  # as a share of the window's length
_SHOT_CUT_RATIO = 2.5  # At a shot cut, features change this many times as much as in the adjacent steps.
# Long videos are processed in blocks, to bound the memory and to stay in the processor's cache.
_CELLS_IN_CACHE = 2**16
_ROWS_PER_BLOCK, _WIDE_ROW = 512, 128


def row_blocks(count: int, size: int | None = None) -> Iterator[slice]:
    """Split `count` rows into slices of `size` rows."""
    size = size or _ROWS_PER_BLOCK
    return (slice(first, min(first + size, count)) for first in range(0, count, size))


@dataclass(frozen=True)
class Spans:
    """Span i reaches from `start[i]` to `end[i]`, in seconds."""

    start: np.ndarray
    end: np.ndarray

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, rows: np.ndarray | slice) -> "Spans":
        return Spans(self.start[rows], self.end[rows])

    def __add__(self, other: "Spans") -> "Spans":
        return Spans(np.concatenate([self.start, other.start]), np.concatenate([self.end, other.end]))

    @property
    def length(self) -> np.ndarray:
        return self.end - self.start

    def distinct(self) -> "Spans":
        """Drop duplicates, and sort by start and then by end, which is how NumPy sorts complex numbers."""
        pairs = np.unique(self.start + 1j * self.end)
        return Spans(pairs.real.copy(), pairs.imag.copy())

    def widened(self, margin: np.ndarray | float) -> "Spans":
        return Spans(self.start - margin, self.end + margin)

    def flanks(self, width: np.ndarray | float) -> tuple["Spans", "Spans"]:
        """Return the spans just before and just after each span."""
        return Spans(self.start - width, self.start), Spans(self.end, self.end + width)

    def thirds(self) -> list["Spans"]:
        return [Spans(*edges) for edges in pairwise(np.linspace(self.start, self.end, 4))]


def sliding_windows(duration: float, period: float, shortest: float = 1) -> Spans:
    """Return windows from `shortest` seconds to the whole video, on a grid of `period` seconds.

    Only the last window of each length depends on how long the video is.
    """
    steps = max(1, round(duration / period))
    bounds, exact_length = [np.array([[0, steps]])], max(2, shortest / period)
    while (length := round(exact_length)) < steps:
        firsts = np.arange(0, steps - length, max(1, length * _WINDOW_STRIDE)).round()
        bounds.append(np.append(firsts, steps - length)[:, None] + [0, length])
        exact_length *= _WINDOW_GROWTH
    return Spans(*(period * np.concatenate(bounds).astype(np.float64).T).clip(max=duration)).distinct()


def shot_cuts(values: np.ndarray, clock: Clock) -> np.ndarray:
    """Return the times at which features jump."""
    change = np.zeros(len(values) + 1)  # Entry i is the distance from step i − 1 to step i.
    for rows in row_blocks(len(values) - 1):
        differences = np.diff(values[rows.start : rows.stop + 1], axis=0)
        change[rows.start + 1 : rows.stop + 1] = np.linalg.norm(differences, axis=1)
    is_cut = change[1:-1] > _SHOT_CUT_RATIO * np.maximum(change[:-2], change[2:])
    return clock.seconds(np.flatnonzero(is_cut) + 0.5)


def with_edges_at(times: np.ndarray, windows: Spans, period: float) -> Spans:
    """Add copies of the windows whose edges are moved to the nearest of `times`, within half a stride."""
    if not len(times):
        return windows
    edges = np.stack([windows.start, windows.end])
    nearest = times[np.searchsorted((times[1:] + times[:-1]) / 2, edges)]
    reach = windows.length * _WINDOW_STRIDE / 2 + period
    moved = Spans(*np.where(np.abs(nearest - edges) <= reach, nearest, edges))
    return (windows + moved[moved.length >= windows.length.min()]).distinct()


def prefix_sums(values: np.ndarray) -> np.ndarray:
    """Return [T + 1, K] in float64, where row i is the sum of the first i steps."""
    sums = np.zeros((len(values) + 1, values.shape[1]))
    sums[1:] = values
    if values.shape[1] < _WIDE_ROW:
        return np.cumsum(sums, axis=0, out=sums)
    for previous, row in pairwise(sums):  # On wide rows this is several times faster than np.cumsum.
        row += previous
    return sums


class Track:
    """A [T, K] sequence held as prefix sums, so that the mean over any span takes constant time."""

    def __init__(self, values: np.ndarray, clock: Clock) -> None:
        self._steps, self._sums, self._clock = len(values), prefix_sums(values), clock

    def mean(self, spans: Spans) -> np.ndarray:
        """Return the [spans, K] means. A span is clipped to the sequence, or else takes its nearest step."""
        # Step i covers the positions from i to i + 1. Each mean is a weighted sum of four prefix sums.
        first = (self._clock.steps(spans.start) + 0.5).clip(0, self._steps - 0.5)
        stop = np.maximum(np.minimum(self._clock.steps(spans.end) + 0.5, self._steps), first + 0.5)
        means = np.empty((len(spans), self._sums.shape[1]), np.float32)
        for block in row_blocks(len(spans), max(1, _CELLS_IN_CACHE // (4 * means.shape[1]))):
            low, high = first[block], stop[block]
            before, last = low.astype(np.int64), np.minimum(high.astype(np.int64), self._steps - 1)
            rows = np.column_stack([before, before + 1, last, last + 1])
            weights = np.column_stack([low - before - 1, before - low, 1 + last - high, high - last])
            means[block] = (weights[:, None] @ self._sums.take(rows, axis=0))[:, 0] / (high - low)[:, None]
        return means
