"""Encoding class names, or their descriptions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from mgca.config.declarations import Templates
from mgca.config.sources import ClipEncoder, TextEncoder
from mgca.data.dataset import Dataset
from mgca.data.names import as_words
from mgca.features.background import BACKGROUND
from mgca.features.encoders.tokens import require_fit_in
from mgca.features.fixed_texts import FILE, shipped_first
from mgca.features.keys import text_inputs
from mgca.features.kinds import EXAMPLES, kinds_of
from mgca.features.text import ClassTexts, unit
from mgca.io.storage import ARRAY
from mgca.run.job import Worker

# For use outside a project, and with no model.
PLAIN_CLIP = ClipEncoder(model="ViT-B-32-quickgelu", pretrained="openai", fps=4, frame="whole")
_PHOTO = "A photo of {}."  # CLIP's own prompt
PLAIN_TEMPLATES = Templates(
    single="The action of {}.",
    fused=(
        "The action of {}.",
        "A video of {}.",
        "A video of a person doing {}.",
        _PHOTO,
        "A picture of someone doing {}.",
        "A frame from a video of {}.",
        "Someone is practicing {}.",
        "A demonstration of {}.",
        "Look, this is {}.",
    ),
)


@dataclass(frozen=True)
class Wording:
    """The sentences behind each text feature: a list for each class, or for each background prompt."""

    classes: tuple[str, ...]
    sentences: Mapping[str, list[list[str]]]

    @classmethod
    def of(cls, described: Mapping[str, str], templates: Templates, glosses: Mapping[str, str]) -> "Wording":
        """A class is read out as its description, or else as its name. `text: described` adds its gloss."""

        def filled(phrases: Sequence[str], used: Sequence[str]) -> list[list[str]]:
            return [[template.replace("{}", phrase) for template in used] for phrase in phrases]

        phrases = [text.rstrip(".") or as_words(name) for name, text in described.items()]
        glossed = [
            glosses.get(name, phrase).rstrip(".") for name, phrase in zip(described, phrases, strict=True)
        ]
        sentences = {
            "single": filled(phrases, [templates.single]),
            "fused": filled(phrases, templates.fused),
            "glossed": filled(glossed, templates.fused),
            "background": filled(BACKGROUND, [templates.single]),
            "fused_background": filled(BACKGROUND, templates.fused),
            "photos": filled(phrases, [_PHOTO]),
            "examples": filled(EXAMPLES, [_PHOTO]),
        }
        return cls(tuple(described), sentences)

    @classmethod
    def of_dataset(cls, dataset: Dataset, templates: Templates) -> "Wording":
        return cls.of(
            {name: dataset.descriptions.get(name, "") for name in dataset.classes}, templates, dataset.glosses
        )

    @cached_property
    def _distinct(self) -> list[str]:
        return list(dict.fromkeys(text for lists in self.sentences.values() for own in lists for text in own))

    def require_fit(self, clip: TextEncoder, folder: Path) -> None:
        if isinstance(clip, ClipEncoder):
            require_fit_in(clip.model, self._distinct, f"{folder}, in the annotations or classes.csv")

    def encoded(self, encoder: str, encode: Callable[[list[str]], np.ndarray]) -> ClassTexts:
        rows = dict(zip(self._distinct, unit(encode(self._distinct)), strict=True))
        means = {
            kind: unit(np.array([[rows[text] for text in own] for own in lists]).mean(axis=1))
            for kind, lists in self.sentences.items()
        }
        described = unit(means["fused"] + means.pop("glossed"))
        kinds = kinds_of(means.pop("photos"), means.pop("examples"))
        return ClassTexts(self.classes, encoder, described=described, kinds=kinds, **means)


def load_text_encoder(encoder: TextEncoder, device: str) -> Callable[[list[str]], np.ndarray]:
    if not isinstance(encoder, ClipEncoder):
        return encoder.load()(device).encode_texts
    from mgca.features.encoders.clip import clip_texts

    return clip_texts(encoder, device).encode_texts


def write_fixed_texts() -> None:
    """To run after a change to the background prompts, the kinds' examples or the plain templates."""
    sentences = Wording.of({}, PLAIN_TEMPLATES, {})._distinct
    values = load_text_encoder(PLAIN_CLIP, "cpu")(sentences).astype(np.float16)
    ARRAY.save(FILE, {"values": values}, encoder=PLAIN_CLIP.signature.encoder, sentences=sentences)


@dataclass(frozen=True)
class TextEncoding:
    wording: Wording
    encoder: TextEncoder
    folder: Path  # of the dataset, for messages
    ticks: int = 1

    def inputs(self) -> object:
        return self.wording.classes, self.wording.sentences, text_inputs(self.encoder)

    def make(self, target: Path, worker: Worker) -> None:
        self.wording.require_fit(self.encoder, self.folder)
        encode = load_text_encoder(self.encoder, worker.device)
        name = self.encoder.signature.encoder
        self.wording.encoded(name, lambda texts: shipped_first(self.encoder, texts, encode)).save(target)
        worker.tick()
