"""The sentences that the text encoder reads for a vocabulary, and how their features are combined.

Besides the class names there are two fixed lists: background prompts, and examples of three kinds of action,
which a language model wrote.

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
from mgca.data.class_names import as_words
from mgca.data.dataset import Dataset
from mgca.features.encoders.clip import require_texts_fit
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

# Single frames cannot tell a change ("kneeling down") from a state ("kneeling"), but the name's text can.
# The decoder `clip` uses that to tell how long a class lasts, and how it moves.
_CHANGES = """
opening a gate, closing a drawer, picking up a ball, putting down a cup, dropping a plate, getting into a car,
getting out of a pool, entering a building, leaving a shop, kneeling down, bending over, crouching down,
waking up, taking off a hat, putting on a coat, switching on a lamp, switching off a screen, collapsing,
tripping over, slipping, crashing, landing, taking off, arriving, turning around, breaking a glass,
lifting a lid, raising a hand, lowering a flag, mounting a horse, getting off a bike, unfolding a map,
plugging in a cable, handing over a parcel, knocking over a vase, jumping off a wall, rising, stopping,
pulling out a key, rolling over, squatting down, getting up, straightening up, bowing down, leaning back,
ducking down, springing up, settling down
"""
_STATES = """
kneeling, crouching, leaning on a wall, sleeping, resting, waiting, holding a cup, wearing a hat,
watching a screen, reading, listening, staring, meditating, posing, sunbathing, hanging from a bar, floating,
queueing, relaxing on a bench, looking at a map, squatting, reclining, napping, thinking, praying, hiding,
parked, keeping still, perching on a stool, lounging in a hammock
"""
_ACTIVITIES = """
running, dancing, swimming, cycling, cooking, sweeping, typing, rowing, juggling, skating, jogging, marching,
crawling, digging, painting a wall, brushing teeth, playing guitar, playing tennis, waving, chopping onions,
ironing, knitting, boxing, hiking, skipping rope, mowing the lawn, stirring soup, drumming, wrestling,
pacing around
"""


def _split(listing: str) -> list[str]:
    return [phrase.strip() for phrase in listing.split(",")]


_EXAMPLES_BY_KIND = [_split(_CHANGES), _split(_STATES), _split(_ACTIVITIES)]
KIND_EXAMPLES = [phrase for phrases in _EXAMPLES_BY_KIND for phrase in phrases]
_RIDGE_PENALTY = 0.03


def predict_kinds(class_features: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """Return [classes, 3] probabilities of change, state and activity, by ridge regression on text features.

    `examples` holds the features of KIND_EXAMPLES.
    """
    targets = np.eye(3).repeat([len(phrases) for phrases in _EXAMPLES_BY_KIND], axis=0)
    centre, prior = examples.mean(axis=0), targets.mean(axis=0)
    rows = (examples - centre).astype(np.float64)
    weights = rows.T @ np.linalg.solve(rows @ rows.T + _RIDGE_PENALTY * np.eye(len(rows)), targets - prior)
    shares = ((class_features - centre) @ weights + prior).clip(min=0)
    return (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)


@dataclass(frozen=True)
class Prompts:
    """`sentences[group][row]` lists the sentences whose features are averaged into one text feature."""

    classes: tuple[str, ...]
    sentences: Mapping[str, list[list[str]]]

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
            "background": fill(_split(_BACKGROUND), [templates.single]),
            "fused_background": fill(_split(_BACKGROUND), templates.fused),
            "photos": fill(phrases, [_PHOTO]),
            "examples": fill(KIND_EXAMPLES, [_PHOTO]),
        }
        return cls(tuple(descriptions), sentences)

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
        kinds = predict_kinds(means.pop("photos"), means.pop("examples"))
        return ClassTexts(self.classes, encoder_name, described=described, kinds=kinds, **means)
