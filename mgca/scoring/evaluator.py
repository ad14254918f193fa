"""Decodes stored proposals into detections on each split's test videos."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from mgca.config.settings import Task
from mgca.config.tables import Setup
from mgca.data.dataset import Dataset, true_segments
from mgca.data.splits import Split, load_splits
from mgca.decoding.decode import decode
from mgca.decoding.evidence import Evidence
from mgca.features.store import FeatureStore
from mgca.features.text import ClassTexts
from mgca.io.storage import PROJECTION, Arrays
from mgca.model.probe import Probe
from mgca.model.proposals import Proposals
from mgca.run.job import Worker
from mgca.run.local import LocalPool
from mgca.run.workspace import Workspace
from mgca.segments import Segments

Result = TypeVar("Result")
_VIDEOS_AT_ONCE = 64  # This bounds the memory that image features take.


class Evaluator:
    """Holds one split's test data. Its segments' videos index `videos`, and their labels index `classes`."""

    def __init__(self, work: Workspace, split: Split) -> None:
        self.split, self.work = split, work
        self.videos = Dataset.load(work.dataset).subset("test")
        self._store, self._texts = FeatureStore(work.feature_index), ClassTexts.load(work.text)
        self.classes = self._texts.classes
        self.base, self.novel = self._texts.indices(split.base), self._texts.indices(split.novel)
        self._truth = true_segments(self.videos, self.classes)

    def vocabulary(self, task: Task) -> np.ndarray:
        return self.novel if task == "zs" else np.arange(len(self.classes))

    def truth(self, task: Task) -> Segments:
        return self._truth[np.isin(self._truth.label, self.vocabulary(task))]

    def tested_videos(self, task: Task) -> np.ndarray:
        """Zero shot tests the videos that hold a novel instance. Open vocabulary tests them all."""
        return np.unique(self.truth(task).video) if task == "zs" else np.arange(len(self.videos))

    def proposals(self, group: str, model: str) -> Proposals:
        return Proposals.load(self.work.proposals(group, model, self.split.name))

    def input_files(self, setup: Setup) -> list[Path]:
        """List every file that a setup's detections depend on."""
        work, model = self.work, (setup.group, setup.model, self.split.name)
        files = [work.dataset, work.feature_index, work.text, work.proposals(*model), work.projection(*model)]
        return [*files, work.probe(self.split.name)] if setup.decoding.needs_probe else files

    def evidence(
        self, videos: np.ndarray, proposals: Proposals, projection: Arrays, probe: Probe | None
    ) -> Evidence:
        """Gather what a decoder needs for some videos, which it numbers from 0."""
        proposals = proposals[np.isin(proposals.video, videos)]
        proposals = replace(proposals, video=np.searchsorted(videos, proposals.video))
        images = [self._store.image(self.videos[index]) for index in videos]
        durations = np.array([self.videos[index].duration for index in videos])
        return Evidence(proposals, images, durations, self._texts, projection, self.base, probe)

    def detect(self, setups: Iterable[Setup]) -> dict[Setup, Segments]:
        """Decode each setup. Those that differ only in decoding share one `Evidence` and its cache."""
        parts = {setup: [Segments.from_rows([])] for setup in setups}
        by_model = defaultdict(list)
        for setup in parts:
            by_model[setup.group, setup.model, setup.task].append(setup)
        for (group, model, task), similar in by_model.items():
            proposals, tested = self.proposals(group, model), self.tested_videos(task)
            projection, _ = PROJECTION.load(self.work.projection(group, model, self.split.name))
            needs_probe = any(setup.decoding.needs_probe for setup in similar)
            probe = Probe.load(self.work.probe(self.split.name)) if needs_probe else None
            for first in range(0, len(tested), _VIDEOS_AT_ONCE):
                videos = tested[first : first + _VIDEOS_AT_ONCE]
                evidence = self.evidence(videos, proposals, projection, probe)
                for setup in similar:
                    found = decode(evidence, self.vocabulary(task), setup.decoding)
                    parts[setup].append(replace(found, video=videos[found.video]))
        return {setup: Segments.join(parts[setup]) for setup in parts}


@dataclass(frozen=True)
class _SplitJob(Generic[Result]):
    function: Callable[[Evaluator], Result]
    work: Workspace
    split: Split
    ticks: int = 1

    def __call__(self, worker: Worker) -> Result:
        result = self.function(Evaluator(self.work, self.split))
        worker.tick()
        return result


def on_every_split(
    function: Callable[[Evaluator], Result], work: Workspace, workers: int | None
) -> dict[int, dict[Split, Result]]:
    """Call `function` on each split's evaluator in worker processes, and group the results by ratio."""
    splits = load_splits(work.splits)
    jobs = [_SplitJob(function, work, split) for split in splits]
    results = LocalPool(workers).run(jobs, "decoding", "split")
    by_ratio: dict[int, dict[Split, Result]] = {}
    for split, result in zip(splits, results, strict=True):
        by_ratio.setdefault(split.ratio, {})[split] = result
    return by_ratio
