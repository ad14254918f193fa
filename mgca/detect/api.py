"""What `mgca.load` returns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mgca.config.parts import Part, parts_in
from mgca.config.settings import NO_LIMIT, Decoding
from mgca.config.sources import ClipEncoder, FeatureFiles, Source
from mgca.data.links import state_of
from mgca.data.names import name_key
from mgca.decoding.decode import decode
from mgca.decoding.evidence import Evidence
from mgca.detect.cache import FeatureCache, given_features, limit_threads
from mgca.detect.examples import ExampleFinder, read_examples
from mgca.detect.model_file import ModelFile
from mgca.detect.question import Classes, distinct_names
from mgca.detect.shortlist import CUT, at_cut, default_cut, without_repeats
from mgca.errors import InputError
from mgca.features.streams import Stream
from mgca.features.text import ClassTexts
from mgca.features.vocabulary import PLAIN_CLIP, PLAIN_TEMPLATES, Wording
from mgca.model.proposals import Proposals
from mgca.segments import Segments

if TYPE_CHECKING:
    import pandas as pd

Place = str | PathLike[str]
UNTRAINED = Decoding(
    decoder="clip",
    nms_sigma=0.5,
    voting_tiou=0.9,
    min_score=0.001,
    max_detections=NO_LIMIT,
    lambda_base=0,
    lambda_retain=0,
    n_coarse=1,
    text="fused",
    fine=True,
)


@dataclass(frozen=True)
class Detection:
    start: float
    end: float
    label: str
    score: float


@dataclass(frozen=True)
class Answer:
    video: Path
    duration: float
    detections: list[Detection]  # best first, before any cut

    def best(self, min_score: float, top: int) -> "Answer":
        """In order of time. A `top` of 0 is no limit."""
        kept = [one for one in self.detections if one.score >= min_score][: top or None]
        return Answer(self.video, self.duration, sorted(kept, key=lambda one: (one.start, one.end)))


def _is_published(encoder: Source) -> bool:
    """Whether its weights are from open_clip's own list or from X-CLIP's makers."""
    if isinstance(encoder, ClipEncoder | Part):
        return bool(re.fullmatch(r"[\w-]+(/\d+)?/\w+", encoder.signature.encoder))
    return isinstance(encoder, FeatureFiles) or bool(re.fullmatch(r"microsoft/xclip-[\w-]+", encoder.model))


class ActionFinder:
    """`card` describes the model, and is None for CLIP alone."""

    def __init__(self, path: Place | ModelFile | None, device: str = "auto", trust: bool = False) -> None:
        if device not in ("auto", "cpu", "cuda"):
            raise InputError(f"device must be auto, cpu or cuda, not {device!r}.")
        self._cache = FeatureCache(device)
        self._file = ModelFile.load(Path(path)) if isinstance(path, str | PathLike) else path
        self.card = card = self._file.card if self._file else None
        self.vocabulary = lru_cache(maxsize=4)(self._vocabulary)
        self._examples = lru_cache(maxsize=4)(self._read_examples)
        self.min_score = card.cut if card else CUT
        if self._file and card:
            foreign = [part.use for part in parts_in(card)]
            foreign += [one.signature.encoder for one in (card.clip, card.video) if not _is_published(one)]
            if foreign and not trust:
                raise InputError(
                    f"{path} would load {', '.join(dict.fromkeys(foreign))}. If you trust that, pass --trust."
                )
            # Imported here because torch takes seconds to load, and CLIP alone needs none.
            from mgca.model.files import rebuild_detector

            limit_threads()
            weights, place = self._file.detector, self._cache.device
            self._detector = rebuild_detector(card.network, card.inputs, card.classes, weights, place)

    def save(self, path: Place) -> None:
        """Write the model as one file that needs no project."""
        if self._file is None:
            raise InputError("CLIP alone has nothing to save. Load a model first.")
        self._file.save(Path(path))

    def check(self, features: Place | None, closed_set: bool, examples: Place | None = None) -> None:
        """Refuse options that do not go with this model, before any video is read."""
        source = self.card.video if self.card else None
        if isinstance(source, FeatureFiles) and features is None:
            raise InputError(
                f"This model reads {source.signature} features, which mgca cannot compute. Extract them "
                "from each video, and give their file or folder with --features."
            )
        if features is not None and not isinstance(source, FeatureFiles):
            raise InputError("This model computes its own features. Leave out --features.")
        if features is not None and not Path(features).exists():
            raise InputError(f"{features} does not exist. Correct --features.")
        if closed_set and examples is not None:
            raise InputError("--closed-set is a trained model's decoding, and reads no examples. Drop one.")
        if closed_set and not self.card:
            raise InputError("--closed-set is a trained model's decoding. Give --model, or leave it out.")

    def _read_examples(self, folder: Path, fps: float | None, state: str) -> ExampleFinder:
        card = self.card
        trained = set(map(name_key, card.classes)) if card and card.network.classifier else set()
        clip = card.clip if card else PLAIN_CLIP
        return ExampleFinder(read_examples(folder, fps), self._cache, clip, UNTRAINED, trained)

    def examples(self, folder: Place | None, fps: float | None = None) -> ExampleFinder | None:
        """A folder is read again once a file in it changes."""
        return None if folder is None else self._examples(Path(folder), fps, state_of([Path(folder)]))

    def names(self, classes: Classes | None, shown: ExampleFinder | None = None) -> list[str]:
        """Without any, the model's own and the examples'."""
        known = [*(self.card.all_classes if self.card else ()), *(shown.examples.described if shown else ())]
        if classes is None:
            if not known:
                raise InputError("Say what to look for with --classes, --examples or a --model of its own.")
            first: dict[str, str] = {}
            for name in known:
                first.setdefault(name_key(name), name)
            return list(first.values())
        return distinct_names(classes, known)

    def _vocabulary(self, *names: str) -> tuple[ClassTexts, np.ndarray]:
        """The texts of `names`, followed by the model's other classes; and where each of its classes is."""
        card = self.card
        clip, templates = (card.clip, card.templates) if card else (PLAIN_CLIP, PLAIN_TEMPLATES)
        trained = {name_key(name): name for name in card.classes} if card else {}
        keys = list(dict.fromkeys([*map(name_key, names), *trained]))
        spelled = {name_key(name): name for name in names} | trained
        descriptions = {name_key(name): text for name, text in card.descriptions.items()} if card else {}
        described = {spelled[key]: descriptions.get(key, "") for key in keys}
        glossed = {name_key(name): text for name, text in card.glosses.items()} if card else {}
        glosses = {spelled[key]: glossed[key] for key in keys if key in glossed}
        encoded = Wording.of(described, templates, glosses).encoded(
            clip.signature.encoder, partial(self._cache.of_sentences, clip)
        )
        return encoded, np.array([keys.index(key) for key in trained], dtype=np.int64)

    def _features(
        self, video: Path, features: Place | None, fps: float | None
    ) -> tuple[Stream, Stream, float]:
        """The video's image features, its video features, and its duration."""
        facts, card = self._cache.facts(video, fps), self.card
        clip, source = (card.clip, card.video) if card else (PLAIN_CLIP, PLAIN_CLIP)
        if isinstance(source, FeatureFiles):
            stream = given_features(Path(features or ""), video, facts, source)
            [image] = self._cache.of_video(video, facts, [clip])
        else:
            image, stream = self._cache.of_video(video, facts, [clip, source])
        return image, stream, facts["duration"]

    def _propose(self, stream: Stream, duration: float, video: object) -> Proposals:
        if not (card := self.card):
            return Proposals.none()
        if (width := stream.values.shape[1]) * (2 if card.network.change_gain else 1) != card.inputs:
            raise InputError(
                f"The features of {video} have width {width}, but the model was trained on another. "
                f"Give {card.video.signature} features."
            )
        from mgca.training.inference import propose

        return propose(self._detector, stream, duration, 0, str(video))

    def find(
        self,
        video: object,
        image: Stream,
        stream: Stream,
        duration: float,
        names: Sequence[str],
        closed_set: bool = False,
        shown: ExampleFinder | None = None,
    ) -> Segments:
        """All detections in one video's features, best first, labelled by their places in `names`."""
        texts, base = self.vocabulary(*names)
        settings = self.card.decoding if self.card else UNTRAINED
        if self.card and not closed_set:
            settings = self.card.open_decoding.for_any_question()
        projection, probe = (self._file.projection, self._file.probe) if self._file else ({}, None)
        found = Segments.from_rows([])
        if len(named := np.flatnonzero([not (shown and shown.answers(name)) for name in names])):
            proposals = self._propose(stream, duration, video)
            evidence = Evidence(proposals, [image], np.array([duration]), texts, projection, base, probe)
            found = decode(evidence, named, settings)
        if self.card and not closed_set:  # a cut that was chosen for the trained classes must suit new names
            moved = at_cut(found.score, default_cut(settings), self.min_score)
            found = replace(found, score=np.where(np.isin(found.label, base), found.score, moved))
        if shown:
            found = Segments.join([found, shown.find(image, duration, names, self.min_score)])
        return found[np.argsort(-found.score, kind="stable")]

    def ask(
        self,
        video: Place,
        classes: Classes | None = None,
        closed_set: bool = False,
        features: Place | None = None,
        repeats: bool = False,
        examples: Place | None = None,
        fps: float | None = None,
    ) -> Answer:
        """With `repeats`, it keeps the second guesses that overlap a better detection, as scoring wants."""
        self.check(features, closed_set, examples)
        if fps is not None and not 0 < fps < np.inf:
            raise InputError(f"fps is {fps}. Give frames a second, such as 25 or 30000 / 1001.")
        names = self.names(classes, shown := self.examples(examples, fps))
        self.vocabulary(*names)  # A fault in a name is found before the video is encoded.
        image, stream, duration = self._features(Path(video), features, fps)
        found = self.find(video, image, stream, duration, names, closed_set, shown)
        del image, stream  # Hours of features would stay in memory beside the rows.
        _, *columns = (
            column.tolist()
            for column in (found if closed_set or repeats else without_repeats(found)).columns()
        )
        rows = [
            Detection(start, end, names[label], score)
            for label, start, end, score in zip(*columns, strict=True)
        ]
        return Answer(Path(video), duration, rows)

    def detect(
        self,
        video: Place,
        classes: Classes | None = None,
        min_score: float | None = None,
        top: int = 0,
        closed_set: bool = False,
        features: Place | None = None,
        examples: Place | None = None,
        fps: float | None = None,
    ) -> "pd.DataFrame":
        """When each class happens: `start` and `end` in seconds, `label` and `score`, in order of time.

        The options are those of `mgca detect`.
        """
        import pandas as pd

        if top < 0 or not 0 <= (min_score or 0) <= 1:
            raise InputError("top must be 0 or more, and min_score between 0 and 1.")
        answer = self.ask(video, classes, closed_set, features, min_score == 0, examples, fps)
        rows = answer.best(self.min_score if min_score is None else min_score, top).detections
        types = {"start": float, "end": float, "label": str, "score": float}
        return pd.DataFrame(map(vars, rows), columns=list(types)).astype(types)
