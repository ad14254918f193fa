"""The probe is a linear classifier of the base classes on image features, with statistics of the labels.

The decoder `fusion` uses it, and mgca/training/probe.py fits it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from mgca.features.spans import CONTEXT, Track, change_by_step, in_blocks
from mgca.features.streams import Stream
from mgca.io.storage import PROBE, Arrays

_CHANGE_SECONDS = 0.75  # Change is measured over this long on either side of a frame.
_STORED_NAMES = {"mean_features": "looks", "speed_contrast": "stir"}  # Files use these names for two fields.
PARTS = 4  # A frame's descriptor has this many parts.


def _describe(image: Stream, project: Callable[[int, np.ndarray], np.ndarray]) -> Iterator[np.ndarray]:
    """Yield the frames' descriptors in batches [steps, PARTS, width].

    The parts are the scene's mean, the frame minus that mean, and the signed and absolute change.
    Averaging over time is linear, so `project(part, values)` can apply weights first, which is faster.
    """
    period = image.clock.period
    scene, reach = CONTEXT / period, max(1, _CHANGE_SECONDS / period)

    def describe(values: np.ndarray) -> np.ndarray:
        frames, track = project(1, values), Track(project(2, values))
        parts = [
            Track(project(0, values)).around(-scene, scene),
            frames - Track(frames).around(-scene, scene),
            track.around(0.5, reach + 0.5) - track.around(-reach - 0.5, -0.5),
            Track(project(3, change_by_step(values, period))).around(-reach * 2 / 3, reach * 2 / 3),
        ]
        return np.stack(parts, axis=1)

    return in_blocks(describe, image.values, int(max(scene, 2 * reach)) + 2)


def descriptors(image: Stream) -> Iterator[np.ndarray]:
    """Yield the frames' descriptors in batches [steps, PARTS × D]."""
    return (rows.reshape(len(rows), -1) for rows in _describe(image, lambda _, values: values))


@dataclass(frozen=True)
class Probe:
    """A linear discriminant for each base class against all frames, and statistics of the training labels."""

    weights: np.ndarray  # [PARTS × D, base classes]
    bias: np.ndarray  # [base classes], chosen so that the mean training frame scores 0
    typical: np.ndarray  # [base classes], the mean score of the class's own frames
    mean_features: np.ndarray  # [base classes + 1, D], the mean frame of each class, and then of all frames
    log_seconds: np.ndarray  # [base classes], the mean logarithm of an instance's length
    exclusive: np.ndarray  # [1], the share of labelled frames that have exactly one label
    adjoining: np.ndarray  # [1], the share of instances that end where another begins
    speed_contrast: np.ndarray  # [1], the mean log speed inside an instance, minus that just outside it

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Probe":
        return cls(*(arrays[_STORED_NAMES.get(field.name, field.name)] for field in fields(cls)))

    def arrays(self) -> Arrays:
        return {_STORED_NAMES.get(name, name): array for name, array in vars(self).items()}

    @classmethod
    def load(cls, path: Path) -> "Probe":
        return cls.from_arrays(PROBE.load(path)[0])

    def save(self, path: Path) -> None:
        PROBE.save(path, self.arrays())

    def _score_batches(self, image: Stream, columns: np.ndarray | slice) -> Iterator[np.ndarray]:
        weights = np.split(self.weights[:, columns], PARTS)
        for parts in _describe(image, lambda part, values: values @ weights[part]):
            yield parts.sum(axis=1) + self.bias[columns]

    def scores(self, image: Stream, columns: np.ndarray) -> np.ndarray:
        """Return each frame's scores [T, columns] for these base classes."""
        return np.concatenate(list(self._score_batches(image, columns)))

    def normalizer(self, image: Stream) -> np.ndarray:
        """Return the logsumexp [T, 1] of all classes' log-likelihood ratios, with a 0 for the background."""
        ratios = (scores - self.typical / 2 for scores in self._score_batches(image, slice(None)))
        return np.concatenate([np.logaddexp.reduce(batch, axis=1, initial=0) for batch in ratios])[:, None]
