"""Time spans of a feature sequence, and fast means over them.

Positions are counted in steps, and step i covers i to i + 1. A `period` is the seconds per step.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

CONTEXT = 15  # A span is compared with at least this many seconds on each side.
_MIN_WINDOW_SECONDS = 1
_WINDOW_GROWTH = 2**0.5  # the ratio of one window length to the previous one
_WINDOW_STRIDE = 0.25  # as a share of the window's length
_SHOT_CUT_RATIO = 2.5  # At a shot cut, features change this many times as much as in the adjacent steps.
_FLANK_SECONDS = 0.75
_SPEED_FLOOR = 0.02  # Smaller changes of a unit feature are noise.
# Long videos are processed in blocks, to bound the memory and to stay in the processor's cache.
_CELLS_IN_CACHE = 2**16
_ROWS_PER_BLOCK, _SPANS_PER_BLOCK, _CHANNELS_PER_BLOCK = 512, 4096, 128


def row_blocks(count: int, size: int | None = None) -> Iterator[slice]:
    """Split `count` rows into slices of `size` rows."""
    size = size or _ROWS_PER_BLOCK
    return (slice(first, first + size) for first in range(0, count, size))


def blocks(count: int, width: int) -> Iterator[slice]:
    """Split `count` rows into slices that fit in the processor's cache, where arithmetic is much faster."""
    return row_blocks(count, max(1, _CELLS_IN_CACHE // width))


def in_blocks(
    function: Callable[[np.ndarray], np.ndarray], values: np.ndarray, reach: int = 0
) -> Iterator[np.ndarray]:
    """Yield `function(values)` block by block. A row of it may depend on the steps within `reach`."""
    for block in row_blocks(len(values)):
        begin = max(0, block.start - reach)
        yield function(values[begin : block.stop + reach])[block.start - begin : block.stop - begin]


def _step_distances(values: np.ndarray) -> np.ndarray:
    """Return each step's distance from the previous one."""
    return np.linalg.norm(np.diff(values, axis=0, prepend=values[:1]), axis=1)


@dataclass(frozen=True)
class Spans:
    """Span i reaches from position `first[i]` to `stop[i]`."""

    first: np.ndarray
    stop: np.ndarray

    @classmethod
    def windows(cls, steps: int, period: float) -> "Spans":
        """Return sliding windows of lengths from one second to the whole sequence, about three per step."""
        bounds = [np.array([[0, steps]])]
        exact_length = max(2, _MIN_WINDOW_SECONDS / period)
        while (length := round(exact_length)) < steps:
            count = int(np.ceil((steps - length) / max(1, length * _WINDOW_STRIDE))) + 1
            bounds.append(np.linspace(0, steps - length, count).round()[:, None] + [0, length])
            exact_length *= _WINDOW_GROWTH
        return cls(*np.concatenate(bounds).astype(np.float64).T).distinct()

    def with_cuts(self, values: np.ndarray) -> "Spans":
        """Add copies of these windows whose edges are moved to the shot cuts within half a stride."""
        change = np.pad(np.concatenate(list(in_blocks(_step_distances, values, 1))), (1, 2))
        cut_strength = change[1:-1] * (change[1:-1] > _SHOT_CUT_RATIO * np.maximum(change[:-2], change[2:]))
        edges = np.stack([self.first, self.stop]).astype(np.int64)
        reaches = np.ceil(self.length * _WINDOW_STRIDE / 2).astype(np.int64)
        for reach in np.unique(reaches):
            shifts = np.array(sorted(range(-reach, reach + 1), key=abs))  # In a tie, the nearest wins.
            candidates = (edges[:, reaches == reach, None] + shifts).clip(0, len(values))
            strongest = cut_strength[candidates].argmax(axis=2, keepdims=True)
            edges[:, reaches == reach] = np.take_along_axis(candidates, strongest, axis=2)[..., 0]
        moved = Spans(*edges.astype(np.float64))
        return (self + moved[moved.length >= self.length.min()]).distinct()

    def distinct(self) -> "Spans":
        """Drop duplicates, and sort by start and then by end, which is how NumPy sorts complex numbers."""
        pairs = np.unique(self.first + 1j * self.stop)
        return Spans(pairs.real.copy(), pairs.imag.copy())

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, rows: np.ndarray | slice) -> "Spans":
        return Spans(self.first[rows], self.stop[rows])

    def __add__(self, other: "Spans") -> "Spans":
        return Spans(np.concatenate([self.first, other.first]), np.concatenate([self.stop, other.stop]))

    @property
    def length(self) -> np.ndarray:
        return self.stop - self.first

    def context(self, period: float) -> "Spans":
        """Widen each span on both sides by its own length, or by CONTEXT seconds if that is more."""
        margin = np.maximum(self.length, CONTEXT / period)
        return Spans(self.first - margin, self.stop + margin)

    def flanks(self, period: float) -> tuple["Spans", "Spans"]:
        """Return the short spans just before and just after each span."""
        width = _FLANK_SECONDS / period
        return Spans(self.first - width, self.first), Spans(self.stop, self.stop + width)

    def ends(self, period: float) -> tuple["Spans", "Spans"]:
        """Return the first and the last third of each span, both extended a little outwards."""
        third = np.maximum(self.length / 3, 0.5 / period)
        opening = Spans(self.first - third / 2, self.first + third)
        return opening, Spans(self.stop - third, self.stop + third / 2)


def prefix_sums(values: np.ndarray) -> np.ndarray:
    """Return [T + 1, K] in float64, where row i is the sum of the first i steps."""
    sums = np.zeros((len(values) + 1, values.shape[1]))
    sums[1:] = values
    if values.shape[1] < _CHANNELS_PER_BLOCK:
        return np.cumsum(sums, axis=0, out=sums)
    for previous, row in pairwise(sums):  # On wide rows this is several times faster than np.cumsum.
        row += previous
    return sums


class Track:
    """A [T, K] sequence held as prefix sums, so that the mean over any span takes constant time."""

    def __init__(self, values: np.ndarray) -> None:
        self._steps, self._sums = len(values), prefix_sums(values)

    def _terms(self, spans: Spans) -> tuple[np.ndarray, np.ndarray]:
        """Each mean is a weighted sum of four prefix sums. Return their rows and weights, as [4, spans]."""
        first = spans.first.clip(0, self._steps - 0.5)
        stop = np.maximum(np.minimum(spans.stop, self._steps), first + 0.5)
        before, last = first.astype(np.int64), np.minimum(stop.astype(np.int64), self._steps - 1)
        weights = np.array([first - before - 1, before - first, 1 + last - stop, stop - last])
        return np.array([before, before + 1, last, last + 1]), weights / (stop - first)

    def _weighted_sums(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        rows, weights = rows.T.copy(), weights.T.copy()[:, None]
        result = np.empty((len(rows), self._sums.shape[1]), np.float32)
        for block in blocks(len(rows), rows.shape[1] * result.shape[1]):
            result[block] = (weights[block] @ self._sums.take(rows[block], axis=0))[:, 0]
        return result

    def mean(self, spans: Spans) -> np.ndarray:
        """Return the [spans, K] means. A span is clipped to the sequence, or else takes its nearest step."""
        parts = row_blocks(max(1, len(spans)), _SPANS_PER_BLOCK)
        return np.concatenate([self._weighted_sums(*self._terms(spans[part])) for part in parts])

    def squared_distance(self, spans: Spans, others: Spans) -> np.ndarray:
        """Return the squared distance between the mean over each span and the mean over its partner."""
        (rows, weights), (other_rows, other_weights) = self._terms(spans), self._terms(others)
        difference = self._weighted_sums(np.vstack([rows, other_rows]), np.vstack([weights, -other_weights]))
        return np.einsum("sk,sk->s", difference, difference)

    def over_flanks(self, spans: Spans, period: float) -> np.ndarray:
        """Return [spans, K]: the mean inside minus that of the flanks. A flank past an end adds nothing."""
        inside = self.mean(spans)
        before, after = map(self.mean, spans.flanks(period))
        has_before, has_after = spans.first[:, None] > 1, spans.stop[:, None] < self._steps - 1
        return ((inside - before) * has_before + (inside - after) * has_after) / 2

    def around(self, start: float, stop: float) -> np.ndarray:
        """Return a [T, K] moving average, from offset `start` to `stop` around the middle of each step."""
        middle = np.arange(self._steps) + 0.5
        return self.mean(Spans(middle + start, middle + stop))


def drift(values: np.ndarray, spans: Spans, period: float) -> np.ndarray:
    """Return the distance between the mean features of each span's first and last third."""
    opening, closing = spans.ends(period)
    squares = np.zeros(len(spans), np.float32)
    for channels in row_blocks(values.shape[1], _CHANNELS_PER_BLOCK):
        track = Track(values[:, channels])
        for block in row_blocks(len(spans), _SPANS_PER_BLOCK):
            squares[block] += track.squared_distance(closing[block], opening[block])
        del track  # Free these prefix sums before the next ones are made.
    return np.sqrt(squares)


def _lag(period: float) -> int:
    return max(1, round(0.25 / period))


def change_by_step(values: np.ndarray, period: float) -> np.ndarray:
    """Return [T, D]: how far each channel moves in a quarter of a second, or in a step if that is longer."""
    lag = _lag(period)
    if len(values) <= lag:
        return np.zeros_like(values)
    moved = np.pad(np.abs(values[lag:] - values[:-lag]), ((lag, lag), (0, 0)), mode="edge")
    return (moved[lag:] + moved[:-lag]) / 2


def log_speed(values: np.ndarray, period: float) -> np.ndarray:
    """Return [T, 1]: the logarithm of how fast the features change at each step."""
    changes = in_blocks(lambda block: change_by_step(block, period), values, 2 * _lag(period))
    speeds = [np.linalg.norm(change, axis=1, keepdims=True) for change in changes]
    return np.log(np.concatenate(speeds) + _SPEED_FLOOR)
