"""All that a training may know of a split. No novel name or annotation gets past this."""

from collections.abc import Sequence
from dataclasses import dataclass

from mgca.config.sources import Kind
from mgca.data.dataset import Dataset, Video
from mgca.data.splits import Split
from mgca.features.store import FeatureStore


@dataclass(frozen=True)
class TrainingSet:
    classes: tuple[str, ...]  # the base classes
    videos: list[Video]  # the training videos that hold a base instance, with their base instances alone
    store: FeatureStore
    stream: tuple[int, int]  # gives each split its own random numbers, the same for all of its models
    background: Sequence[Video] = ()  # the training videos that are listed as holding no action, at 100% base
    is_complete: bool = False  # Every class is base, so unlabelled time holds no novel action.
    balanced: bool = False  # An epoch then draws no more of the background than there are `videos`.

    @property
    def crops_in_an_epoch(self) -> int:
        videos, background = len(self.videos), len(self.background)
        return videos + (min(background, videos) if self.balanced else background)

    def fingerprint(self, kind: Kind) -> object:
        instances = [video.instances for video in self.videos]
        return (
            self.classes,
            instances,
            self.store.fingerprint([*self.videos, *self.background], kind),
            self.stream,
            self.crops_in_an_epoch,
        )


def training_set_of(dataset: Dataset, split: Split, store: FeatureStore) -> TrainingSet:
    background = [video for video in dataset.subset("train") if video.is_background and split.ratio == 100]
    videos = dataset.holding("train", split.base)
    return TrainingSet(split.base, videos, store, (split.ratio, split.number), background, split.ratio == 100)
