"""`ActionFinder`, which `mgca.load` returns. It takes a video and class names through to detections."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mgca.config.parts import Part, find_parts
from mgca.config.settings import NO_LIMIT, OPEN_MIN_SCORE, Decoding
from mgca.config.sources import DEFAULT_MOTION, ClipEncoder, FeatureFiles, Source, XClipEncoder
from mgca.data.class_names import name_key
from mgca.decoding.decode import decode
from mgca.decoding.evidence import Evidence
from mgca.detect.answers import DEFAULT_THRESHOLD, Answer, Detection, shift_to_threshold, suppress_overlaps
from mgca.detect.cache import FeatureCache, read_given_features
from mgca.detect.examples import ExampleFinder, read_examples
from mgca.detect.model_file import Card, ModelFile
from mgca.detect.question import Classes, distinct_names
from mgca.errors import InputError
from mgca.features.prompts import DEFAULT_TEMPLATES, Prompts
from mgca.features.streams import Stream
from mgca.features.text import ClassTexts
from mgca.features.vocabulary import named_encoder
from mgca.io.files import folders_state
from mgca.model.proposals import Proposals
from mgca.resources import limit_torch_threads
from mgca.segments import Segments

if TYPE_CHECKING:
    import pandas as pd

StrPath = str | PathLike[str]
UNTRAINED = Decoding(  # how CLIP alone decodes
    decoder="clip",
    nms_sigma=0.5,
    voting_tiou=0.9,
    min_score=OPEN_MIN_SCORE,
    max_detections=NO_LIMIT,
    lambda_base=0,
    lambda_retain=0,
    n_coarse=1,
    text="fused",
    fine=True,
)


def _is_published(encoder: Source) -> bool:
    """Tell whether the encoder's weights are on open_clip's own list, or are Microsoft's X-CLIP."""
    if isinstance(encoder, ClipEncoder | Part):
        return bool(re.fullmatch(r"[\w-]+(/\d+)?/\w+", encoder.signature.encoder))
    return not isinstance(encoder, XClipEncoder) or bool(
        re.fullmatch(r"microsoft/xclip-[\w-]+", encoder.model)
    )


def _require_no_custom_code(card: Card, path: object) -> None:
    """Refuse a model that names any code, or an encoder from an unknown source."""
    untrusted = [part.use for part in find_parts(card)]
    untrusted += [source.signature.encoder for source in (card.clip, card.video) if not _is_published(source)]
    if untrusted:
        names = ", ".join(dict.fromkeys(untrusted))
        raise InputError(f"{path} would load {names}. If you trust that, pass --trust.")


