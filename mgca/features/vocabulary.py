"""Runs the text encoder over a vocabulary's prompts.

The package ships the default encoder's features of the fixed prompts, so only class names need encoding.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from mgca.config.sources import ClipEncoder, TextEncoder
from mgca.errors import InputError
from mgca.features.encoders.clip import clip_texts
from mgca.features.prompts import DEFAULT_TEMPLATES, Prompts
from mgca.features.text import text_inputs
from mgca.io.storage import ARRAY
from mgca.run.job import Worker

DEFAULT_CLIP = ClipEncoder(model="ViT-B-32-quickgelu", pretrained="openai", fps=4, frame="whole")
_NAMED_ENCODERS = {
    "clip": DEFAULT_CLIP,
    "siglip2": DEFAULT_CLIP.model_copy(update={"model": "ViT-B-16-SigLIP2", "pretrained": "webli"}),
}
_SHIPPED = Path(__file__).with_name("fixed_texts.safetensors")

Encode = Callable[[list[str]], np.ndarray]


def named_encoder(name: str) -> ClipEncoder:
    """Return the image and text encoder that `--encoder` names."""
    if name not in _NAMED_ENCODERS:
        raise InputError(f"encoder must be {' or '.join(_NAMED_ENCODERS)}, not {name!r}.")
    return _NAMED_ENCODERS[name]


def load_text_encoder(encoder: TextEncoder, device: str) -> Encode:
    network = clip_texts(encoder, device) if isinstance(encoder, ClipEncoder) else encoder.load()(device)
    return network.encode_texts


@cache
def _shipped_features(encoder_name: str) -> dict[str, np.ndarray]:
    arrays, header = ARRAY.load(_SHIPPED)
    if header["encoder"] != encoder_name:
        return {}
    return dict(zip(header["sentences"], arrays["values"].astype(np.float32), strict=True))


def encode_unless_shipped(encoder: TextEncoder, sentences: Sequence[str], encode: Encode) -> np.ndarray:
    """Return [sentences, D]. `encode` gets only the sentences whose features the package does not ship."""
    features = dict(_shipped_features(encoder.signature.encoder))
    missing = [text for text in sentences if text not in features]
    if missing:
        features.update(zip(missing, encode(missing), strict=True))
    return np.stack([features[text] for text in sentences])


def write_fixed_texts() -> None:
    """Rewrite the shipped features. Call this after changing the fixed prompts or the default templates."""
    sentences = Prompts.of({}, DEFAULT_TEMPLATES, {}).unique
    values = load_text_encoder(DEFAULT_CLIP, "cpu")(sentences).astype(np.float16)
    ARRAY.save(_SHIPPED, {"values": values}, encoder=DEFAULT_CLIP.signature.encoder, sentences=sentences)


@dataclass(frozen=True)
class TextEncoding:
    """A job that writes a dataset's text features."""

    prompts: Prompts
    encoder: TextEncoder
    folder: Path  # the dataset's folder, which error messages name
    ticks: int = 1

    def inputs(self) -> object:
        return self.prompts.classes, self.prompts.sentences, text_inputs(self.encoder)

    def make(self, target: Path, worker: Worker) -> None:
        self.prompts.check_token_lengths(self.encoder, self.folder)
        encode = load_text_encoder(self.encoder, worker.device)
        name = self.encoder.signature.encoder
        self.prompts.encoded(name, lambda texts: encode_unless_shipped(self.encoder, texts, encode)).save(
            target
        )
        worker.tick()
