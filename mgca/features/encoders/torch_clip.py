"""Loads any open_clip model and runs it on torch: on a GPU, or when it is not converted to ONNX."""

import logging
import pickle
import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import open_clip
import torch
from huggingface_hub import constants, hf_hub_download
from open_clip.tokenizer import get_clean_fn
from safetensors import SafetensorError
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.functional import normalize

from mgca.config.sources import ClipEncoder
from mgca.errors import InputError, is_out_of_memory
from mgca.features.encoders.tokens import MAX_CHARACTERS, text_too_long
from mgca.io.storage import file_digest
from mgca.precision import fast_precision, has_native_bf16

T = TypeVar("T")
_TEXT_BATCH_SIZE = 64
_OPENAI_FINGERPRINTS = (  # the first values of the text's position embedding in ViT-B/32 and ViT-B/16
    (-0.00144, 0.0002, -0.00412, 0.0036, -0.00277, -0.00044, -0.00199, 0.00012),
    (-0.00021, -0.00008, -0.00406, -0.005, 0.00452, -0.00417, 0.00022, 0.00143),
)
# open_clip logs a failed download and then raises it, which would tell the user twice.
logging.getLogger("open_clip.factory").addFilter(
    lambda record: "Failed to download" not in record.getMessage()
)


def offline_first(load: Callable[[], T]) -> T:
    """Try `load` offline first. Online, the hub's client rechecks cached files, and hangs at a firewall."""
    was_offline, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
    try:
        return load()
    except (OSError, RuntimeError):
        if was_offline:
            raise
    finally:
        constants.HF_HUB_OFFLINE = was_offline
    return load()


def verify_download(download: Path) -> None:
    """Refuse damaged weights. The hub's cache names a large file after its SHA-256, but never rechecks it."""
    blob = download.resolve()
    if re.fullmatch("[0-9a-f]{64}", blob.name) and file_digest(blob) != blob.name:
        raise InputError(f"{blob}, the encoder's weights, is damaged. Delete it, and it is downloaded again.")


def _is_half(weight: Tensor) -> bool:
    return torch.equal(weight, weight.half().to(weight.dtype))


def _is_from_openai(model: torch.nn.Module) -> bool:
    """Recognize OpenAI's weights, which have float16 matrices and float32 embeddings, unlike any others.

    A copy that was cast or fine-tuned is recognized by its position embedding.
    """
    weights = model.state_dict()
    matrix = weights.get("transformer.resblocks.0.mlp.c_fc.weight")
    if matrix is None:
        return False
    embedding, fingerprints = weights["positional_embedding"].cpu(), torch.tensor(_OPENAI_FINGERPRINTS)
    is_known = torch.cosine_similarity(fingerprints, embedding[:1, : fingerprints.shape[1]]).max() > 0.999
    return bool(is_known) or (_is_half(matrix) and not _is_half(embedding))


def _siglip2_tokenizer(text_settings: dict[str, Any]) -> Callable[..., Tensor]:
    """open_clip's own would need transformers, and a file that the model's repository lacks."""
    tokenizer = Tokenizer.from_file(hf_hub_download(text_settings["hf_tokenizer_name"], "tokenizer.json"))

    def tokenize(texts: Sequence[str], length: int = text_settings["context_length"]) -> Tensor:
        tokenizer.enable_padding(length=length)
        tokenizer.enable_truncation(length)
        cleaned = list(map(get_clean_fn("canonicalize"), texts))
        return torch.tensor([encoding.ids for encoding in tokenizer.encode_batch(cleaned)])

    return tokenize


def load_tokenizer(model: str) -> Any:
    try:
        if "SigLIP2" in model and (settings := open_clip.get_model_config(model)):
            return offline_first(lambda: _siglip2_tokenizer(settings["text_cfg"]))
        return offline_first(
            lambda: open_clip.get_tokenizer(model if ":" in model else model.replace("/", "-"))
        )
    except (RuntimeError, OSError, ValueError, ImportError) as error:
        raise InputError(
            f"The tokenizer of {model} cannot be loaded ({error}). Check `features.clip`."
        ) from None


