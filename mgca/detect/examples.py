"""Reads the folder of `--examples`, and finds its classes in new videos.

The folder is either a dataset, or has a subfolder of clips for each class.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from mgca.config.settings import Decoding
from mgca.config.sources import FlowEncoder, Layout, TextEncoder
from mgca.data.annotations import annotation_file, read_annotations, read_descriptions
from mgca.data.class_names import find_class_lists, name_key, spellings
from mgca.data.dataset import Instance
from mgca.data.findings import Findings
from mgca.data.formats.recognition import conversion_advice
from mgca.data.ground_truth import segment_error
from mgca.data.media import FileInfo, FileInfoCache
from mgca.data.step_rate import step_rate
from mgca.data.subsets import stated_subsets
from mgca.data.video_files import MediaFile, VideoIndex
from mgca.decoding.decode import decode
from mgca.decoding.evidence import Evidence
from mgca.detect.answers import shift_to_threshold
from mgca.detect.cache import FeatureCache
from mgca.errors import InputError
from mgca.features.prompts import DEFAULT_TEMPLATES, Prompts
from mgca.features.streams import Stream
from mgca.features.text import ClassTexts
from mgca.io.files import find_ignoring_case, walk_files
from mgca.limits import require_few_classes
from mgca.model.probe import Probe
from mgca.model.proposals import Proposals
from mgca.segments import Segments
from mgca.training.probe import LabelledVideo, fit_probe_to_examples

_LAYOUT_HINT = "Give a folder with annotations.csv and videos/, or with a subfolder of clips for each class."


class Example(NamedTuple):
    video: Path
    label: str
    start: float
    end: float


@dataclass(frozen=True)
class Examples:
    described: dict[str, str]  # each class's description, or "" if it has none
    instances: list[Example]
    facts: dict[Path, FileInfo]  # the duration, rate and hash of each video
    files: list[Path]  # every file that was read
    warnings: list[str]


def _read_dataset(
    path: Path, classes: Collection[str], fps: float | None, facts: dict[Path, FileInfo], findings: Findings
) -> list[Example]:
    """Read the training rows of an annotation file. The videos of other subsets may be absent."""
    truth = read_annotations(path.parent, Layout(), classes, findings)
    training = set(truth.videos)
    if any(video.subset for video in truth.videos.values()):
        training = {name for name, subset in stated_subsets(truth, findings).items() if subset == "train"}
    findings.stop_on_errors()
    index = VideoIndex(path.parent / Layout().videos)
    matches = map(index.matches, truth.videos.keys() - training)
    held_out = {items[0] for items in matches if len(items) == 1}
    examples = []
    for entry in truth.entries:
        if entry.video not in training:
            continue
        try:
            item = index.find(entry.video)
            if item in held_out:
                raise InputError(f"{item} is also listed outside the training subset. Give it one subset.")
            if item.path not in facts:
                facts[item.path] = FileInfoCache().video(item, truth.videos[entry.video].fps or fps)
            if fault := segment_error(entry, facts[item.path]["duration"]):
                raise InputError(f"{fault}.")
            examples.append(Example(item.path, entry.label, entry.start, entry.end))
        except InputError as error:
            findings.errors.append(f"{entry.place}: {error}")
    if not examples and not findings.errors:
        raise InputError(f"{path} holds no example, since only training rows count. Label a training video.")
    return examples


def _read_clips(
    folder: Path, fps: float | None, facts: dict[Path, FileInfo], findings: Findings
) -> list[Example]:
    """Take each clip, whole, as an example of the class that its subfolder is named after."""
    if find_ignoring_case(folder, Layout().videos).is_dir():
        raise InputError(
            f"{folder} has videos/ but no annotations.csv. {conversion_advice(folder) or _LAYOUT_HINT}"
        )
    videos, warnings = VideoIndex(folder).all_videos(fps)
    findings.warnings += warnings
    examples = []
    for path in videos:
        with findings.collecting():
            if path.parent == folder:
                findings.warnings.append(f"{path} is in no class's subfolder, so it is not used.")
                continue
            if path.parent.parent != folder:
                raise InputError(f"{path} lies too deep. Give the folder whose subfolders are the classes.")
            label = " ".join(unquote(path.parent.name).split())
            if not name_key(label) or not label.isprintable():
                raise InputError(f"{str(path.parent)!r} does not name a class. Rename it.")
            facts[path] = FileInfoCache().video(MediaFile(path), fps)
            examples.append(Example(path, label, 0, facts[path]["duration"]))
    if not examples and not findings.errors:
        raise InputError("\n".join([f"{folder} holds no example. {_LAYOUT_HINT}", *warnings]))
    return examples


def read_examples(folder: Path, fps: float | None = None) -> Examples:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. {_LAYOUT_HINT}")
    facts, findings = dict[Path, FileInfo](), Findings()
    annotations, class_file = annotation_file(folder, Layout()), find_ignoring_case(folder, "classes.csv")
    listed = read_descriptions(class_file, findings)
    if annotations.is_file() or (
        annotations.exists() and find_ignoring_case(folder, Layout().videos).is_dir()
    ):
        examples = _read_dataset(annotations, listed, fps, facts, findings)
    else:
        examples = _read_clips(folder, fps, facts, findings)
    findings.stop_on_errors()

    # Where classes.csv lists a class, it gives the spelling and the description.
    names = spellings(example.label for example in examples)
    require_few_classes(len(names), folder)
    classes = {key: listed.get(key, (names[key], "")) for key in sorted(names)}
    instances = {example._replace(label=classes[name_key(example.label)][0]) for example in examples}
    files = [annotations, *walk_files(annotations), class_file, *find_class_lists(folder), *facts]
    return Examples(dict(classes.values()), sorted(instances), facts, files, findings.warnings)


class ExampleFinder:
    """Finds classes by their examples, which are encoded when they are first needed.

    `trained` holds the name keys of the classes that are left to a trained model.
    """

    def __init__(
        self,
        examples: Examples,
        cache: FeatureCache,
        clip: TextEncoder,
        motion: FlowEncoder | None,
        settings: Decoding,
        trained: Collection[str],
    ) -> None:
        self.examples, self.classes = examples, list(examples.described)
        self._cache, self._clip, self._motion, self._trained = cache, clip, motion, trained
        self._settings = settings.model_copy(update={"decoder": "fusion"})
        self._labels = {name_key(name): label for label, name in enumerate(self.classes)}

    def handles(self, name: str) -> bool:
        return name_key(name) in self._labels and name_key(name) not in self._trained

    def warnings(self, names: Sequence[str]) -> list[str]:
        warnings = list(self.examples.warnings)
        with_examples = [name for name in names if name_key(name) in self._labels]
        if not with_examples:
            warnings.append(f"none of the names has examples. These classes do: {'; '.join(self.classes)}")
        if trained := [name for name in with_examples if not self.handles(name)]:
            warnings.append(
                f"the model knows these classes, so their examples are ignored: {'; '.join(trained)}. "
                "To use the examples, leave out --model."
            )
        return warnings

    def _labelled_videos(self) -> Iterator[LabelledVideo]:
        by_video = defaultdict(list)
        for video, label, start, end in self.examples.instances:
            by_video[video].append((0, self._labels[name_key(label)], start, end, 1.0))
        for video, rows in by_video.items():
            facts = self.examples.facts[video]
            [image] = self._cache.of_video(video, facts, [self._clip], self._motion)
            yield LabelledVideo(image, facts["duration"], Segments.from_rows(rows))

    @cached_property
    def _texts_and_probe(self) -> tuple[ClassTexts, Probe]:
        texts = self._cache.of_prompts(self._clip, Prompts.of(self.examples.described, DEFAULT_TEMPLATES, {}))
        instances = [
            Instance(label=one.label, start=one.start, end=one.end) for one in self.examples.instances
        ]
        rate = step_rate(instances, self._motion.fps if self._motion else None)
        return texts, fit_probe_to_examples(self._labelled_videos, len(self.classes), rate)

    def prepare(self, names: Sequence[str]) -> None:
        """Encode the examples now, if any of `names` will need them."""
        if any(map(self.handles, names)):
            _ = self._texts_and_probe

    def find(self, image: Stream, duration: float, names: Sequence[str], threshold: float) -> Segments:
        """Detect the `names` that this handles. Labels index `names`, and even odds score `threshold`."""
        indices = {
            self._labels[name_key(name)]: index for index, name in enumerate(names) if self.handles(name)
        }
        if not indices:
            return Segments.from_rows([])
        (texts, probe), every_label = self._texts_and_probe, np.arange(len(self.classes))
        evidence = Evidence(Proposals.none(), [image], np.array([duration]), texts, {}, every_label, probe)
        found = decode(evidence, np.array(list(indices)), self._settings)
        labels = np.array([indices[label] for label in found.label.tolist()], dtype=np.int64)
        return replace(found, label=labels, score=shift_to_threshold(found.score, threshold))
