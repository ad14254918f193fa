"""What one pass over the training videos tells of the base classes, in closed form and in numpy alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mgca.features.spans import CONTEXT, Track, change_by_step, in_blocks
from mgca.features.streams import Stream
from mgca.io.storage import PROBE

_MOMENT = 0.75  # seconds to either side
BLOCKS = 4


def _described(image: Stream, weigh: Callable[[int, np.ndarray], np.ndarray]) -> Iterator[np.ndarray]:
    """[T, BLOCKS, any], in portions: the scene, the frame less that, and its signed and absolute change.

    Each block is a mean over time, so `weigh(block, rows)` may apply its weights first, which is quicker.
    """
    period = image.clock.period
    scene, moment = CONTEXT / period, max(1, _MOMENT / period)

    def describe(values: np.ndarray) -> np.ndarray:
        frames, track = weigh(1, values), Track(weigh(2, values))
        blocks = [
            Track(weigh(0, values)).around(-scene, scene),
            frames - Track(frames).around(-scene, scene),
            track.around(0.5, moment + 0.5) - track.around(-moment - 0.5, -0.5),
            Track(weigh(3, change_by_step(values, period))).around(-moment * 2 / 3, moment * 2 / 3),
        ]
        return np.stack(blocks, axis=1)

    return in_blocks(describe, image.values, int(max(scene, 2 * moment)) + 2)


def descriptors(image: Stream) -> Iterator[np.ndarray]:
    """[T, BLOCKS × D], some steps at a time."""
    return (rows.reshape(len(rows), -1) for rows in _described(image, lambda _, values: values))


@dataclass(frozen=True)
class Probe:
    """A linear discriminant of each base class against all frames, and a few facts of the annotations."""

    weights: np.ndarray  # [4 D, base classes]
    bias: np.ndarray  # [base classes]; the mean training frame scores 0
    typical: np.ndarray  # [base classes], what the class's own frames score
    looks: np.ndarray  # [base classes + 1, D], each class's mean frame, and last that of all frames
    log_seconds: np.ndarray  # [base classes], the mean logarithm of an instance's length
    exclusive: np.ndarray  # [1], the share of labelled frames that have one label only
    adjoining: np.ndarray  # [1], the share of instances at whose end another begins
    stir: np.ndarray  # [1], by how much the log speed in an instance exceeds that beside it

    @classmethod
    def load(cls, path: Path) -> "Probe":
        return cls(**PROBE.load(path)[0])

    def save(self, path: Path) -> None:
        PROBE.save(path, vars(self))

    def _scores(self, image: Stream, columns: np.ndarray | slice) -> Iterator[np.ndarray]:
        weights = np.split(self.weights[:, columns], BLOCKS)
        for parts in _described(image, lambda block, values: values @ weights[block]):
            yield parts.sum(axis=1) + self.bias[columns]

    def scores(self, image: Stream, columns: np.ndarray) -> np.ndarray:
        """[T, columns]"""
        return np.concatenate(list(self._scores(image, columns)))

    def total(self, image: Stream) -> np.ndarray:
        """[T, 1]: the log of the summed likelihood ratios of all base classes, and of any frame at all."""
        ratios = (scores - self.typical / 2 for scores in self._scores(image, slice(None)))
        return np.concatenate([np.logaddexp.reduce(one, axis=1, initial=0) for one in ratios])[:, None]
