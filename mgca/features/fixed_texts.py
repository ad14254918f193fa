"""The default encoder's features of the sentences that every question shares, which come with the package."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from mgca.config.sources import TextEncoder
from mgca.io.storage import ARRAY

FILE = Path(__file__).with_name("fixed_texts.safetensors")


@cache
def _shipped(encoder: str) -> dict[str, np.ndarray]:
    if ARRAY.about(FILE)["encoder"] != encoder:
        return {}
    arrays, about = ARRAY.load(FILE)
    return dict(zip(about["sentences"], arrays["values"].astype(np.float32), strict=True))


def shipped_first(
    encoder: TextEncoder, sentences: Sequence[str], encode: Callable[[list[str]], np.ndarray]
) -> np.ndarray:
    """[sentences, D]. `encode` gets the others, if there are any."""
    rows = _shipped(encoder.signature.encoder)
    if others := [text for text in sentences if text not in rows]:
        rows = rows | dict(zip(others, encode(others), strict=True))
    return np.stack([rows[text] for text in sentences])
