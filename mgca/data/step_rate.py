"""Chooses how many steps a second the labels need, and warns of classes that are too short to be seen."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import median

from mgca.data.dataset import Dataset, Instance
from mgca.limits import MAX_FPS

_MIN_RATE = 4
_WANTED_STEPS = 8  # The shortest class should usually last this many steps.
_MIN_STEPS = 4  # A class that usually lasts fewer steps than this is hard to localize.


def _median_seconds(instances: Iterable[Instance]) -> dict[str, float]:
    lengths = defaultdict(list)
    for instance in instances:
        lengths[instance.label].append(instance.end - instance.start)
    return {label: median(seconds) for label, seconds in lengths.items()}


def step_rate(instances: Iterable[Instance], motion_fps: float | None) -> float | None:
    """Return the steps a second at which to read the motion stream, or None if there is no such stream."""
    if not motion_fps:
        return None
    shortest = min(_median_seconds(instances).values())
    return min(motion_fps, max(_MIN_RATE, math.ceil(_WANTED_STEPS / shortest)))


def _frame_rates(dataset: Dataset) -> dict[str, float]:
    """Return, for each class, the median frame rate of the training videos that show it."""
    rates = defaultdict(list)
    for video in dataset.subset("train"):
        for instance in video.instances:
            rates[instance.label].append(video.fps or MAX_FPS)
    return {label: median(values) for label, values in rates.items()}


def needed_motion_fps(dataset: Dataset) -> int:
    """Return the rate at which every class spans enough steps, as far as its videos have the frames."""
    rates, lengths = _frame_rates(dataset), _median_seconds(dataset.training_instances)
    return math.ceil(max(min(_MIN_STEPS / lengths[label], rates[label]) for label in lengths))


def too_short_warnings(dataset: Dataset, motion_fps: float | None) -> Iterator[str]:
    """Name each class that spans too few frames of its videos, or too few steps of the motion stream."""
    rates = _frame_rates(dataset)
    for label, seconds in sorted(_median_seconds(dataset.training_instances).items()):
        start, needed = f"{label} usually lasts {seconds:.2f} s", math.ceil(_MIN_STEPS / seconds)
        if rates[label] < needed:
            yield (
                f"{start}, which is under {_MIN_STEPS} frames at {rates[label]:.3g} a second, so it is hard "
                f"to find. Record at {needed} frames a second or more, or label a longer part of the action."
            )
        elif motion_fps and motion_fps < needed:
            yield f"{start}, which is under {_MIN_STEPS} steps. Raise `features.motion.fps` to {needed}."
