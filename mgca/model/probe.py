"""The probe is a linear classifier of time steps. It needs only a few instances of each class.

The scorer uses it for a model's classes and for `--examples`. mgca/training/probe.py fits it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mgca.features.spans import Spans, row_blocks
from mgca.features.streams import Stream
from mgca.io.clock import Clock
from mgca.io.storage import PROBE, Arrays

PARTS = 4  # A step's descriptor has this many parts.
PHASES = 5  # An instance has three thirds and two flanks.
IS_INSIDE = np.array([1, 1, 1, 1, 0, 0], np.float32)[:, None]  # for the whole instance and each phase
SCENE_SECONDS = 15  # The scene is the mean of this long on either side of a step.
_CHANGE_STEPS = 3  # Change is measured over this many steps on either side.
_BASE_RATE = 4  # Without motion features, those steps are counted at this rate.
_STEPS_PER_BLOCK = 1024
# A probe of version 1 gives every flank this score, which makes up for the evidence that it lacks.
_UNKNOWN_FLANK = 2.9
TYPICAL_SPREAD = 0.4  # The logarithm of an instance's length usually varies by this much within a class.


def phases(spans: Spans, period: float) -> list[Spans]:
    return [*spans.thirds(), *spans.flanks(np.maximum(spans.length / 3, period))]


def _moving_mean(sums: np.ndarray, rows: np.ndarray, first: int, stop: int) -> np.ndarray:
    """Given cumulative `sums`, average the steps from each row + `first` up to that row + `stop`."""
    low = (rows + first).clip(0, len(sums) - 2)
    high = (rows + stop).clip(low + 1, len(sums) - 1)
    return (sums[high] - sums[low]) / (high - low).astype(np.float32)[:, None]


def _cumulative(values: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(values) + 1, values.shape[1]), np.float32)
    for row, step in enumerate(values):  # On wide rows this is several times faster than np.cumsum.
        np.add(sums[row], step, out=sums[row + 1])
    return sums


def describe(image: Stream, duration: float, rate: float | None) -> Iterator[tuple[Spans, np.ndarray]]:
    """Yield blocks of steps with their descriptors [steps, PARTS, D]. With a `rate`, D includes motion.

    The parts are the scene, the step minus the scene, the change across the step, and the amount of change.
    """
    clock, count = image.timing(rate, duration)
    streams = [image, image.motion] if rate and image.motion else [image]
    scene_steps = round(SCENE_SECONDS / clock.period)
    reach = _CHANGE_STEPS if rate else max(1, round(_CHANGE_STEPS / _BASE_RATE / clock.period))
    lag, half = max(1, round(1 / _BASE_RATE / clock.period)), reach * 2 // 3
    for block in row_blocks(count, _STEPS_PER_BLOCK):
        near = slice(max(0, block.start - scene_steps - lag), min(count, block.stop + scene_steps + lag))
        values = np.hstack([stream.resampled(clock, near) for stream in streams])
        steps, rows = np.arange(len(values)), np.arange(block.start, block.stop) - near.start
        earlier, later = values[(steps - lag).clip(min=0)], values[(steps + lag).clip(max=len(steps) - 1)]
        sums, changes = _cumulative(values), _cumulative(np.abs(values - earlier) + np.abs(later - values))
        parts = np.empty((len(rows), PARTS, values.shape[1]), np.float32)
        parts[:, 0] = _moving_mean(sums, rows, -scene_steps, scene_steps + 1)
        parts[:, 1] = values[rows] - parts[:, 0]
        parts[:, 2] = _moving_mean(sums, rows, 1, reach + 1) - _moving_mean(sums, rows, -reach, 0)
        parts[:, 3] = _moving_mean(changes, rows, -half, half + 1) / 2
        times = clock.seconds(rows + near.start)
        yield Spans(times, times).widened(clock.period / 2), parts


def by_stream(values: np.ndarray, image_width: int) -> list[np.ndarray]:
    """Split the last axis into views of the image features and of the motion features, which may be empty."""
    return np.split(values, [image_width], axis=-1)


def squared_norms(parts: np.ndarray, image_width: int) -> np.ndarray:
    """Return [steps, PARTS, 2], for the image features and for the motion features."""
    return np.dstack([np.einsum("spd,spd->sp", half, half) for half in by_stream(parts, image_width)])


def damp(parts: np.ndarray, image_width: int, damping: np.ndarray) -> np.ndarray:
    """Shrink long descriptors in place, so that a few violent steps do not dominate. Return them as rows."""
    factors = (1 + damping * squared_norms(parts, image_width)) ** -0.5
    for index, half in enumerate(by_stream(parts, image_width)):
        half *= factors[..., index, None]
    return parts.reshape(len(parts), -1)


@dataclass(frozen=True)
class Probe:
    """Linear discriminants of each class, and of each of its phases, against all steps.

    Each gives the training steps a mean of 0 and a standard deviation of 1.
    """

    weights: np.ndarray  # [PARTS × D, 1 + PHASES, classes], for the whole instance and then for each phase
    bias: np.ndarray  # [1 + PHASES, classes]
    damping: np.ndarray  # [PARTS, 2]
    log_seconds: np.ndarray  # [classes], the mean logarithm of an instance's length
    log_spread: np.ndarray  # [classes], its standard deviation
    exclusive: np.ndarray  # [1], the share of labelled time that has exactly one label
    adjoining: np.ndarray  # [1], the share of instances that start where another ends
    motion_rate: np.ndarray  # [1], the steps a second; 0 if the probe reads only the image features

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Probe":
        if "typical" not in arrays:
            return cls(**arrays)
        # Version 1 has no phases, motion or damping. Its `typical` scores are about its scores' variances.
        scale = arrays["typical"].clip(min=1e-12) ** -0.5
        return cls(
            weights=(arrays["weights"] * scale)[:, None] * IS_INSIDE,
            bias=arrays["bias"] * scale * IS_INSIDE + _UNKNOWN_FLANK * (1 - IS_INSIDE),
            damping=np.zeros((PARTS, 2), np.float32),
            log_seconds=arrays["log_seconds"],
            log_spread=np.full_like(scale, TYPICAL_SPREAD),
            exclusive=arrays["exclusive"],
            adjoining=arrays["adjoining"],
            motion_rate=np.zeros(1),
        )

    def arrays(self) -> Arrays:
        return vars(self)

    @classmethod
    def load(cls, path: Path) -> "Probe":
        return cls.from_arrays(PROBE.load(path)[0])

    def save(self, path: Path) -> None:
        PROBE.save(path, self.arrays())

    @property
    def rate(self) -> float | None:
        return self.motion_rate.item() or None

    def scores(self, image: Stream, duration: float) -> tuple[np.ndarray, Clock]:
        """Return each step's scores [steps, 1 + PHASES, classes] in float16, and the steps' clock."""
        weights, width = self.weights.reshape(len(self.weights), -1), image.values.shape[1]
        blocks = [
            (damp(parts, width, self.damping) @ weights + self.bias.ravel())
            .clip(-1e3, 1e3)
            .astype(np.float16)
            for _, parts in describe(image, duration, self.rate)
        ]
        return np.concatenate(blocks).reshape(-1, *self.bias.shape), image.timing(self.rate, duration)[0]
