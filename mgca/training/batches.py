"""The detector's training data: videos with their instances in steps, random crops of them, and batches."""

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
from mgca.model.packing import Batch, pack
from mgca.model.targets import Instances
from mgca.training.training_set import TrainingSet

MIN_CROP_SHARE = 0.9  # A video that is shorter than the crop keeps at least this share of its length.
CROP_ATTEMPTS = 100
CPU_CACHE_BYTES = 2**30
MIN_INSTANCE_SLOTS = 16


@dataclass(frozen=True)
class Sample:
    """One video, or a crop of it, with its G instances."""

    features: Tensor  # [T, D]
    labels: np.ndarray  # [G]
    bounds: np.ndarray  # [G, 2], in steps. Step i covers i − 0.5 to i + 0.5.

    @classmethod
    def of(cls, instances: Sequence[Instance], stream: Stream, classes: Sequence[str]) -> "Sample":
        seconds = np.array([(instance.start, instance.end) for instance in instances]).reshape(-1, 2)
        labels = np.array([classes.index(instance.label) for instance in instances], dtype=np.int64)
        return cls(torch.from_numpy(stream.values), labels, stream.clock.steps(seconds))

    def window(self, first: int, length: int) -> "Sample":
        """Crop to these steps. An instance stays if half of it is inside, or if it fills half of them."""
        bounds = (self.bounds - first).clip(-0.5, length - 0.5)
        whole, inside = self.bounds[:, 1] - self.bounds[:, 0], bounds[:, 1] - bounds[:, 0]
        keep = inside >= np.minimum(whole, length) / 2
        return Sample(self.features[first : first + length], self.labels[keep], bounds[keep])

    def crop(self, max_steps: int, rng: np.random.Generator) -> "Sample":
        """Return a random window of at most `max_steps` that holds an instance, if the video has one."""
        total = len(self.features)
        shortest = math.ceil(MIN_CROP_SHARE * total)
        for _ in range(CROP_ATTEMPTS):
            length = max_steps if total > max_steps else int(rng.integers(shortest, total + 1))
            cropped = self.window(int(rng.integers(total - length + 1)), length)
            if len(cropped.labels) or not len(self.labels):
                return cropped
        # Instances are rare in this video, so centre the window on one, and trim that one to fit.
        chosen, length = rng.integers(len(self.labels), size=1), min(max_steps, total)
        first = int(np.clip(self.bounds[chosen].mean() - length / 2, 0, total - length))
        bounds = self.bounds[chosen].clip(first - 0.5, first + length - 0.5)
        return Sample(self.features, self.labels[chosen], bounds).window(first, length)


def cache_bytes(device: str, gpu_share: float) -> float:
    """Return the memory that features may take: on a GPU, a quarter of this worker's share of it."""
    if device == "cpu":
        return CPU_CACHE_BYTES
    free, total = torch.cuda.mem_get_info(device)
    return min(gpu_share * total, free) / 4


class Samples:
    """A training set's videos as samples, without the instances of at most `min_share` of their video.

    Samples stay on the device until `cache_bytes` are full. The others are read again for each use.
    """

    def __init__(
        self,
        training_set: TrainingSet,
        network: Network,
        min_share: float,
        device: str = "cpu",
        gpu_share: float = 1,
    ) -> None:
        self._training_set, self._network, self._device = training_set, network, device
        self._videos = []
        for video in training_set.videos:
            min_seconds = min_share * video.whole_duration
            instances = [
                instance for instance in video.instances if instance.end - instance.start > min_seconds
            ]
            if instances:
                self._videos.append((video, instances))
        if not self._videos:
            raise InputError("params.yaml: min_instance_share leaves no training instance. Lower it.")
        self.labelled = len(self._videos)  # The labelled videos come first, and the background after them.
        self._videos += [(video, []) for video in training_set.background]
        self._cache: dict[int, Sample] = {}
        self._free_bytes = cache_bytes(device, gpu_share)

    def __len__(self) -> int:
        return len(self._videos)

    def __getitem__(self, index: int) -> Sample:
        if index in self._cache:
            return self._cache[index]
        video, instances = self._videos[index]
        stream = self._training_set.store.video(video, self._network)
        sample = Sample.of(instances, stream, self._training_set.classes)
        if sample.features.nbytes <= self._free_bytes:
            self._cache[index] = sample = replace(sample, features=sample.features.to(self._device))
            self._free_bytes -= sample.features.nbytes
        return sample

    @property
    def epoch(self) -> range:
        """An epoch has a slot for each labelled video, and may have fewer slots than background videos."""
        return range(self.labelled + self._training_set.background_per_epoch)

    def at(self, slot: int, rng: np.random.Generator) -> Sample:
        """Return the video for a slot of the epoch. Background is drawn at random if it has too few slots."""
        if slot >= self.labelled and len(self.epoch) < len(self):
            return self[int(rng.integers(self.labelled, len(self)))]
        return self[slot]


def collate(samples: Sequence[Sample], levels: int, device: str) -> tuple[Batch, Instances]:
    """Make one batch on the device. Its instances are padded to 16, 64, 256 and so on, to keep shapes few."""
    rows = [
        (video, label, start, end)
        for video, sample in enumerate(samples)
        for label, (start, end) in zip(sample.labels, sample.bounds, strict=True)
    ]
    slots = MIN_INSTANCE_SLOTS
    while slots < len(rows):
        slots *= 4
    rows += [(len(samples), 0, 0, 1)] * (slots - len(rows))  # No video has this index, so they match nothing.
    video, label, start, end = torch.tensor(rows, dtype=torch.float32).to(device, non_blocking=True).unbind(1)
    batch = pack([sample.features.to(device, non_blocking=True) for sample in samples], levels)
    return batch, Instances(video.long(), label.long(), start, end)
