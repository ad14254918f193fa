"""Chooses `motion_rate`, `crop_steps`, `levels` and `epochs` from the labels, where they are `auto`."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from mgca.config.settings import Model
from mgca.data.dataset import Video
from mgca.data.step_rate import step_rate
from mgca.training.training_set import TrainingSet

MAX_CROP_STEPS = 8192
MAX_STRIDES = 16  # The longest instance may span this many strides of the last level.
MIN_TRAINING_STEPS = 400


def _period(model: Model, training_set: TrainingSet, video: Video) -> float:
    """Return the seconds of one step of the detector's input."""
    network = model.network
    if network.resize_steps:
        return video.duration / network.resize_steps
    return 1 / network.motion_rate if network.motion_rate else training_set.store.clock(video).period


def _choose_motion_rate(model: Model, training_set: TrainingSet) -> Model:
    """A dataset with no motion features is read at the rate of its video features."""
    rate, motion_fps = model.network.motion_rate, training_set.store.motion_fps
    if "motion_rate" in model.auto or not motion_fps:
        rate = step_rate(training_set.instances, motion_fps)
        if rate:  # Video features that are faster still are not slowed down.
            rate = max(rate, round(1 / training_set.store.clock(training_set.videos[0]).period, 6))
    return model.model_copy(update={"network": model.network.model_copy(update={"motion_rate": rate})})


def _longest_instance(model: Model, training_set: TrainingSet) -> float:
    """Return its length in steps."""
    lengths = []
    for video in training_set.videos:
        period = _period(model, training_set, video)
        lengths += [(instance.end - instance.start) / period for instance in video.instances]
    return max(lengths)


def _choose_crop_and_levels(model: Model, training_set: TrainingSet) -> Model:
    """Make a crop twice as long as the longest instance, and add levels until the last one spans it."""
    longest = _longest_instance(model, training_set)
    crop, levels = model.supervision.crop_steps, model.network.levels
    if "crop_steps" in model.auto:
        crop = min(max(crop, 2 ** math.ceil(math.log2(2 * longest))), MAX_CROP_STEPS)
    if "levels" in model.auto:
        levels = max(levels, 1 + math.ceil(math.log2(min(longest, crop, MAX_CROP_STEPS) / MAX_STRIDES)))
    network = model.network.model_copy(update={"levels": levels})
    supervision = model.supervision.model_copy(update={"crop_steps": crop})
    return model.model_copy(update={"network": network, "supervision": supervision})


def _split_video(video: Video, seconds: float) -> Iterator[Video]:
    """Divide a video into clips of about `seconds` each.

    A clip that overlaps an instance also takes half of each neighbour, so that its crops vary between epochs.
    Instances are not trimmed, since a crop decides by their whole length whether to keep them.
    """
    start, end = np.array([(instance.start, instance.end) for instance in video.instances]).reshape(-1, 2).T
    edges = np.linspace(0, video.duration, max(1, round(video.duration / seconds)) + 1).tolist()
    for first, last in pairwise(edges):
        if ((start < last) & (first < end)).any():
            first, last = max(0, first - seconds / 2), min(video.duration, last + seconds / 2)
        inside = np.flatnonzero((start < last) & (first < end))
        yield video.stretch(first, last, [video.instances[index] for index in inside])


def _split_into_clips(model: Model, training_set: TrainingSet) -> TrainingSet:
    """An epoch takes one crop of each video, so a long recording must count as many clips."""
    clips = [*training_set.videos, *training_set.background]
    if not model.network.resize_steps:
        seconds = [model.supervision.crop_steps * _period(model, training_set, video) for video in clips]
        clips = list(chain.from_iterable(map(_split_video, clips, seconds)))
    labelled = [clip for clip in clips if clip.instances]
    background = [clip for clip in clips if not clip.instances and training_set.all_base]
    return replace(training_set, videos=labelled, background=background, balanced=True)


def _batches_per_epoch(model: Model, training_set: TrainingSet) -> int:
    return math.ceil(training_set.crops_per_epoch / model.schedule.batch_size)


def resolve_auto(model: Model, training_set: TrainingSet) -> tuple[Model, TrainingSet]:
    """Return the model with a number in place of each `auto`, and the training set that goes with it."""
    model = _choose_motion_rate(model, training_set)
    if model.auto:
        model = _choose_crop_and_levels(model, training_set)
    if "epochs" in model.auto:
        training_set, schedule = _split_into_clips(model, training_set), model.schedule
        epochs = max(schedule.epochs, math.ceil(MIN_TRAINING_STEPS / _batches_per_epoch(model, training_set)))
        warmup = round(schedule.warmup_epochs * epochs / schedule.epochs)
        schedule = schedule.model_copy(update={"epochs": epochs, "warmup_epochs": warmup})
        model = model.model_copy(update={"schedule": schedule})
    return model.model_copy(update={"auto": ()}), training_set


def print_sizes(trainings: Collection[tuple[Model, TrainingSet]]) -> None:
    """Print each size as a number, or as a range where the trainings differ."""
    sizes: dict[str, list[float]] = {
        "motion_rate": [model.network.motion_rate for model, _ in trainings if model.network.motion_rate],
        "crop_steps": [model.supervision.crop_steps for model, _ in trainings],
        "levels": [model.network.levels for model, _ in trainings],
        "epochs": [model.schedule.epochs for model, _ in trainings],
        "crops in an epoch": [data.crops_per_epoch for _, data in trainings],
        "training steps": [
            model.schedule.epochs * _batches_per_epoch(model, data) for model, data in trainings
        ],
    }
    phrases = []
    for name, values in sizes.items():
        if values:
            low, high = min(values), max(values)
            phrases.append(f"{name} {low:g}" if low == high else f"{name} {low:g} to {high:g}")
    print(f"For these training instances: {', '.join(phrases)}", flush=True)
