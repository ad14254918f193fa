"""All that a training may know of a split. It holds no name or annotation of a novel class."""

from collections.abc import Sequence
from dataclasses import dataclass

from mgca.config.sources import Kind
from mgca.data.dataset import Dataset, Instance, Video
from mgca.data.splits import Split, load_splits
from mgca.features.store import FeatureStore
from mgca.run.workspace import Workspace


@dataclass(frozen=True)
class TrainingSet:
    classes: tuple[str, ...]  # the base classes
    videos: list[Video]  # the training videos that hold a base instance, with only their base instances
    store: FeatureStore
    seed: tuple[int, int]  # Each split has its own random numbers, which all of its models share.
    background: Sequence[Video] = ()  # training videos that are known to hold no action
    all_base: bool = False  # If every class is base, unlabelled time holds no novel action.
    balanced: bool = False  # If so, an epoch has no more background videos than labelled ones.

    @property
    def instances(self) -> list[Instance]:
        return [instance for video in self.videos for instance in video.instances]

    @property
    def background_per_epoch(self) -> int:
        return min(len(self.background), len(self.videos)) if self.balanced else len(self.background)

    @property
    def crops_per_epoch(self) -> int:
        return len(self.videos) + self.background_per_epoch

    def fingerprint(self, kind: Kind, with_motion: bool = False) -> object:
        """Return everything that a training on features of this kind depends on."""
        instances = [video.instances for video in self.videos]
        features = self.store.fingerprint([*self.videos, *self.background], kind, with_motion)
        return self.classes, instances, features, self.seed, self.crops_per_epoch


def make_training_set(dataset: Dataset, split: Split, store: FeatureStore) -> TrainingSet:
    all_base = split.ratio == 100
    background = [video for video in dataset.subset("train") if video.is_background and all_base]
    videos = dataset.videos_with("train", split.base)
    return TrainingSet(split.base, videos, store, (split.ratio, split.number), background, all_base)


def load_training_sets(work: Workspace) -> dict[str, TrainingSet]:
    """Return each split's training set, by the split's name."""
    dataset, store = Dataset.load(work.dataset), FeatureStore(work.feature_index)
    return {split.name: make_training_set(dataset, split, store) for split in load_splits(work.splits)}
