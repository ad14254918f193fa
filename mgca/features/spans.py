"""Stretches of a feature sequence, and means over them. Step i covers the places from i to i + 1."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

CONTEXT = 15  # seconds to either side, at the least, that something is compared with
_SHORTEST = 1  # second
_CUT = 2.5  # a cut is so many times the change just before and after it
_EDGE = 0.75  # seconds
_STILL = 0.02  # a change of the unit features that is as good as none
_GROWTH = 2**0.5  # from one length of window to the next
_STRIDE = 0.25  # of a window's length
_CELLS_IN_CACHE = 2**16  # Arrays of so many numbers stay in the processor's cache.
_STEPS_AT_ONCE, _SPANS_AT_ONCE, _CHANNELS_AT_ONCE = 512, 4096, 128


def _runs(rows: int, size: int) -> Iterator[slice]:
    return (slice(first, first + size) for first in range(0, rows, size))


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Runs of rows that fit in the processor's cache, where arithmetic is several times faster."""
    return _runs(rows, max(1, _CELLS_IN_CACHE // width))


def in_blocks(
    function: Callable[[np.ndarray], np.ndarray], values: np.ndarray, reach: int = 0
) -> Iterator[np.ndarray]:
    """The rows of `function(values)`, some steps at a time, so that hours of video need no large copy.

    Each row of the result may depend on the steps within `reach` of it.
    """
    for first in range(0, len(values), _STEPS_AT_ONCE):
        begin = max(0, first - reach)
        yield function(values[begin : first + _STEPS_AT_ONCE + reach])[first - begin :][:_STEPS_AT_ONCE]


def _jumps(values: np.ndarray) -> np.ndarray:
    """[T]: each step's distance from the one before it."""
    return np.linalg.norm(np.diff(values, axis=0, prepend=values[:1]), axis=1)


@dataclass(frozen=True)
class Spans:
    first: np.ndarray
    stop: np.ndarray

    @classmethod
    def windows(cls, steps: int, period: float) -> "Spans":
        """Of every length from a second to the whole sequence: about three for each step."""
        bounds, wanted = [np.array([[0, steps]])], max(2, _SHORTEST / period)
        while (length := round(wanted)) < steps:
            count = int(np.ceil((steps - length) / max(1, length * _STRIDE))) + 1
            bounds.append(np.linspace(0, steps - length, count).round()[:, None] + [0, length])
            wanted *= _GROWTH
        return cls(*np.concatenate(bounds).astype(np.float64).T).distinct()

    def with_cuts(self, values: np.ndarray) -> "Spans":
        """These windows, and copies whose edges are moved to the cuts in `values` within half a stride."""
        change = np.pad(np.concatenate(list(in_blocks(_jumps, values, 1))), (1, 2))
        change = change[1:-1] * (change[1:-1] > _CUT * np.maximum(change[:-2], change[2:]))
        edges = np.stack([self.first, self.stop]).astype(np.int64)
        reaches = np.ceil(self.length * _STRIDE / 2).astype(np.int64)
        for reach in np.unique(reaches):
            moves = np.arange(-reach, reach + 1)
            moves = moves[np.argsort(np.abs(moves), kind="stable")]  # of equals, the nearest
            tried = (edges[:, reaches == reach, None] + moves).clip(0, len(values))
            edges[:, reaches == reach] = np.take_along_axis(tried, change[tried].argmax(2)[..., None], 2)[
                ..., 0
            ]
        moved = Spans(*edges.astype(np.float64))
        return (self + moved[moved.length >= self.length.min()]).distinct()

    def distinct(self) -> "Spans":
        """In order of start, and then of end, which is how NumPy orders complex numbers."""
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
        margin = np.maximum(self.length, CONTEXT / period)
        return Spans(self.first - margin, self.stop + margin)

    def flanks(self, period: float) -> tuple["Spans", "Spans"]:
        """The moment before each, and the moment after."""
        return Spans(self.first - _EDGE / period, self.first), Spans(self.stop, self.stop + _EDGE / period)

    def ends(self, period: float) -> tuple["Spans", "Spans"]:
        """The first and the last third of each, with a little of what lies beyond."""
        third = np.maximum(self.length / 3, 0.5 / period)
        opening = Spans(self.first - third / 2, self.first + third)
        return opening, Spans(self.stop - third, self.stop + third / 2)


def running_sums(values: np.ndarray) -> np.ndarray:
    """[T + 1, K], in float64: row i is the sum of the first i steps."""
    sums = np.zeros((len(values) + 1, values.shape[1]))
    sums[1:] = values
    if values.shape[1] < _CHANNELS_AT_ONCE:
        return np.cumsum(sums, axis=0, out=sums)
    for above, row in pairwise(sums):  # On wide rows this is several times faster than np.cumsum.
        row += above
    return sums


class Track:
    """Values [T, K] as running sums, so that a mean costs the same over any length."""

    def __init__(self, values: np.ndarray) -> None:
        self._steps, self._sums = len(values), running_sums(values)

    def _terms(self, over: Spans) -> tuple[np.ndarray, np.ndarray]:
        """[4, spans] each: the rows of the running sums that make up each mean, and their weights."""
        first = over.first.clip(0, self._steps - 0.5)
        stop = np.maximum(np.minimum(over.stop, self._steps), first + 0.5)
        before, last = first.astype(np.int64), np.minimum(stop.astype(np.int64), self._steps - 1)
        weights = np.array([first - before - 1, before - first, 1 + last - stop, stop - last])
        return np.array([before, before + 1, last, last + 1]), weights / (stop - first)

    def mean(self, over: Spans, less: Spans | None = None) -> np.ndarray:
        """[spans, K], over the part that lies inside the sequence, or else at its nearest step.

        The means over the spans in `less` are subtracted.
        """
        if len(over) > _SPANS_AT_ONCE:
            parts = _runs(len(over), _SPANS_AT_ONCE)
            return np.concatenate([self.mean(over[some], less and less[some]) for some in parts])
        rows, weights = self._terms(over)
        if less is not None:
            other_rows, other_weights = self._terms(less)
            rows, weights = np.vstack([rows, other_rows]), np.vstack([weights, -other_weights])
        rows, weights = rows.T.copy(), weights.T.copy()[:, None]
        means = np.empty((len(over), self._sums.shape[1]), np.float32)
        for some in blocks(len(over), rows.shape[1] * means.shape[1]):
            means[some] = (weights[some] @ self._sums.take(rows[some], axis=0))[:, 0]
        return means

    def over_flanks(self, spans: Spans, period: float) -> np.ndarray:
        """[spans, K]: how far the mean inside exceeds that just beside. The sequence's ends count as 0."""
        inside, (before, after) = self.mean(spans), map(self.mean, spans.flanks(period))
        has_before, has_after = spans.first[:, None] > 1, spans.stop[:, None] < self._steps - 1
        return ((inside - before) * has_before + (inside - after) * has_after) / 2

    def around(self, before: float, after: float) -> np.ndarray:
        """[T, K]: the mean from `before` to `after` places past the middle of each step."""
        middle = np.arange(self._steps) + 0.5
        return self.mean(Spans(middle + before, middle + after))


def drift(values: np.ndarray, spans: Spans, period: float) -> np.ndarray:
    """[spans]: the distance between the mean of each span's opening and that of its closing."""
    (opening, closing), squares = spans.ends(period), np.zeros(len(spans), np.float32)

    def add(track: Track) -> None:
        for some in _runs(len(spans), _SPANS_AT_ONCE):
            moved = track.mean(closing[some], less=opening[some])
            squares[some] += np.einsum("sk,sk->s", moved, moved)

    for first in range(0, values.shape[1], _CHANNELS_AT_ONCE):
        add(Track(values[:, first : first + _CHANNELS_AT_ONCE]))
    return np.sqrt(squares)


def _lag(period: float) -> int:
    return max(1, round(0.25 / period))


def change_by_step(values: np.ndarray, period: float) -> np.ndarray:
    """[T, D]: how far each channel moves in a quarter of a second, or in a step if that is longer."""
    lag = _lag(period)
    if len(values) <= lag:
        return np.zeros_like(values)
    moved = np.pad(np.abs(values[lag:] - values[:-lag]), ((lag, lag), (0, 0)), mode="edge")
    return (moved[lag:] + moved[:-lag]) / 2


def log_speed(values: np.ndarray, period: float) -> np.ndarray:
    """[T, 1]"""
    changes = in_blocks(lambda some: change_by_step(some, period), values, 2 * _lag(period))
    return np.log(np.concatenate([np.linalg.norm(one, axis=1, keepdims=True) for one in changes]) + _STILL)
