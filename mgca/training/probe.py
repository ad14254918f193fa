"""Fits the probe in closed form, in one pass over the image features of the training videos."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mgca.features.spans import Spans, Track, log_speed
from mgca.features.streams import Stream
from mgca.model.probe import PARTS, Probe, descriptors
from mgca.run.job import Worker
from mgca.segments import Segments
from mgca.training.training_set import TrainingSet

_RIDGE = 2  # The ridge is this multiple of the mean variance of each part of the descriptor.
_SHRINKAGE = 3  # The weights of a class with this many instances are halved.
_ADJOINING_SECONDS = 0.5  # An instance adjoins another that starts this close to its end.
_SAMPLE_SECONDS = 0.5  # The covariance is estimated from frames that are this far apart.


class _Moments:
    """Accumulates the mean and covariance of rows. It buffers them, since one large product is faster."""

    def __init__(self) -> None:
        self._sum, self._products, self._count = np.zeros(1), np.zeros(1), 0
        self._buffer: list[np.ndarray] = []

    def _flush(self) -> None:
        rows = np.concatenate(self._buffer)
        self._sum = self._sum + rows.sum(axis=0)
        self._products = self._products + rows.T @ rows
        self._count += len(rows)
        self._buffer.clear()

    def add(self, rows: np.ndarray) -> None:
        if sum(map(len, self._buffer)) > 2 * rows.shape[1]:
            self._flush()
        self._buffer.append(rows)

    def mean_and_covariance(self) -> tuple[np.ndarray, np.ndarray]:
        self._flush()
        mean = self._sum / self._count
        return mean, self._products / self._count - np.outer(mean, mean)


def _frame_labels(image: Stream, truth: Segments, classes: int) -> np.ndarray:
    """Return multi-hot labels [T, classes]. An instance that lies between two steps labels the nearer one."""
    steps = len(image.values)
    start, end = image.clock.steps(truth.start), image.clock.steps(truth.end)
    middle = np.rint((start + end) / 2).clip(0, steps - 1)
    firsts, lasts = np.minimum(np.ceil(start), middle).clip(0), np.maximum(np.floor(end), middle)
    labels = np.zeros((steps, classes), dtype=np.float32)
    for label, first, last in zip(truth.label, firsts.astype(int), lasts.astype(int), strict=True):
        labels[first : last + 1, label] = 1
    return labels


def _count_adjoining(truth: Segments) -> int:
    """Count the instances that end where another begins."""
    earliest, latest = truth.end - _ADJOINING_SECONDS, truth.end + _ADJOINING_SECONDS
    first, stop = np.searchsorted(np.sort(truth.start), [earliest, latest])
    counts_itself = truth.start >= earliest
    return int((stop - first > counts_itself).sum())


def fit_probe(videos: Iterable[tuple[Stream, Segments]], classes: int) -> Probe:
    """Fit a probe to each video's image features and true instances. It holds one video at a time."""
    moments, class_sums = _Moments(), np.zeros(1)
    frames, instances, log_seconds = np.zeros((3, classes))
    single_label = any_label = adjoining = speed_contrast = 0
    for image, truth in videos:
        labels, clock = _frame_labels(image, truth, classes), image.clock
        first = 0
        for rows in descriptors(image):
            class_sums = class_sums + labels[first : first + len(rows)].T @ rows
            moments.add(rows[:: max(1, round(_SAMPLE_SECONDS / clock.period))])
            first += len(rows)
        frames += labels.sum(axis=0)
        instances += np.bincount(truth.label, minlength=classes)
        log_seconds += np.bincount(truth.label, np.log((truth.end - truth.start).clip(0.1)), classes)
        single_label += (labels.sum(axis=1) == 1).sum()
        any_label += labels.any(axis=1).sum()
        adjoining += _count_adjoining(truth)
        spans = Spans(clock.steps(truth.start) + 0.5, clock.steps(truth.end) + 0.5)
        speed_contrast += Track(log_speed(image.values, clock.period)).over_flanks(spans, clock.period).sum()

    mean, covariance = moments.mean_and_covariance()
    variance = covariance.diagonal().reshape(PARTS, -1).mean(axis=1).clip(min=1e-6)
    covariance += np.diag(_RIDGE * variance.repeat(len(mean) // PARTS))
    class_means = class_sums / frames.clip(min=1)[:, None]
    shifts = (class_means - mean).T
    weights = np.linalg.solve(covariance, shifts) * instances / (instances + _SHRINKAGE)
    means = np.vstack([class_means, mean]).reshape(classes + 1, PARTS, -1)
    fitted = {
        "weights": weights,
        "bias": -mean @ weights,
        "typical": (weights * shifts).sum(axis=0),
        # A frame is its scene plus its difference from the scene.
        "mean_features": means[:, 0] + means[:, 1],
        "log_seconds": log_seconds / instances.clip(min=1),
        "exclusive": [single_label / max(1, any_label)],
        "adjoining": [adjoining / max(1, instances.sum())],
        "speed_contrast": [speed_contrast / max(1, instances.sum())],
    }
    return Probe(**{name: np.asarray(value, dtype=np.float32) for name, value in fitted.items()})


@dataclass(frozen=True)
class ProbeFitting:
    """The job that fits and saves the probe of one training set."""

    training_set: TrainingSet
    ticks: int = 1

    def inputs(self) -> object:
        return self.training_set.fingerprint("image")

    def _videos(self) -> Iterator[tuple[Stream, Segments]]:
        label = {name: index for index, name in enumerate(self.training_set.classes)}
        for video in (*self.training_set.videos, *self.training_set.background):
            rows = [
                (0, label[instance.label], instance.start, instance.end, 1.0) for instance in video.instances
            ]
            yield self.training_set.store.image(video), Segments.from_rows(rows)

    def make(self, target: Path, worker: Worker) -> None:
        fit_probe(self._videos(), len(self.training_set.classes)).save(target)
        worker.tick()
