"""The settings that may be `auto`: the crop, the levels and the length of training follow the labels."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from mgca.config.settings import Model
from mgca.data.dataset import Video
from mgca.training.training_set import TrainingSet

_LONGEST_CROP = 8192  # steps
_STRIDES = 16  # of the last level, that the longest instance may span
_FEWEST_UPDATES = 400  # of the weights, however small the training set is


def _sized_for_instances(model: Model, training_set: TrainingSet) -> Model:
    """A crop holds the longest instance twice, and the last level reaches over it."""
    resized, store = model.network.resize_steps, training_set.store
    longest = max(
        max(one.end - one.start for one in video.instances)
        / (video.duration / resized if resized else store.clock(video).period)
        for video in training_set.videos
    )
    crop, levels = model.supervision.crop_steps, model.network.levels
    if "crop_steps" in model.auto:
        crop = min(max(crop, 2 ** math.ceil(math.log2(2 * longest))), _LONGEST_CROP)
    if "levels" in model.auto:
        levels = max(levels, 1 + math.ceil(math.log2(min(longest, crop, _LONGEST_CROP) / _STRIDES)))
    network = model.network.model_copy(update={"levels": levels})
    supervision = model.supervision.model_copy(update={"crop_steps": crop})
    return model.model_copy(update={"network": network, "supervision": supervision})


def _clips_of(video: Video, seconds: float) -> Iterator[Video]:
    """The video as clips of about so many seconds.

    One that overlaps an instance also takes half of each neighbour, so that its crops differ from epoch to
    epoch. Its instances are not cut, since a crop decides by their whole length whether to keep them.
    """
    start, end = np.array([(one.start, one.end) for one in video.instances]).reshape(-1, 2).T
    edges = np.linspace(0, video.duration, max(1, round(video.duration / seconds)) + 1).tolist()
    for first, last in pairwise(edges):
        if ((start < last) & (first < end)).any():
            first, last = max(0, first - seconds / 2), min(video.duration, last + seconds / 2)
        inside = np.flatnonzero((start < last) & (first < end))
        yield video.stretch(first, last, [video.instances[index] for index in inside])


def _as_clips(model: Model, training_set: TrainingSet) -> TrainingSet:
    """An epoch takes one crop of each video, so a long recording must count as many."""
    clips = [*training_set.videos, *training_set.background]
    if not model.network.resize_steps:
        crop, store = model.supervision.crop_steps, training_set.store
        clips = [clip for video in clips for clip in _clips_of(video, crop * store.clock(video).period)]
    labelled = [clip for clip in clips if clip.instances]
    background = [clip for clip in clips if not clip.instances and training_set.is_complete]
    return replace(training_set, videos=labelled, background=background, balanced=True)


def _batches(model: Model, training_set: TrainingSet) -> int:
    return math.ceil(training_set.crops_in_an_epoch / model.schedule.batch_size)


def sized(model: Model, training_set: TrainingSet) -> tuple[Model, TrainingSet]:
    """The model with a number for each `auto`, and the training set as it is shown to that model."""
    if model.auto:
        model = _sized_for_instances(model, training_set)
    if "epochs" in model.auto:
        training_set, schedule = _as_clips(model, training_set), model.schedule
        epochs = max(schedule.epochs, math.ceil(_FEWEST_UPDATES / _batches(model, training_set)))
        warmup = round(schedule.warmup_epochs * epochs / schedule.epochs)
        schedule = schedule.model_copy(update={"epochs": epochs, "warmup_epochs": warmup})
        model = model.model_copy(update={"schedule": schedule})
    return model.model_copy(update={"auto": ()}), training_set


def print_sizes(trainings: Collection[tuple[Model, TrainingSet]]) -> None:
    """Each size as a number, or as a range where the trainings differ."""
    sizes = {
        "crop_steps": {model.supervision.crop_steps for model, _ in trainings},
        "levels": {model.network.levels for model, _ in trainings},
        "epochs": {model.schedule.epochs for model, _ in trainings},
        "crops in an epoch": {shown.crops_in_an_epoch for _, shown in trainings},
        "training steps": {model.schedule.epochs * _batches(model, shown) for model, shown in trainings},
    }
    listed = (f"{name} {min(own)}" + f" to {max(own)}" * (len(own) > 1) for name, own in sizes.items())
    print(f"For these training instances: {', '.join(listed)}", flush=True)
