"""A video's feature sequence with its clock, and the ways in which it is sliced, resized and pooled."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mgca.config.settings import Network
from mgca.features.spans import prefix_sums, row_blocks
from mgca.io.clock import Clock


@dataclass(frozen=True)
class Stream:
    values: np.ndarray  # [T, D], in float32
    clock: Clock
    tiles: np.ndarray | None = None  # [T, tiles, D], in float16, if a frame has several tiles

    @property
    def frames(self) -> np.ndarray:
        """Each tile's features, as [tiles, T, D]."""
        return self.values[None] if self.tiles is None else self.tiles.astype(np.float32).swapaxes(0, 1)

    def __getitem__(self, steps: slice) -> "Stream":
        """Return a slice whose steps keep their times."""
        clock = Clock(self.clock.offset + steps.start * self.clock.period, self.clock.period)
        return Stream(self.values[steps], clock, None if self.tiles is None else self.tiles[steps])

    def frames_in_blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each block of steps with its `frames`, so that a long video is never converted whole."""
        return ((steps, self[steps].frames) for steps in row_blocks(len(self.values)))

    def with_change(self, gain: float) -> "Stream":
        """Concatenate `x[t]` with `gain × (|x[t] − x[t−1]| + |x[t+1] − x[t]|)`."""
        change = np.pad(np.abs(np.diff(self.values, axis=0)), ((1, 1), (0, 0)))
        return Stream(np.hstack([self.values, gain * (change[:-1] + change[1:])]), self.clock)

    def resized(self, steps: int, duration: float) -> "Stream":
        """Interpolate linearly at `steps` times that are spread evenly over the video."""
        clock, last = Clock.spread(duration, steps), len(self.values) - 1
        position = self.clock.steps(clock.seconds(np.arange(steps))).clip(0, last)
        before = position.astype(np.int64)
        weight = (position - before).astype(np.float32)[:, None]
        after = np.minimum(before + 1, last)
        return Stream((1 - weight) * self.values[before] + weight * self.values[after], clock)

    def for_network(self, network: Network, duration: float) -> "Stream":
        """Turn video features into the detector's input."""
        stream = self.with_change(network.change_gain) if network.change_gain else self
        return stream.resized(network.resize_steps, duration) if network.resize_steps else stream

    def pooled(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Average the steps inside each segment, given in seconds. One with no step gets the nearest."""
        return np.concatenate(list(self._pooled_blocks(start, end)))

    def pooled_by_tile(self, start: np.ndarray, end: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """Pool each tile separately, and yield one block of segments at a time."""
        return zip(
            *(Stream(tile, self.clock)._pooled_blocks(start, end) for tile in self.frames), strict=True
        )

    def _pooled_blocks(self, start: np.ndarray, end: np.ndarray) -> Iterator[np.ndarray]:
        length = len(self.values)
        low, high = self.clock.steps(start).round(6), self.clock.steps(end).round(6)
        first = np.ceil(low).clip(0, length).astype(np.int64)
        stop = (np.floor(high) + 1).clip(0, length).astype(np.int64)
        nearest = np.rint((low + high) / 2).clip(0, length - 1).astype(np.int64)
        empty = stop <= first
        first, stop = np.where(empty, nearest, first), np.where(empty, nearest + 1, stop)
        sums = prefix_sums(self.values)
        for rows in row_blocks(max(1, len(first))):  # No segments give one empty block.
            total = (sums[stop[rows]] - sums[first[rows]]).astype(np.float32)
            yield total / (stop[rows] - first[rows]).astype(np.float32)[:, None]