@lru_cache(maxsize=2)
def load_open_clip(model: str, pretrained: str | None, device: str) -> tuple[Any, Any]:
    """Return an open_clip model and its image transform."""
    name = f"{model}/{pretrained}" if pretrained else model
    model = model if ":" in model else model.replace("/", "-")
    create = partial(
        open_clip.create_model_and_transforms, model, pretrained, device=device, require_pretrained=True
    )

    def load() -> tuple[Any, Any]:
        listed = open_clip.get_pretrained_cfg(model, pretrained or "")
        if listed:
            verify_download(Path(open_clip.download_pretrained(listed)))
        # Weights that were trained with QuickGELU also load without it, and then give wrong features.
        network, _, transform = create(force_quick_gelu=listed.get("quick_gelu", False))
        if not listed and _is_from_openai(network):
            network, _, transform = create(force_quick_gelu=True)
        return network.eval(), transform

    try:
        return offline_first(load)
    except pickle.UnpicklingError:
        raise InputError(
            f"The weights of CLIP {name} are damaged, or hold more than tensors and could run code. "
            "Use a safetensors file."
        ) from None
    except (RuntimeError, OSError, ValueError, SafetensorError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(
            f"CLIP {name} cannot be loaded: {error}\n"
            "Check that huggingface.co can be reached. In a project, also check `features.clip`."
        ) from None


def torch_arithmetic(device: str) -> str:
    return "bfloat16" if has_native_bf16(torch.device(device)) else "float32"


def require_no_truncation(tokenize: Callable[..., Any], texts: Sequence[str]) -> None:
    """Refuse a text that is too long. open_clip's tokenizers would truncate it silently."""
    context_length = tokenize([""]).shape[1]
    # If a text fills even one more position than the model has, adding a word does not change its tokens.
    tokens = tokenize([text[:MAX_CHARACTERS] for text in texts], context_length + 1)
    extended = tokenize([f"{text[:MAX_CHARACTERS]} x" for text in texts], context_length + 1)
    for text, is_truncated in zip(texts, (tokens == extended).all(dim=1), strict=True):
        if is_truncated:
            raise text_too_long(text, context_length)


class TorchImages:
    def __init__(self, settings: ClipEncoder, device: str) -> None:
        self._device = torch.device(device)
        self._model, self.prepare = load_open_clip(settings.model, settings.pretrained, device)
        self.size = int(np.max(self._model.visual.preprocess_cfg["size"]))
        self.arithmetic = "float32" if settings.precision == "float32" else torch_arithmetic(device)

    @torch.inference_mode()
    def encode(self, windows: Tensor) -> np.ndarray:
        """Turn [N, 1, 3, size, size] pictures into [N, D] unit features."""
        with fast_precision(self._device, self.arithmetic == "bfloat16"):
            features = self._model.encode_image(windows[:, 0].to(self._device))
        return normalize(features.float().cpu(), dim=1).numpy()


class TorchTexts:
    def __init__(self, settings: ClipEncoder, device: str) -> None:
        self._device = torch.device(device)
        self._model, _ = load_open_clip(settings.model, settings.pretrained, device)
        self._tokenize = load_tokenizer(settings.model)

    def _encode(self, tokens: Tensor) -> Tensor:
        """Skip the padding where the attention is causal, since it cannot affect the result there."""
        model = self._model
        if type(model) is not open_clip.CLIP or model.text_pool_type != "argmax" or model.attn_mask is None:
            return model.encode_text(tokens)
        length = int(tokens.argmax(dim=1).max()) + 1
        positions, mask = model.positional_embedding, model.attn_mask
        model.positional_embedding = torch.nn.Parameter(positions[:length])
        model.attn_mask = mask[:length, :length]
        try:
            return model.encode_text(tokens[:, :length])
        finally:
            model.positional_embedding, model.attn_mask = positions, mask

    @torch.inference_mode()
    def encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Return [texts, D] unit features. Texts of similar length share a batch."""
        require_no_truncation(self._tokenize, texts)
        tokens = self._tokenize(list(texts))
        order = tokens.count_nonzero(dim=1).argsort()
        features = [self._encode(batch.to(self._device)) for batch in tokens[order].split(_TEXT_BATCH_SIZE)]
        return normalize(torch.cat(features), dim=1).cpu()[order.argsort()].numpy()