class ActionFinder:
    """Finds actions in videos. `card` describes the model, and is None for CLIP alone."""

    def __init__(
        self,
        path: StrPath | ModelFile | None,
        device: str = "auto",
        trust: bool = False,
        encoder: str | None = None,
    ) -> None:
        if device not in ("auto", "cpu", "cuda"):
            raise InputError(f"device must be auto, cpu or cuda, not {device!r}.")
        self._cache = FeatureCache(device)
        self._file = ModelFile.load(Path(path)) if isinstance(path, str | PathLike) else path
        self.card = card = self._file.card if self._file else None
        self.min_score = card.threshold if card else DEFAULT_THRESHOLD
        # These are the name keys of the classes that the model's classifier knows.
        self.trained = set(map(name_key, card.classes)) if card and card.network.classifier else set()
        if card and encoder:
            raise InputError("A model keeps the encoder that it was trained with. Leave out --encoder.")
        self._clip = card.clip if card else named_encoder(encoder or "clip")
        self._video_source = card.video if card else self._clip
        self._motion = card.motion if card else DEFAULT_MOTION
        self.vocabulary = lru_cache(maxsize=4)(self._vocabulary)
        self._cached_examples = lru_cache(maxsize=4)(self._read_examples)
        if self._file and card:
            if not trust:
                _require_no_custom_code(card, path)
            # Torch takes seconds to import, and CLIP alone does not need it.
            from mgca.model.files import rebuild_detector

            limit_torch_threads()
            weights, device = self._file.detector, self._cache.device
            self._detector = rebuild_detector(card.network, card.inputs, card.classes, weights, device)

    def save(self, path: StrPath) -> None:
        """Write the model as one file that needs no project."""
        if self._file is None:
            raise InputError("CLIP alone has nothing to save. Load a model first.")
        self._file.save(Path(path))

    def check(self, features: StrPath | None, closed_set: bool, examples: StrPath | None = None) -> None:
        """Refuse options that do not go with this model, before any video is read."""
        needs_features = isinstance(self._video_source, FeatureFiles)
        if needs_features and features is None:
            raise InputError(
                f"This model reads {self._video_source.signature} features, which mgca cannot compute. "
                "Extract them from each video, and give their file or folder with --features."
            )
        if features is not None and not needs_features:
            raise InputError("This model computes its own features. Leave out --features.")
        if features is not None and not Path(features).exists():
            raise InputError(f"{features} does not exist. Correct --features.")
        if closed_set and examples is not None:
            raise InputError("--closed-set reads no examples. Leave out either it or --examples.")
        if closed_set and not self.card:
            raise InputError("--closed-set needs a trained model. Give --model, or leave it out.")

    def _read_examples(self, folder: Path, fps: float | None, folder_state: str) -> ExampleFinder:
        return ExampleFinder(
            read_examples(folder, fps), self._cache, self._clip, self._motion, UNTRAINED, self.trained
        )

    def examples(self, folder: StrPath | None, fps: float | None = None) -> ExampleFinder | None:
        """Read a folder of examples. The result is reused until a file in the folder changes."""
        if folder is None:
            return None
        return self._cached_examples(Path(folder), fps, folders_state([Path(folder)]))

    def names(self, classes: Classes | None, examples: ExampleFinder | None = None) -> list[str]:
        """Return the names to look for. The default is the classes of the model and of the examples."""
        known = [*(self.card.all_classes if self.card else ()), *(examples.classes if examples else ())]
        if classes is not None:
            return distinct_names(classes, known)
        if not known:
            raise InputError("Say what to look for with --classes, --examples or --model.")
        spellings: dict[str, str] = {}
        for name in known:
            spellings.setdefault(name_key(name), name)
        return list(spellings.values())

    def _vocabulary(self, *names: str) -> tuple[ClassTexts, np.ndarray]:
        """Encode `names`, followed by the model's other classes. Also return the row of each model class."""
        card = self.card
        model_classes = {name_key(name): name for name in card.classes} if card else {}
        spellings = {name_key(name): name for name in names} | model_classes

        def respell(texts: dict[str, str]) -> dict[str, str]:
            return {
                spellings[name_key(name)]: text for name, text in texts.items() if name_key(name) in spellings
            }

        descriptions = dict.fromkeys(spellings.values(), "")
        if card:
            prompts = Prompts.of(
                descriptions | respell(card.descriptions), card.templates, respell(card.glosses)
            )
        else:
            prompts = Prompts.of(descriptions, DEFAULT_TEMPLATES, {})
        texts = self._cache.of_prompts(self._clip, prompts)
        return texts, texts.indices(list(model_classes.values()))

    def _features(
        self, video: Path, features: StrPath | None, fps: float | None
    ) -> tuple[Stream, Stream, float]:
        """Return the video's image features, its video features and its duration."""
        facts = self._cache.facts(video, fps)
        if isinstance(self._video_source, FeatureFiles):
            stream = read_given_features(Path(features or ""), video, facts, self._video_source)
            [image] = self._cache.of_video(video, facts, [self._clip], self._motion)
            stream = replace(stream, motion=image.motion)
        else:
            image, stream = self._cache.of_video(video, facts, [self._clip, self._video_source], self._motion)
        return image, stream, facts["duration"]

    def _propose(self, stream: Stream, duration: float, video: object) -> Proposals:
        if not self.card:
            return Proposals.none()
        first_step = stream[0:1].for_network(self.card.network, stream.clock.period)
        if first_step.values.shape[1] != self.card.inputs:
            raise InputError(
                f"The features of {video} have width {stream.values.shape[1]}, but the model was trained on "
                f"another width. Give {self.card.video.signature} features."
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
        examples: ExampleFinder | None = None,
    ) -> Segments:
        """Return all detections in one video's features, best first. Labels are indices into `names`."""
        texts, base = self.vocabulary(*names)
        settings = UNTRAINED
        if self.card:
            settings = self.card.decoding if closed_set else self.card.open_decoding
        projection, probe = (self._file.projection, self._file.probe) if self._file else ({}, None)
        found = Segments.from_rows([])
        by_name = np.flatnonzero([not (examples and examples.handles(name)) for name in names])
        if len(by_name):
            proposals = self._propose(stream, duration, video)
            evidence = Evidence(proposals, [image], np.array([duration]), texts, projection, base, probe)
            found = decode(evidence, by_name, settings)
        if self.card and not closed_set:  # The model's threshold was chosen for its own classes only.
            shifted = shift_to_threshold(found.score, self.min_score)
            found = replace(found, score=np.where(np.isin(found.label, base), found.score, shifted))
        if examples:
            found = Segments.join([found, examples.find(image, duration, names, self.min_score)])
        return found[np.argsort(-found.score, kind="stable")]

    def ask(
        self,
        video: StrPath,
        classes: Classes | None = None,
        closed_set: bool = False,
        features: StrPath | None = None,
        repeats: bool = False,
        examples: StrPath | None = None,
        fps: float | None = None,
    ) -> Answer:
        """Return a video's detections at any score. `repeats` keeps those that overlap a better one."""
        self.check(features, closed_set, examples)
        if fps is not None and not 0 < fps < np.inf:
            raise InputError(f"fps is {fps}. Give frames per second, such as 25 or 30000 / 1001.")
        example_finder = self.examples(examples, fps)
        names = self.names(classes, example_finder)
        self.vocabulary(*names)  # Report a bad name before the video is encoded.
        image, stream, duration = self._features(Path(video), features, fps)
        found = self.find(video, image, stream, duration, names, closed_set, example_finder)
        del image, stream  # Free hours of features before the Python objects are made.
        if not (closed_set or repeats):
            found = suppress_overlaps(found)
        labels = [names[label] for label in found.label.tolist()]
        detections = map(Detection, found.start.tolist(), found.end.tolist(), labels, found.score.tolist())
        return Answer(Path(video), duration, list(detections))

    def detect(
        self,
        video: StrPath,
        classes: Classes | None = None,
        min_score: float | None = None,
        top: int = 0,
        closed_set: bool = False,
        features: StrPath | None = None,
        examples: StrPath | None = None,
        fps: float | None = None,
    ) -> "pd.DataFrame":
        """Return a table of `start` and `end` in seconds, `label` and `score`, in order of time.

        The options are those of `mgca detect`.
        """
        import pandas as pd

        if top < 0 or not 0 <= (min_score or 0) <= 1:
            raise InputError("top must be 0 or more, and min_score between 0 and 1.")
        answer = self.ask(video, classes, closed_set, features, min_score == 0, examples, fps)
        rows = answer.best(self.min_score if min_score is None else min_score, top).detections
        types = {"start": float, "end": float, "label": str, "score": float}
        return pd.DataFrame(map(vars, rows), columns=list(types)).astype(types)
