"""Fits the probe in closed form, in two passes over the features of the labelled videos."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mgca.data.dataset import true_segments
from mgca.data.step_rate import step_rate
from mgca.features.spans import Spans
from mgca.features.streams import Stream
from mgca.io.clock import Clock
from mgca.model.probe import (
    IS_INSIDE,
    PARTS,
    PHASES,
    SCENE_SECONDS,
    TYPICAL_SPREAD,
    Probe,
    by_stream,
    damp,
    describe,
    phases,
    squared_norms,
)
from mgca.run.job import Worker
from mgca.segments import Segments
from mgca.training.training_set import TrainingSet

# The ridge is a multiple of each part's variance: a minimum, plus these divided by the number of instances.
_MIN_RIDGE, _IMAGE_RIDGE, _MOTION_RIDGE = 2, 2000, 300
_SCENE_RIDGE_FACTOR = 5  # A few instances show few scenes, so the scene is trusted less.
_DAMPING = 2  # A descriptor of the usual length is divided by the root of 1 plus this.
_FADING = 0.25  # The mean of the examples is averaged with this many classes' worth of zeros.
_ADJOINING_SECONDS = 0.5
_PRIOR_INSTANCES = 3  # The typical spread of lengths counts as much as this many instances.


class LabelledVideo(NamedTuple):
    image: Stream
    duration: float
    truth: Segments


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
        covariance = self._products / self._count - np.outer(mean, mean)
        return mean.astype(np.float32), covariance.astype(np.float32)


def _phase_weights(truth: Segments, steps: Spans, classes: int) -> np.ndarray:
    """Return [PHASES × classes, steps]: each phase's share of each step, summed over instances."""
    period = steps.length[0]
    near = Spans(truth.start, truth.end).widened(truth.end - truth.start + period)
    truth = truth[(near.start < steps.end[-1]) & (near.end > steps.start[0])]
    is_member = np.arange(classes)[:, None] == truth.label
    weights = []
    for phase in phases(Spans(truth.start, truth.end), period):
        overlap = np.minimum(phase.end[:, None], steps.end) - np.maximum(phase.start[:, None], steps.start)
        weights.append(is_member @ (overlap.clip(min=0) / phase.length[:, None]))
    return np.concatenate(weights).astype(np.float32)


def _seconds_with_labels(truth: Segments) -> np.ndarray:
    """Return how many seconds have exactly one label, and how many have any."""
    times = np.concatenate([truth.start, truth.end])
    order = np.argsort(times)
    labels, seconds = np.repeat([1, -1], len(truth))[order].cumsum()[:-1], np.diff(times[order])
    return np.array([seconds[labels == 1].sum(), seconds[labels > 0].sum()])


def _count_adjoining(truth: Segments) -> int:
    ends = np.sort(truth.end)
    before, after = np.searchsorted(
        ends, [truth.start - _ADJOINING_SECONDS, truth.start + _ADJOINING_SECONDS]
    )
    is_own_end = truth.end < truth.start + _ADJOINING_SECONDS
    return int((after - before > is_own_end).sum())


def _ridge(variances: np.ndarray, image_width: int, instances: int) -> np.ndarray:
    ridge = variances.reshape(PARTS, -1).copy()
    distrust = np.array([_SCENE_RIDGE_FACTOR, 1, 1, 1])[:, None] / instances
    for half, strength in zip(by_stream(ridge, image_width), (_IMAGE_RIDGE, _MOTION_RIDGE), strict=True):
        if half.size:
            half[:] = half.mean(axis=1, keepdims=True).clip(min=1e-7) * (_MIN_RIDGE + strength * distrust)
    return ridge.ravel()


