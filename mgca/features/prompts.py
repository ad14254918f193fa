"""The sentences that the text encoder reads for a vocabulary, and how their features are combined.

Besides the class names there are two fixed lists: background prompts, and the examples in kinds.py.

A class is worded by its name, or by its description if classes.csv gives one. A gloss, from descriptions.csv,
is a further sentence that is averaged with that wording under `text: described`. "Fused" is the paper's word
for a mean over all the templates.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from mgca.config.declarations import Templates
from mgca.config.sources import ClipEncoder, TextEncoder
from mgca.data.class_names import as_words, is_code
from mgca.data.dataset import Dataset
from mgca.features.encoders.clip import require_texts_fit
from mgca.features.kinds import KIND_EXAMPLES, predict_kinds
from mgca.features.text import ClassTexts, unit

_PHOTO = "A photo of {}."  # CLIP's own prompt
DEFAULT_TEMPLATES = Templates(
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

# These are other things that a video may show. They compete with the class names, so that a frame of
# background is not forced into a class.
_BACKGROUND = """
an empty room, an empty street, a landscape, a building, a city, the sky, the sea, a forest, a field,
a road with traffic, a crowd, an audience, an empty stadium, a title screen with text, a logo,
a black screen, a blurry picture, a cartoon, a computer screen, a close-up of a face, an animal, a dog,
a cat, a bird, farm animals, a car, a bus, a train, a toy, a plant, food on a table, furniture,
standing still, sitting, lying down, sleeping, walking, waiting, talking, giving an interview,
giving a speech, laughing, waving, hugging, shaking hands, clapping, reading, writing, typing,
using a phone, taking photos, eating, drinking, cooking, cutting food, washing dishes, cleaning,
doing laundry, getting dressed, washing up, doing makeup, doing hair, shopping, carrying something,
opening a door, driving, repairing something, working with tools, building something, painting, sewing,
gardening, playing with children, playing with a pet, playing a board game, playing video games, singing,
dancing, playing a string instrument, playing a wind instrument, playing a keyboard, playing drums,
exercising in a gym, stretching, running, jumping, climbing, throwing, fighting, doing gymnastics,
playing a team sport, playing a racket sport, playing a ball game, riding a bike, riding an animal, skating,
a winter sport, a water sport, swimming, boating, fishing, flying, shooting, marching, celebrating,
a ceremony
"""
_BACKGROUND_PHRASES = [phrase.strip() for phrase in _BACKGROUND.split(",")]


@dataclass(frozen=True)
class Prompts:
    """`sentences[group][row]` lists the sentences whose features are averaged into one text feature."""

    classes: tuple[str, ...]
    sentences: Mapping[str, list[list[str]]]
    phrases: tuple[str, ...]  # each class's wording, which is empty if it has only a code

    @classmethod
    def of(
        cls, descriptions: Mapping[str, str], templates: Templates, glosses: Mapping[str, str]
    ) -> "Prompts":
        """Fill the templates with each class's description, or with its name if the description is empty."""

        def fill(phrases: Sequence[str], patterns: Sequence[str]) -> list[list[str]]:
            return [[pattern.replace("{}", phrase) for pattern in patterns] for phrase in phrases]

        phrases = [text.rstrip(".") or as_words(name) for name, text in descriptions.items()]
        glossed = [
            glosses.get(name, phrase).rstrip(".") for name, phrase in zip(descriptions, phrases, strict=True)
        ]
        sentences = {
            "single": fill(phrases, [templates.single]),
            "fused": fill(phrases, templates.fused),
            "glossed": fill(glossed, templates.fused),
            "background": fill(_BACKGROUND_PHRASES, [templates.single]),
            "fused_background": fill(_BACKGROUND_PHRASES, templates.fused),
            "photos": fill(phrases, [_PHOTO]),
            "examples": fill(KIND_EXAMPLES, [_PHOTO]),
        }
        is_worded = [bool(text) or not is_code(name) for name, text in descriptions.items()]
        return cls(
            tuple(descriptions),
            sentences,
            tuple(phrase if worded else "" for phrase, worded in zip(phrases, is_worded, strict=True)),
        )

    @classmethod
    def of_dataset(cls, dataset: Dataset, templates: Templates) -> "Prompts":
        descriptions = {name: dataset.descriptions.get(name, "") for name in dataset.classes}
        return cls.of(descriptions, templates, dataset.glosses)

    @cached_property
    def unique(self) -> list[str]:
        return list(dict.fromkeys(text for group in self.sentences.values() for row in group for text in row))

    def check_token_lengths(self, encoder: TextEncoder, folder: Path) -> None:
        """Refuse a sentence that is too long for the encoder. The message names the dataset's `folder`."""
        if isinstance(encoder, ClipEncoder):
            require_texts_fit(encoder.model, self.unique, f"{folder}, in the annotations or classes.csv")

    def encoded(self, encoder_name: str, encode: Callable[[list[str]], np.ndarray]) -> ClassTexts:
        """Encode each sentence once, and average the features over the templates (the paper's III-F)."""
        features = dict(zip(self.unique, unit(encode(self.unique)), strict=True))
        means = {}
        for name, group in self.sentences.items():
            means[name] = unit(np.array([[features[text] for text in row] for row in group]).mean(axis=1))
        described = unit(means["fused"] + means.pop("glossed"))
        kinds = predict_kinds(self.phrases, means.pop("photos"), means.pop("examples"))
        kinds[[not phrase for phrase in self.phrases]] = 0
        return ClassTexts(self.classes, encoder_name, described=described, kinds=kinds, **means)
