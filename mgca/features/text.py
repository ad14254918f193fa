"""The text features of a vocabulary, as decoders read them and as they are stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mgca.config.sources import ClipEncoder, TextEncoder
from mgca.features.kinds import KINDS
from mgca.io.storage import TEXT
from mgca.run.code_hash import code_digest


def unit(rows: np.ndarray) -> np.ndarray:
    """Scale each row to length 1."""
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(min=1e-12)


def text_inputs(encoder: TextEncoder) -> object:
    """Return what a sentence's feature depends on besides its text: the encoder's name and its code."""
    code = "mgca.features.encoders.clip.clip_texts" if isinstance(encoder, ClipEncoder) else encoder.use
    return encoder.signature.encoder, code_digest(code)


@dataclass(frozen=True)
class ClassTexts:
    """The features of class names and background prompts. Every feature has length 1."""

    classes: tuple[str, ...]
    encoder: str
    single: np.ndarray  # [classes, D], under the single template
    fused: np.ndarray  # [classes, D], averaged over all templates
    described: np.ndarray  # [classes, D], the fused name averaged with its gloss
    background: np.ndarray  # [background prompts, D], under the single template
    fused_background: np.ndarray  # [background prompts, D], averaged over all templates
    kinds: np.ndarray  # [classes, kinds], the shares of KINDS; all 0 for a class that is named by a code

    @classmethod
    def load(cls, path: Path) -> "ClassTexts":
        arrays, header = TEXT.load(path)
        arrays.setdefault("described", arrays["fused"])  # Version 1 has no glosses.
        arrays.setdefault("fused_background", arrays["rivals"])  # This came with version 3, as kinds did.
        kinds = arrays.get("kinds", np.ones((len(arrays["fused"]), 1), np.float32))
        missing = len(KINDS) - kinds.shape[1]  # Version 3 has only the last three.
        arrays["kinds"] = np.pad(kinds, ((0, 0), (missing, 0)))
        return cls(tuple(header["classes"]), header["encoder"], background=arrays.pop("rivals"), **arrays)

    def save(self, path: Path) -> None:
        arrays = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        arrays["rivals"] = arrays.pop("background")
        TEXT.save(path, arrays, classes=self.classes, encoder=self.encoder)

    def background_for(self, text: str) -> np.ndarray:
        """Return the background features under the templates that the decoding setting `text` uses."""
        return self.background if text == "single" else self.fused_background

    def indices(self, names: Sequence[str]) -> np.ndarray:
        return np.array([self.classes.index(name) for name in names], dtype=np.int64)
