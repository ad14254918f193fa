"""CLIP's frozen image and text encoders: which runtime computes them, and in what precision."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from mgca.config.sources import ClipEncoder
from mgca.errors import InputError
from mgca.features.encoders.onnx_clip import OnnxImages, OnnxTexts, has_exact_int8
from mgca.features.encoders.tokens import PLAIN_VIT

if TYPE_CHECKING:
    from mgca.features.encoders.torch_clip import TorchImages, TorchTexts

# Eight bits are the default only for weights on which they were measured to cost under 0.5 mAP.
_MEASURED = re.compile(r"ViT-B[-/]32(-quickgelu)?/openai")


def _suits_onnx(settings: ClipEncoder, device: str) -> bool:
    """A ViT-B from open_clip's own list, on the CPU. A file could change behind its conversion."""
    is_listed = PLAIN_VIT.fullmatch(settings.model) and re.fullmatch(r"\w+", tag := settings.pretrained or "")
    return device == "cpu" and bool(is_listed) and not Path(tag).exists()


def clip_images(settings: ClipEncoder, device: str) -> "OnnxImages | TorchImages":
    suits = _suits_onnx(settings, device)
    if settings.precision == "int8" and device == "cpu":
        if not suits or not has_exact_int8():
            raise InputError(
                "`precision: int8` needs a ViT-B/32 or B/16 from open_clip's list, and a processor with "
                "VNNI or the like. Set `precision: auto` under `features.clip`."
            )
        return OnnxImages(settings, int8=True)
    if suits and (settings.precision == "float32" or _MEASURED.fullmatch(settings.signature.encoder)):
        return OnnxImages(settings, int8=settings.precision == "auto" and has_exact_int8())
    # Imported here because torch takes seconds to load.
    from mgca.features.encoders.torch_clip import TorchImages, computes_in_bf16

    if suits and not computes_in_bf16(settings, device):
        return OnnxImages(settings, int8=False)
    return TorchImages(settings, device)


def clip_texts(settings: ClipEncoder, device: str) -> "OnnxTexts | TorchTexts":
    """Always in float32."""
    if _suits_onnx(settings, device):
        return OnnxTexts(settings)
    from mgca.features.encoders.torch_clip import TorchTexts

    return TorchTexts(settings, device)
