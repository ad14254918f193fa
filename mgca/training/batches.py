"""Training videos in steps, their random crops, and batches of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from mgca.config.settings import Network
from mgca.data.dataset import Instance
from mgca.errors import InputError
from mgca.features.streams import Stream
from mgca.model.targets import Instances
from mgca.training.training_set import TrainingSet

_LEAST_SHARE = 0.9  # of a video that is shorter than the crop
_TRIES = 100
_KEPT_BYTES = 2**30


@dataclass(frozen=True)
class Sample:
    features: Tensor  # [T, D]
    labels: np.ndarray  # [G]
    bounds: np.ndarray  # [G, 2], in steps
    swapped: bool = False

    @classmethod
    def of(cls, instances: Sequence[Instance], stream: Stream, classes: Sequence[str]) -> "Sample":
        seconds = np.array([(one.start, one.end) for one in instances]).reshape(-1, 2)
        labels = np.array([classes.index(one.label) for one in instances], dtype=np.int64)
        return cls(torch.from_numpy(stream.values), labels, stream.clock.steps(seconds))

    def window(self, first: int, length: int) -> "Sample":
        """An instance stays, cut to the window, if half of it is inside or it fills half of the window.

        A step covers ±0.5 around it.
        """
        bounds = np.minimum(np.maximum(self.bounds - first, -0.5), length - 0.5)
        kept = bounds[:, 1] - bounds[:, 0] >= np.minimum(self.bounds[:, 1] - self.bounds[:, 0], length) / 2
        return Sample(self.features[first : first + length], self.labels[kept], bounds[kept])

    def crop(self, limit: int, rng: np.random.Generator) -> "Sample":
        """A random window of at most `limit` steps that holds an instance, if the video has one."""
        total = len(self.features)
        for _ in range(_TRIES):
            length = limit if total > limit else int(rng.integers(math.ceil(_LEAST_SHARE * total), total + 1))
            cropped = self.window(int(rng.integers(total - length + 1)), length)
            if len(cropped.labels) or not len(self.labels):
                return cropped
        # Instances are rare in this video: centre on one, and cut it to fit.
        pick, length = rng.integers(len(self.labels), size=1), min(limit, total)
        first = int(np.clip(self.bounds[pick].mean() - length / 2, 0, total - length))
        bounds = self.bounds[pick].clip(first - 0.5, first + length - 0.5)
        return Sample(self.features, self.labels[pick], bounds).window(first, length)


def _room_on(device: str, share: float) -> float:
    """In bytes. The share is of all the memory, since what is free already leaves out the other workers'."""
    if device == "cpu":
        return _KEPT_BYTES
    free, total = torch.cuda.mem_get_info(device)
    return min(share * total, free) / 4


class Samples:
    """A training_set's videos, without the instances of at most `min_share` of their video.

    They stay on the device up to a gigabyte, or a quarter of the worker's `share` of a GPU's memory.
    Others are read anew.
    """

    def __init__(
        self,
        training_set: TrainingSet,
        network: Network,
        min_share: float,
        device: str = "cpu",
        share: float = 1,
    ) -> None:
        self._training_set, self._network, self._device = training_set, network, device
        self._videos = [
            (video, kept)
            for video in training_set.videos
            if (
                kept := [
                    one for one in video.instances if one.end - one.start > min_share * video.whole_duration
                ]
            )
        ]
        if not self._videos:
            raise InputError("params.yaml: min_instance_share leaves no training instance. Lower it.")
        self._labelled = len(self._videos)
        self._videos += [(video, []) for video in training_set.background]
        self._kept: dict[int, Sample] = {}
        self._room = _room_on(device, share)

    def __len__(self) -> int:
        return len(self._videos)

    @property
    def epoch(self) -> range:
        """The places in an epoch. Each labelled video has one, and the background may have fewer."""
        return range(self._labelled + self._training_set.crops_in_an_epoch - len(self._training_set.videos))

    def at(self, place: int, rng: np.random.Generator) -> Sample:
        """The video for a place in the epoch. If the background has too few places, they are drawn."""
        is_drawn = place >= self._labelled and len(self.epoch) < len(self)
        return self[int(rng.integers(self._labelled, len(self))) if is_drawn else place]

    def __getitem__(self, index: int) -> Sample:
        if index in self._kept:
            return self._kept[index]
        video, instances = self._videos[index]
        sample = Sample.of(
            instances, self._training_set.store.video(video, self._network), self._training_set.classes
        )
        if sample.features.nbytes <= self._room:
            self._kept[index] = sample = replace(sample, features=sample.features.to(self._device))
            self._room -= sample.features.nbytes
        return sample


def with_look_of(other: Sample, own: Sample, crop: Sample, channels: int) -> Sample:
    """A `crop` of `own`, moved in its first `channels` from that video's mean to the mean of `other`.

    What happens in it stays, and where it seems to happen changes. Its classes can no longer be told.
    """
    shift = other.features.mean(dim=0) - own.features.mean(dim=0).to(other.features.device)
    shift[channels:] = 0
    return replace(crop, features=crop.features + shift.to(crop.features.device), swapped=True)


def collate(samples: Sequence[Sample], device: str) -> tuple[list[Tensor], Instances]:
    video = np.repeat(np.arange(len(samples)), [len(sample.labels) for sample in samples])
    label = np.concatenate([sample.labels for sample in samples])
    start, end = np.concatenate([sample.bounds for sample in samples]).astype(np.float32).T
    if not len(video):  # targets need an instance, so background alone gets one that is in no video
        video, label, start, end = (
            np.array([len(samples)]),
            np.array([0]),
            np.zeros(1, "f4"),
            np.ones(1, "f4"),
        )
    swapped = [sample.swapped for sample in samples]
    columns = (torch.tensor(one).to(device, non_blocking=True) for one in (video, label, start, end, swapped))
    return [sample.features.to(device, non_blocking=True) for sample in samples], Instances(*columns)
