"""Chooses how CLIP runs: on ONNX Runtime or on torch, and in which precision.

Torch takes seconds to import, so `torch_clip` is imported only where it is needed.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mgca.config.sources import ClipEncoder
from mgca.errors import InputError
from mgca.features.encoders.onnx_clip import OnnxImages, OnnxTexts
from mgca.features.encoders.tokens import clip_tokens

if TYPE_CHECKING:
    from mgca.features.encoders.torch_clip import TorchImages, TorchTexts

_VIT_B = re.compile(r"ViT-B[-/](32|16)(-quickgelu)?")
# Eight bits are the default only for the weights on which we measured their cost (docs/performance.md).
_INT8_BY_DEFAULT = re.compile(r"ViT-B[-/]32(-quickgelu)?/openai")
_ALWAYS_FITS = 60  # This many ASCII characters never exceed 77 tokens.


def _can_use_onnx(settings: ClipEncoder, device: str) -> bool:
    """Only ViT-B weights on open_clip's list are converted, since a local file could change afterwards."""
    tag = settings.pretrained or ""
    is_listed = bool(_VIT_B.fullmatch(settings.model) and re.fullmatch(r"\w+", tag))
    return device == "cpu" and is_listed and not Path(tag).exists()


def clip_images(settings: ClipEncoder, device: str) -> "OnnxImages | TorchImages":
    """Load the image encoder."""
    can_use_onnx = _can_use_onnx(settings, device)
    precision = settings.precision
    if precision == "int8" and device == "cpu" and not can_use_onnx:
        raise InputError(
            "`precision: int8` needs a ViT-B/32 or B/16 from open_clip's list. "
            "Set `precision: auto` under `features.clip`."
        )
    if can_use_onnx and (precision != "auto" or _INT8_BY_DEFAULT.fullmatch(settings.signature.encoder)):
        return OnnxImages(settings, int8=precision != "float32")
    from mgca.features.encoders.torch_clip import TorchImages, torch_arithmetic

    if can_use_onnx and torch_arithmetic(device) == "float32":
        return OnnxImages(settings, int8=False)
    return TorchImages(settings, device)


def clip_texts(settings: ClipEncoder, device: str) -> "OnnxTexts | TorchTexts":
    """Load the text encoder, which always computes in float32."""
    if _can_use_onnx(settings, device):
        return OnnxTexts(settings)
    from mgca.features.encoders.torch_clip import TorchTexts

    return TorchTexts(settings, device)


def require_texts_fit(model: str, texts: Sequence[str], source: str) -> None:
    """Refuse a text that is too long, without loading any weights. The message names the texts' `source`."""
    long_texts = [text for text in texts if len(text) > _ALWAYS_FITS or not text.isascii()]
    try:
        if _VIT_B.fullmatch(model):
            clip_tokens(long_texts)
        elif long_texts:
            from mgca.features.encoders.torch_clip import load_tokenizer, require_no_truncation

            require_no_truncation(load_tokenizer(model), long_texts)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
