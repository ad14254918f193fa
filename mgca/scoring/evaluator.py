"""One split's test: which videos and classes each task has, and what a setup detects in them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from mgca.config.settings import Task
from mgca.config.tables import Setup
from mgca.data.dataset import Dataset, Video
from mgca.data.splits import Split, load_splits
from mgca.decoding.decode import as_read, decode
from mgca.decoding.evidence import Evidence
from mgca.features.store import FeatureStore
from mgca.features.text import ClassTexts
from mgca.io.storage import PROJECTION, file_digest
from mgca.model.probe import Probe
from mgca.model.proposals import Proposals
from mgca.run.job import Worker
from mgca.run.local import LocalPool
from mgca.run.reuse import key_of
from mgca.run.workspace import Workspace
from mgca.segments import Segments

Result = TypeVar("Result")
_VIDEOS_AT_ONCE = 64


def truth_of(videos: Sequence[Video], classes: Sequence[str]) -> Segments:
    label = {name: index for index, name in enumerate(classes)}
    return Segments.from_rows(
        [
            (index, label[one.label], one.start, one.end, 1.0)
            for index, video in enumerate(videos)
            for one in video.instances
        ]
    )


class Evaluator:
    """In what it returns, videos are indices into `videos`, and labels into `classes`."""

    def __init__(self, work: Workspace, split: Split) -> None:
        self.split, self._work, self._probe = split, work, work.probe(split.name)
        self.videos = Dataset.load(work.dataset).subset("test")
        self._store, self._texts = FeatureStore(work.feature_index), ClassTexts.load(work.text)
        self.classes = self._texts.classes
        self.base, self.novel = self._texts.indices(split.base), self._texts.indices(split.novel)
        self._truth = truth_of(self.videos, self.classes)

    def vocabulary(self, task: Task) -> np.ndarray:
        return self.novel if task == "zs" else np.arange(len(self.classes))

    def truth(self, task: Task) -> Segments:
        return self._truth[np.isin(self._truth.label, self.vocabulary(task))]

    def tested_videos(self, task: Task) -> np.ndarray:
        """Zero shot tests the videos that hold a novel instance. Open vocabulary tests them all."""
        return np.unique(self.truth(task).video) if task == "zs" else np.arange(len(self.videos))

    def proposals(self, group: str, model: str) -> Proposals:
        return Proposals.load(self._work.proposals(group, model, self.split.name))

    def _evidence(
        self, group: str, model: str, task: Task, probe: Probe | None
    ) -> Iterator[tuple[np.ndarray, Evidence]]:
        proposals, tested = self.proposals(group, model), self.tested_videos(task)
        projection, _ = PROJECTION.load(self._work.projection(group, model, self.split.name))
        for first in range(0, len(tested), _VIDEOS_AT_ONCE):
            some = tested[first : first + _VIDEOS_AT_ONCE]
            theirs = proposals[np.isin(proposals.video, some)]
            theirs = replace(theirs, video=np.searchsorted(some, theirs.video))
            images = [self._store.image(self.videos[index]) for index in some]
            durations = np.array([self.videos[index].duration for index in some])
            yield some, Evidence(theirs, images, durations, self._texts, projection, self.base, probe)

    def detect(self, setups: Iterable[Setup]) -> dict[Setup, Segments]:
        """Setups that differ only in decoding share the pooling and the projection."""
        alike: dict[tuple[str, str, Task], dict[Setup, list[Segments]]] = defaultdict(dict)
        for setup in setups:
            alike[setup.group, setup.model, setup.task][setup] = [Segments.from_rows([])]
        for key, found in alike.items():
            probe = Probe.load(self._probe) if any(setup.decoding.needs_probe for setup in found) else None
            for videos, evidence in self._evidence(*key, probe):
                for setup, parts in found.items():
                    part = decode(evidence, self.vocabulary(setup.task), setup.decoding)
                    parts.append(replace(part, video=videos[part.video]))
        return {setup: Segments.join(parts) for found in alike.values() for setup, parts in found.items()}

    def stored(
        self, setups: Iterable[Setup], what: object, suffix: str = ".safetensors"
    ) -> dict[Setup, Path]:
        """Where the store keeps `what` is made of each setup's detections, so that a row is decoded once."""
        work, digest_of = self._work, cache(file_digest)
        common = key_of(
            Evaluator, *map(digest_of, (work.dataset, work.feature_index, work.text)), self.split, what
        )
        files = {}
        for setup in setups:
            trained = [
                path(setup.group, setup.model, self.split.name) for path in (work.proposals, work.projection)
            ]
            trained += [self._probe] if setup.decoding.needs_probe else []
            inputs = common, *map(digest_of, trained), setup.task, as_read(setup.decoding)
            files[setup] = work.store.file(*inputs, suffix=suffix)
        return files


@dataclass(frozen=True)
class _SplitJob(Generic[Result]):
    question: Callable[[Evaluator], Result]
    work: Workspace
    split: Split
    ticks: int = 1

    def __call__(self, worker: Worker) -> Result:
        answer = self.question(Evaluator(self.work, self.split))
        worker.tick()
        return answer


def on_every_split(
    question: Callable[[Evaluator], Result], work: Workspace, workers: int | None
) -> dict[int, dict[Split, Result]]:
    """`question(evaluator)` for each split, by ratio. It runs in other processes, so it must pickle."""
    splits = load_splits(work.splits)
    answers = LocalPool(workers, fork=True).run(
        [_SplitJob(question, work, split) for split in splits], "decoding", "split"
    )
    by_ratio: dict[int, dict[Split, Result]] = {}
    for split, answer in zip(splits, answers, strict=True):
        by_ratio.setdefault(split.ratio, {})[split] = answer
    return by_ratio
