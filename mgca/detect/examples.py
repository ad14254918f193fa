"""`--examples`: a dataset's folder, or subfolders of clips that are named for their class."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from mgca.config.settings import Decoding
from mgca.config.sources import Layout, TextEncoder
from mgca.data.class_list import lists_in
from mgca.data.file_index import Item
from mgca.data.findings import Findings
from mgca.data.folder import annotation_file, read_annotations, read_descriptions
from mgca.data.formats.recognition import convertible_in
from mgca.data.instances import fault_of
from mgca.data.links import walk_files
from mgca.data.names import in_any_case, is_code, name_key, spellings
from mgca.data.probes import Facts, Probes
from mgca.data.subsets import stated_subsets
from mgca.data.video_index import VideoIndex
from mgca.decoding.likeness import Likeness, Shown
from mgca.detect.cache import FeatureCache
from mgca.detect.shortlist import CUT, at_cut
from mgca.errors import InputError
from mgca.features.streams import Stream
from mgca.features.text import unit
from mgca.features.vocabulary import PLAIN_TEMPLATES, Wording
from mgca.limits import require_few_classes
from mgca.segments import Segments

_LAYOUTS = "Give a folder with annotations.csv and videos/, or with a subfolder of clips for each class."


class Example(NamedTuple):
    video: Path
    label: str
    start: float
    end: float


@dataclass(frozen=True)
class Examples:
    described: dict[str, str]  # each class, with the description that takes its name's place, or ""
    instances: list[Example]
    facts: dict[Path, Facts]  # of their videos
    files: list[Path]  # all that was read
    warnings: list[str]


def _labelled(
    path: Path, described: Collection[str], fps: float | None, facts: dict[Path, Facts], findings: Findings
) -> list[Example]:
    """The training rows. The other subsets' videos need not be there."""
    truth = read_annotations(path.parent, Layout(), described, findings)
    used = set(truth.videos)
    if any(video.subset for video in truth.videos.values()):
        used = {name for name, subset in stated_subsets(truth, findings).items() if subset == "train"}
    findings.stop_on_errors()
    index = VideoIndex(path.parent / Layout().videos)
    held_out = {found[0] for name in truth.videos.keys() - used if len(found := index.matches(name)) == 1}
    examples = []
    for entry in (one for one in truth.entries if one.video in used):
        try:
            if (item := index.find(entry.video)) in held_out:
                raise InputError(f"{item} is also listed outside the training subset. Give it one subset.")
            if item.path not in facts:
                facts[item.path] = Probes().video(item, truth.videos[entry.video].fps or fps)
            if fault := fault_of(entry, facts[item.path]["duration"]):
                raise InputError(f"{fault}.")
            examples.append(Example(item.path, entry.label, entry.start, entry.end))
        except InputError as error:
            findings.errors.append(f"{entry.place}: {error}")
    if not examples and not findings.errors:
        raise InputError(f"{path} holds no example, as test rows are none. Label a training video.")
    return examples


def _clips(folder: Path, fps: float | None, facts: dict[Path, Facts], findings: Findings) -> list[Example]:
    if in_any_case(folder, Layout().videos).is_dir():
        raise InputError(f"{folder} has videos/ but no annotations.csv. {convertible_in(folder) or _LAYOUTS}")
    (videos, remarks), examples = VideoIndex(folder).unasked(fps), []
    findings.warnings += remarks
    for path in videos:
        with findings.collecting():
            if path.parent == folder:
                findings.warnings.append(f"{path} is in no class's subfolder, so it is no example.")
                continue
            if path.parent.parent != folder:
                raise InputError(f"{path} lies too deep. Give the folder whose subfolders are the classes.")
            label = " ".join(unquote(path.parent.name).split())
            if not name_key(label) or not label.isprintable():
                raise InputError(f"{str(path.parent)!r} does not name a class. Rename it.")
            facts[path] = Probes().video(Item(path), fps)
            examples.append(Example(path, label, 0, facts[path]["duration"]))
    if not examples and not findings.errors:
        raise InputError(f"{folder} holds no example. {_LAYOUTS}" + "".join(f"\n{one}" for one in remarks))
    return examples


