"""Gathers what the scorer is fitted on: its features on held-out training videos, in each of its cases.

No test video is read. Features and trained models are kept in the user's cache, so a second run is quick.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from mgca.config.params import Params
from mgca.config.shipped import load_folder_params
from mgca.data.dataset import Dataset, Video, true_segments
from mgca.data.folder import DatasetSpec, check_dataset
from mgca.data.media import FileInfoCache
from mgca.data.splits import make_split
from mgca.data.subsets import with_drawn_test
from mgca.decoding.evidence import Evidence
from mgca.decoding.scorer import SpanScorer
from mgca.detect.api import UNTRAINED
from mgca.devices import find_devices
from mgca.features.extract import fill_features, fill_texts
from mgca.features.store import FeatureStore
from mgca.features.text import ClassTexts
from mgca.io.files import cache_folder
from mgca.model.probe import Probe
from mgca.model.proposals import Proposals
from mgca.run.job import ThisProcess
from mgca.run.reuse import Recipe, Store, build
from mgca.run.workspace import Workspace
from mgca.segments import Segments
from mgca.training.detector import DetectorTraining
from mgca.training.inference import Inference
from mgca.training.probe import ProbeFitting
from mgca.training.sizing import resolve_auto
from mgca.training.training_set import TrainingSet, make_training_set


class Bed(NamedTuple):
    family: str  # Beds of one family share their videos, so they are left out together.
    draws: int  # Each draw holds out a third of the training videos, and trains on the rest.
    weight: float
    has_names: bool = True  # If CLIP can name the classes, each draw also holds out a quarter of them.
    has_examples: bool = True
    has_videos: bool = True


BEDS = {
    "falls": Bed("falls", draws=4, weight=1),
    "joined": Bed("falls", draws=2, weight=0.7, has_examples=False),
    "golf": Bed("golf", draws=2, weight=1, has_names=False),
    "suturing": Bed("suturing", draws=1, weight=0.7, has_names=False),
    "footage": Bed("footage", draws=1, weight=0.3),
    "charades": Bed("charades", draws=1, weight=0.5, has_examples=False, has_videos=False),
}
_EXAMPLES, _MAX_LABELS, _MAX_VIDEOS = 3, 50, 200
# People also ask for actions that a video lacks. No bed shows these.
_ABSENT = ("dancing", "playing the violin", "waving", "meditating", "raising a flag", "opening a gate")
_FILES = {"path": "features", "encoder": "ViT-B-32-quickgelu/openai", "clock": "fixed", "fps": 1}


@dataclass(frozen=True)
class Table:
    """The candidates of one bed in one case. Each draw of a class has its own label."""

    bed: str
    case: str
    truth: Segments
    candidates: Segments
    features: dict[str, np.ndarray]

    @classmethod
    def join(cls, tables: Sequence["Table"]) -> "Table":
        first = tables[0]
        features = {
            name: np.concatenate([table.features[name] for table in tables]) for name in first.features
        }
        truth, candidates = (
            Segments.join([getattr(t, part) for t in tables]) for part in ("truth", "candidates")
        )
        return cls(first.bed, first.case, truth, candidates, features)


def _params(bed: str) -> Params:
    params = load_folder_params(None)
    if not BEDS[bed].has_videos:
        params.block.features.update(image="files", video="files", image_files=_FILES, video_files=_FILES)
        params.block.schedule.update(epochs=12, batch_size=16)
    return Params(params.declared)


def _tables(
    bed: str, evidence: Evidence, videos: Sequence[Video], first_label: int, *cases: str
) -> Iterator[Table]:
    """Yield a table for each video and each of these cases."""
    vocabulary = np.arange(len(evidence.texts.classes))
    truth = true_segments(videos, evidence.texts.classes)
    groups = evidence.base, np.setdiff1d(vocabulary, evidence.base)
    labels = np.concatenate([group[:: 1 + len(group) // _MAX_LABELS] for group in groups])
    for video in range(len(videos)):
        scorer = SpanScorer(evidence, video, vocabulary, UNTRAINED.model_copy(update={"decoder": "fusion"}))
        for case, chosen, features in scorer.cases(labels):
            if case in cases:
                row, column = np.indices((len(scorer.spans), chosen.sum())).reshape(2, -1)
                spans, label = scorer.spans[row], labels[chosen][column] + first_label
                candidates = Segments(
                    np.full(len(row), video), label, spans.start, spans.end, np.zeros(len(row))
                )
                shape = len(scorer.spans), chosen.sum()
                columns = {name: np.broadcast_to(values, shape).ravel() for name, values in features}
                true = truth[(truth.video == video) & np.isin(truth.label, labels[chosen])]
                yield Table(bed, case, replace(true, label=true.label + first_label), candidates, columns)


def _few_examples(training_set: TrainingSet, rng: np.random.Generator) -> TrainingSet:
    chosen = set()
    for name in training_set.classes:
        rows = [
            (video.title, one)
            for video in training_set.videos
            for one in video.instances
            if one.label == name
        ]
        chosen |= {rows[index] for index in rng.permutation(len(rows))[:_EXAMPLES]}
    videos = [
        video.model_copy(update={"instances": kept})
        for video in training_set.videos
        if (kept := tuple(one for one in video.instances if (video.title, one) in chosen))
    ]
    return replace(training_set, videos=videos, background=())


def _draw(name: str, dataset: Dataset, params: Params, work: Workspace, draw: int) -> Iterator[Table]:
    bed, pool = BEDS[name], ThisProcess(find_devices("auto")[0])
    store, texts = FeatureStore(work.feature_index), ClassTexts.load(work.text)
    dataset = with_drawn_test(dataset, 1 / 3, draw, stretches=True)
    videos = dataset.subset("test")[:_MAX_VIDEOS]
    novel = dataset.classes[draw % 4 :: 4] if bed.has_names else ()
    training_set = make_training_set(dataset, make_split(dataset, 75 if novel else 100, draw, novel), store)
    everything = make_training_set(dataset, make_split(dataset), store)
    detector, proposals, probe, few = (work.features.parent / f"{part}.safetensors" for part in "abcd")
    jobs: dict[Path, Recipe] = {
        detector: DetectorTraining(*resolve_auto(params.model_for(params.best), training_set)),
        probe: ProbeFitting(training_set),
    }
    if bed.has_examples:
        jobs[few] = ProbeFitting(_few_examples(everything, np.random.default_rng(draw)))
    build(jobs, work.store, f"{name}, draw {draw + 1}", "epoch", lambda: pool)
    build({proposals: Inference(detector, videos, store)}, work.store, "proposals", "video", lambda: pool)

    images, durations = list(map(store.image, videos)), np.array([video.duration for video in videos])
    untrained = Evidence(Proposals.none(), images, durations, texts, {}, np.arange(0))
    trained = replace(
        untrained, proposals=Proposals.load(proposals), base=texts.indices(training_set.classes)
    )
    first_label = draw * len(texts.classes)
    named = ["new name"] * bed.has_names
    yield from _tables(
        name, replace(trained, probe=Probe.load(probe)), videos, first_label, "trained", *named
    )
    yield from _tables(name, trained, videos, first_label, "trained, no probe")
    if bed.has_names:
        yield from _tables(name, untrained, videos, first_label, "name alone")
    if bed.has_examples:
        if draw % 2:  # Examples may be named by codes, which have no kinds.
            untrained = replace(untrained, texts=replace(texts, kinds=0 * texts.kinds))
        shown = replace(untrained, base=texts.indices(everything.classes), probe=Probe.load(few))
        yield from _tables(name, shown, videos, first_label, "examples")


def gather(root: Path) -> Iterator[Table]:
    """Yield a table for each case of each bed. `root` has a dataset's folder for each key of BEDS."""
    for name, bed in BEDS.items():
        params = _params(name)
        dataset, findings = check_dataset(root / name, DatasetSpec.from_params(params), FileInfoCache())
        findings.stop_on_errors()
        assert dataset is not None
        dataset = dataset.model_copy(update={"videos": tuple(dataset.subset("train"))})
        with TemporaryDirectory() as scratch:
            work = Workspace("folder", Path(scratch), Store(cache_folder(), f"scorer-{name}"))
            asked = dataset.model_copy(update={"classes": (*dataset.classes, *_ABSENT)})
            fill_texts(asked, root / name, params, work, lambda: ThisProcess(find_devices("auto")[0]))
            fill_features(dataset, params, work, lambda: ThisProcess(find_devices("auto")[0]))
            tables = [
                table for draw in range(bed.draws) for table in _draw(name, dataset, params, work, draw)
            ]
        for case in dict.fromkeys(table.case for table in tables):
            yield Table.join([table for table in tables if table.case == case])