def fit_probe(videos: Callable[[], Iterable[LabelledVideo]], classes: int, rate: float | None) -> Probe:
    """Fit a probe that reads motion at `rate`. It calls `videos` twice, and holds one video at a time."""
    norms, steps, truths = np.zeros((PARTS, 2)), 0, []
    for image, duration, truth in videos():
        width = image.values.shape[1]
        truths.append(truth)
        for _, parts in describe(image, duration, rate):
            norms += squared_norms(parts, width).sum(axis=0)
            steps += len(parts)
    damping = (_DAMPING * steps / norms.clip(min=1e-6 * steps)).astype(np.float32)
    damping[0] = 0  # The scene is not damped.

    moments, totals = _Moments(), np.zeros((PHASES * classes, 1))
    sums = np.zeros((PHASES * classes, parts[0].size))
    for image, duration, truth in videos():
        for spans, parts in describe(image, duration, rate):
            rows, shares = damp(parts, width, damping), _phase_weights(truth, spans, classes)
            moments.add(rows[::2])  # Adjacent steps are alike, so half of them are enough.
            used = shares.any(axis=1)
            sums[used] += shares[used] @ rows
            totals += shares.sum(axis=1, keepdims=True)

    everything = Segments.join(truths)
    mean, covariance = moments.mean_and_covariance()
    shifts = ((sums - totals * mean) / totals.clip(min=1e-6)).reshape(PHASES, classes, -1)
    shifts = np.concatenate([shifts[:3].mean(axis=0), *shifts]).T.astype(np.float32)
    ridge = _ridge(covariance.diagonal(), width, len(everything))
    weights = np.linalg.solve(covariance + np.diag(ridge), shifts)
    weights /= np.sqrt((weights * (covariance @ weights)).sum(axis=0).clip(min=1e-12))
    # The thirds read the scene as the whole does, and the flanks ignore it, so a new scene favours no phase.
    scene = weights.reshape(PARTS, -1, 1 + PHASES, classes)[0]
    scene[:] = scene[:, :1] * IS_INSIDE

    label, log_lengths = everything.label, np.log(everything.end - everything.start)
    counts = np.bincount(label, minlength=classes).clip(min=1)
    log_seconds = np.bincount(label, log_lengths, classes) / counts
    squares = np.bincount(label, (log_lengths - log_seconds[label]) ** 2, classes)
    variance = (squares + _PRIOR_INSTANCES * TYPICAL_SPREAD**2) / (counts - 1 + _PRIOR_INSTANCES)
    single_label, any_label = np.sum([_seconds_with_labels(truth) for truth in truths], axis=0)
    return Probe(
        weights=weights.reshape(-1, 1 + PHASES, classes),
        bias=(-mean @ weights).reshape(1 + PHASES, classes),
        damping=damping,
        log_seconds=log_seconds,
        log_spread=np.sqrt(variance),
        exclusive=np.array([single_label / any_label]),
        adjoining=np.array([sum(map(_count_adjoining, truths)) / len(everything)]),
        motion_rate=np.array([rate or 0.0]),
    )


def _padded(stream: Stream, filler: np.ndarray) -> Stream:
    """Put `filler` before and after the stream, for as long as a scene lasts."""
    rows = np.tile(filler.astype(stream.values.dtype), (round(SCENE_SECONDS / stream.clock.period), 1))
    offset = stream.clock.offset + SCENE_SECONDS - len(rows) * stream.clock.period
    return Stream(np.vstack([rows, stream.values, rows]), Clock(offset, stream.clock.period))


def fit_probe_to_examples(
    videos: Callable[[], Iterable[LabelledVideo]], classes: int, rate: float | None
) -> Probe:
    """Like `fit_probe`, but a video may be a clip of one action, with no surroundings to compare it with.

    Such a clip is put between still stretches of a faded mean of all the examples.
    """
    means = [video.image.values.mean(axis=0) for video in videos()]
    still_picture = np.mean(means, axis=0) * classes / (classes + _FADING)

    def with_surroundings() -> Iterator[LabelledVideo]:
        for image, duration, truth in videos():
            if (truth.end - truth.start).max(initial=0) >= duration - image.clock.period:
                motion = image.motion and _padded(image.motion, np.zeros(image.motion.values.shape[1]))
                image = replace(_padded(image, still_picture), motion=motion)
                duration += 2 * SCENE_SECONDS
                truth = replace(truth, start=truth.start + SCENE_SECONDS, end=truth.end + SCENE_SECONDS)
            yield LabelledVideo(image, duration, truth)

    return fit_probe(with_surroundings, classes, rate)


@dataclass(frozen=True)
class ProbeFitting:
    """The job that fits and saves the probe of one training set."""

    training_set: TrainingSet
    ticks: int = 1

    def inputs(self) -> object:
        return self.training_set.fingerprint("image", with_motion=True)

    def _videos(self) -> Iterator[LabelledVideo]:
        data = self.training_set
        for video in (*data.videos, *data.background):
            yield LabelledVideo(data.store.image(video), video.duration, true_segments([video], data.classes))

    def make(self, target: Path, worker: Worker) -> None:
        data = self.training_set
        rate = step_rate(data.instances, data.store.motion_fps)
        fit_probe(self._videos, len(data.classes), rate).save(target)
        worker.tick()