def read_examples(folder: Path, fps: float | None = None) -> Examples:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. {_LAYOUTS}")
    facts, findings = dict[Path, Facts](), Findings()
    annotations, sheet = annotation_file(folder, Layout()), in_any_case(folder, "classes.csv")
    listed = read_descriptions(sheet, findings)
    if annotations.is_file() or (annotations.exists() and in_any_case(folder, Layout().videos).is_dir()):
        found = _labelled(annotations, listed, fps, facts, findings)
    else:
        found = _clips(folder, fps, facts, findings)
    findings.stop_on_errors()
    labels = {key: listed.get(key, (name, "")) for key, name in spellings(one.label for one in found).items()}
    require_few_classes(len(labels), folder)
    instances = sorted({one._replace(label=labels[name_key(one.label)][0]) for one in found})
    described = dict(labels[key] for key in sorted(labels))
    files = [annotations, *walk_files(annotations), sheet, *lists_in(folder), *facts]
    return Examples(described, instances, facts, files, findings.warnings)


@dataclass(frozen=True)
class ExampleFinder:
    """The examples are encoded when they are first needed."""

    examples: Examples
    cache: FeatureCache
    clip: TextEncoder
    settings: Decoding
    trained: Collection[str]  # the keys of the classes that a model answers for

    @cached_property
    def _labels(self) -> dict[str, int]:
        return {name_key(name): label for label, name in enumerate(self.examples.described)}

    def answers(self, name: str) -> bool:
        return name_key(name) in self._labels and name_key(name) not in self.trained

    def remarks(self, names: Sequence[str]) -> list[str]:
        remarks, shown = list(self.examples.warnings), [one for one in names if name_key(one) in self._labels]
        if not shown:
            remarks.append(
                f"no name asked for has examples. These have: {'; '.join(self.examples.described)}"
            )
        if trained := [name for name in shown if not self.answers(name)]:
            remarks.append(
                f"the model was trained on these, and answers for them: {'; '.join(trained)}. "
                "To go by their examples, leave out --model."
            )
        return remarks

    def _shown(self) -> Iterator[Shown]:
        by_video = defaultdict(list)
        for one in self.examples.instances:
            by_video[one.video].append(one)
        for video, own in by_video.items():
            [image] = self.cache.of_video(video, self.examples.facts[video], [self.clip])
            yield from (Shown(image, one.start, one.end, self._labels[name_key(one.label)]) for one in own)

    @cached_property
    def _likeness(self) -> Likeness:
        described, encode = self.examples.described, partial(self.cache.of_sentences, self.clip)
        wording = Wording.of(described, PLAIN_TEMPLATES, {})
        texts = wording.encoded(self.clip.signature.encoder, encode)
        phrases = unit(encode([text for own in wording.sentences["examples"] for text in own]))
        is_worded = np.array([bool(text) or not is_code(name) for name, text in described.items()])
        return Likeness(self._shown(), texts, is_worded, phrases, self.settings)

    def prepare(self, names: Sequence[str]) -> None:
        """Encode now, if any of `names` will need it."""
        if any(map(self.answers, names)):
            _ = self._likeness

    def find(self, image: Stream, duration: float, names: Sequence[str], cut: float) -> Segments:
        """Of the `names` that it answers, labelled by their places. Even odds score `cut`."""
        places = {self._labels[name_key(name)]: at for at, name in enumerate(names) if self.answers(name)}
        if not places:
            return Segments.from_rows([])
        found = self._likeness.find(image, duration, np.array(list(places)))
        label = np.array([places[one] for one in found.label.tolist()], dtype=np.int64)
        return replace(found, label=label, score=at_cut(found.score, CUT, cut))
