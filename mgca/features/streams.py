"""A video's feature sequence with its clock, and the ways in which it is sliced, resized and pooled."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mgca.config.settings import Network
from mgca.features.spans import Spans, Track, prefix_sums, row_blocks
from mgca.io.clock import Clock

_MOTION_GAIN = 0.25  # At this scale, motion features vary about as much as CLIP's do.


@dataclass(frozen=True)
class Stream:
    values: np.ndarray  # [T, D], in float32, or in float16 for motion
    clock: Clock
    tiles: np.ndarray | None = None  # [T, tiles, D], in float16, if a frame has several tiles
    motion: "Stream | None" = None  # the same video's motion features, on their own clock

    @property
    def frames(self) -> np.ndarray:
        """Each tile's features, as [tiles, T, D]."""
        return self.values[None] if self.tiles is None else self.tiles.astype(np.float32).swapaxes(0, 1)

    def __getitem__(self, steps: slice) -> "Stream":
        """Return a slice whose steps keep their times."""
        clock = Clock(self.clock.offset + steps.start * self.clock.period, self.clock.period)
        return Stream(
            self.values[steps], clock, None if self.tiles is None else self.tiles[steps], self.motion
        )

    def frames_in_blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each block of steps with its `frames`, so that a long video is never converted whole."""
        return ((steps, self[steps].frames) for steps in row_blocks(len(self.values)))

    def with_change(self, gain: float) -> "Stream":
        """Concatenate `x[t]` with `gain × (|x[t] − x[t−1]| + |x[t+1] − x[t]|)`."""
        change = np.pad(np.abs(np.diff(self.values, axis=0)), ((1, 1), (0, 0)))
        return replace(self, values=np.hstack([self.values, gain * (change[:-1] + change[1:])]))

    def rows_near(self, clock: Clock, steps: slice) -> slice:
        """Return the rows that cover these steps of another clock, with two more on each side."""
        first, last = self.clock.steps(clock.seconds(np.array([steps.start - 0.5, steps.stop - 0.5])))
        return slice(int(np.clip(first - 2, 0, len(self.values) - 1)), max(1, int(last) + 4))

    def resampled(self, clock: Clock, steps: slice) -> np.ndarray:
        """Return the features at these steps of another clock, by averaging or by interpolation."""
        if clock == self.clock and steps.stop <= len(self.values):
            return self.values[steps].astype(np.float32, copy=False)
        near, times = self[self.rows_near(clock, steps)], clock.seconds(np.arange(steps.start, steps.stop))
        spans = Spans(times, times).widened(max(clock.period, self.clock.period) / 2)
        return Track(near.values, near.clock).mean(spans)

    def timing(self, rate: float | None, duration: float) -> tuple[Clock, int]:
        """Return the clock and the number of steps at `rate` steps a second, or else the stream's own."""
        if rate is None:
            return self.clock, len(self.values)
        return Clock.windowed(rate, 1, 1), max(1, round(duration * rate))

    def resized(self, steps: int, duration: float) -> "Stream":
        """Interpolate linearly at `steps` times that are spread evenly over the video."""
        clock, last = Clock.spread(duration, steps), len(self.values) - 1
        position = self.clock.steps(clock.seconds(np.arange(steps))).clip(0, last)
        before = position.astype(np.int64)
        weight = (position - before).astype(np.float32)[:, None]
        after = np.minimum(before + 1, last)
        return Stream((1 - weight) * self.values[before] + weight * self.values[after], clock)

    def for_network(self, network: Network, duration: float, steps: slice | None = None) -> "Stream":
        """Turn video features into the detector's input, or into only these `steps` of it."""
        clock, count = self.timing(network.motion_rate, duration)
        if network.resize_steps or not steps:  # Resizing needs the whole video.
            steps = slice(0, count)
        steps = slice(steps.start, min(steps.stop, count))
        rows = self.rows_near(clock, steps)
        stream = self[rows].with_change(network.change_gain) if network.change_gain else self[rows]
        if network.motion_rate:
            assert self.motion
            motion = _MOTION_GAIN * self.motion.resampled(clock, steps)
            values = np.hstack([stream.resampled(clock, steps), motion])
        else:
            values = stream.values[steps.start - rows.start : steps.stop - rows.start]
        stream = Stream(values, Clock(float(clock.seconds(np.array(steps.start))), clock.period))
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
