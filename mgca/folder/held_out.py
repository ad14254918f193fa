"""Scoring on a dataset's test videos, with the detections that `mgca detect` gives for them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mgca.data.dataset import Dataset, Video
from mgca.decoding.decode import decode
from mgca.decoding.evidence import Evidence
from mgca.detect.api import UNTRAINED, ActionFinder
from mgca.detect.model_file import ModelFile
from mgca.detect.shortlist import without_repeats
from mgca.features.store import FeatureStore
from mgca.features.text import ClassTexts
from mgca.model.proposals import Proposals
from mgca.scoring.average_precision import average_precision
from mgca.scoring.evaluator import truth_of
from mgca.scoring.figures import Figures, figures_of
from mgca.segments import Segments


class Found(NamedTuple):
    """Detections in order of video, before any cut."""

    everything: Segments  # as with `--min-score 0`, from which AP is computed
    listed: Segments  # without the second guesses


class HeldOut:
    """In its segments, videos are indices into `videos`, and labels into `classes`."""

    def __init__(self, dataset: Dataset, features: FeatureStore) -> None:
        self.videos, self.classes, self._features = dataset.subset("test"), dataset.classes, features
        self.truth = truth_of(self.videos, self.classes)

    def _in_each(self, find: Callable[[Video], Segments]) -> Found:
        parts = [
            replace(found := find(video), video=np.full(len(found), index))
            for index, video in enumerate(self.videos)
        ]
        return Found(Segments.join(parts), Segments.join(list(map(without_repeats, parts))))

    def by_model(self, model: ModelFile, device: str, cut: float | None = None) -> Found:
        """`cut` is the one that the model will be saved with."""
        finder, features = ActionFinder(model, device, trust=True), self._features
        finder.min_score = cut or finder.min_score

        def find(video: Video) -> Segments:
            streams = features.image(video), features.stream(video, "video")
            return finder.find(video.name, *streams, video.duration, self.classes)

        return self._in_each(find)

    def untrained(self, texts: ClassTexts) -> Found:
        """With no model, on the dataset's own image features."""
        labels = np.arange(len(self.classes))

        def find(video: Video) -> Segments:
            image, duration = self._features.image(video), np.array([video.duration])
            return decode(
                Evidence(Proposals.none(), [image], duration, texts, {}, labels[:0]), labels, UNTRAINED
            )

        return self._in_each(find)

    def figures(self, found: Found, cut: float, tiou: Sequence[float]) -> Figures:
        ap = average_precision(self.truth, found.everything, len(self.classes), tiou)
        return figures_of(ap, self.truth, found.listed, cut, self.classes)
