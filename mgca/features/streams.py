"""Feature sequences with their clocks, and what is derived from them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mgca.config.settings import Network
from mgca.features.spans import running_sums
from mgca.io.clock import Clock

_BLOCK = 512


@dataclass(frozen=True)
class Stream:
    values: np.ndarray  # [T, D], float32
    clock: Clock
    tiles: np.ndarray | None = None  # [T, tiles, D], for a frame that is several; in float16 as it is stored

    @property
    def frames(self) -> np.ndarray:
        """[tiles, T, D]"""
        return self.values[None] if self.tiles is None else self.tiles.astype(np.float32).swapaxes(0, 1)

    def __getitem__(self, steps: slice) -> "Stream":
        """These steps, at the times that they have here."""
        clock = Clock(self.clock.offset + steps.start * self.clock.period, self.clock.period)
        return Stream(self.values[steps], clock, None if self.tiles is None else self.tiles[steps])

    def frames_in_blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Some steps at a time, with their `frames`."""
        for first in range(0, len(self.values), _BLOCK):
            yield (steps := slice(first, first + _BLOCK)), self[steps].frames

    def with_change(self, gain: float) -> "Stream":
        """`x[t]` joined with `gain × (|x[t] − x[t−1]| + |x[t+1] − x[t]|)`. Nothing changes past the ends."""
        change = np.pad(np.abs(np.diff(self.values, axis=0)), ((1, 1), (0, 0)))
        return Stream(np.hstack([self.values, gain * (change[:-1] + change[1:])]), self.clock)

    def resized(self, steps: int, duration: float) -> "Stream":
        """Linearly interpolated at `steps` times spread evenly over the video."""
        clock, last = Clock.spread(duration, steps), len(self.values) - 1
        place = self.clock.steps(clock.seconds(np.arange(steps))).clip(0, last)
        before = place.astype(np.int64)
        weight = (place - before).astype(np.float32)[:, None]
        after = np.minimum(before + 1, last)
        return Stream((1 - weight) * self.values[before] + weight * self.values[after], clock)

    def for_network(self, network: Network, duration: float) -> "Stream":
        """Video features as the detector takes them."""
        stream = self.with_change(network.change_gain) if network.change_gain else self
        return stream.resized(network.resize_steps, duration) if network.resize_steps else stream

    def pooled(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """The mean of the steps inside each segment (seconds), or the nearest step if it holds none."""
        return np.concatenate(list(self.pooled_in_blocks(start, end)))

    def pooled_by_tile(self, start: np.ndarray, end: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """Each tile's own rows, a few at a time."""
        return zip(
            *(Stream(tile, self.clock).pooled_in_blocks(start, end) for tile in self.frames), strict=True
        )

    def pooled_in_blocks(self, start: np.ndarray, end: np.ndarray) -> Iterator[np.ndarray]:
        """The same rows, a few at a time, from prefix sums."""
        length = len(self.values)
        low, high = self.clock.steps(start).round(6), self.clock.steps(end).round(6)
        first = np.ceil(low).clip(0, length).astype(np.int64)
        stop = (np.floor(high) + 1).clip(0, length).astype(np.int64)
        nearest = np.rint((low + high) / 2).clip(0, length - 1).astype(np.int64)
        empty = stop <= first
        first, stop = np.where(empty, nearest, first), np.where(empty, nearest + 1, stop)
        sums = running_sums(self.values)
        for rows in np.array_split(np.arange(len(first)), len(first) // _BLOCK + 1):
            total = (sums[stop[rows]] - sums[first[rows]]).astype(np.float32)
            yield total / (stop[rows] - first[rows]).astype(np.float32)[:, None]
