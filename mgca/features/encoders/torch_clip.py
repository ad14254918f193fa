"""Any open_clip model on torch: for a GPU, and for the models that are not converted to ONNX."""

import logging
import pickle
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import open_clip
import torch
from PIL.Image import Image
from safetensors import SafetensorError
from torch import Tensor
from torch.nn.functional import normalize

from mgca.config.sources import ClipEncoder
from mgca.errors import InputError, is_out_of_memory
from mgca.features.encoders.hub import cached_first, require_whole
from mgca.features.encoders.tokens import require_fit
from mgca.precision import fast_precision, has_native_bf16

_TEXTS_AT_ONCE = 64
_OPENAI_STARTS = (  # how the text's position embedding begins in ViT-B/32 and ViT-B/16
    (-0.00144, 0.0002, -0.00412, 0.0036, -0.00277, -0.00044, -0.00199, 0.00012),
    (-0.00021, -0.00008, -0.00406, -0.005, 0.00452, -0.00417, 0.00022, 0.00143),
)
# open_clip logs a failed download and then raises it, which would tell the user twice.
logging.getLogger("open_clip.factory").addFilter(
    lambda record: "Failed to download" not in record.getMessage()
)


def _is_from_openai(model: torch.nn.Module) -> bool:
    """OpenAI released its matrices in float16 and its embeddings in float32, which no training leaves so.

    A copy that was cast or tuned since is known by its position embedding.
    """
    weights = model.state_dict()
    if (matrix := weights.get("transformer.resblocks.0.mlp.c_fc.weight")) is None:
        return False
    embedding, starts = weights["positional_embedding"].cpu(), torch.tensor(_OPENAI_STARTS)
    is_known = torch.cosine_similarity(starts, embedding[:1, : starts.shape[1]]).max() > 0.999
    return bool(is_known) or (_is_half(matrix) and not _is_half(embedding))


def _is_half(weight: Tensor) -> bool:
    return torch.equal(weight, weight.half().to(weight.dtype))


@lru_cache(maxsize=2)
def load_open_clip(
    model: str, pretrained: str | None, device: str
) -> tuple[Any, Callable[[Image], Tensor], Any]:
    """Any open_clip model, with its preprocessing and its tokenizer."""
    name = f"{model}/{pretrained}" if pretrained else model
    model = model if ":" in model else model.replace("/", "-")
    create = partial(
        open_clip.create_model_and_transforms, model, pretrained, device=device, require_pretrained=True
    )

    def load() -> tuple[Any, Callable[[Image], Tensor], Any]:
        # Without QuickGELU, the weights that were trained with it load and give wrong features.
        listed = open_clip.get_pretrained_cfg(model, pretrained or "")
        if listed:
            require_whole(Path(open_clip.download_pretrained(listed)))
        network, _, preprocess = create(force_quick_gelu=listed.get("quick_gelu", False))
        if not listed and _is_from_openai(network):
            network, _, preprocess = create(force_quick_gelu=True)
        return network.eval(), preprocess, open_clip.get_tokenizer(model)

    try:
        return cached_first(load)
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
            "Check that huggingface.co can be reached, and in a project, `features.clip`."
        ) from None


def computes_in_bf16(settings: ClipEncoder, device: str) -> bool:
    return settings.precision != "float32" and has_native_bf16(torch.device(device))


class TorchImages:
    def __init__(self, settings: ClipEncoder, device: str) -> None:
        self._device = torch.device(device)
        self._model, self.prepare, _ = load_open_clip(settings.model, settings.pretrained, device)
        self.size = int(np.max(self._model.visual.preprocess_cfg["size"]))
        self.arithmetic = "bfloat16" if computes_in_bf16(settings, device) else "float32"

    @torch.inference_mode()
    def encode(self, windows: Tensor) -> np.ndarray:
        """[N, 1, 3, size, size] to unit rows."""
        with fast_precision(self._device, self.arithmetic == "bfloat16"):
            rows = self._model.encode_image(windows[:, 0].to(self._device))
        return normalize(rows.float().cpu(), dim=1).numpy()


class TorchTexts:
    def __init__(self, settings: ClipEncoder, device: str) -> None:
        self._device = torch.device(device)
        self._model, _, self._tokenize = load_open_clip(settings.model, settings.pretrained, device)

    def _encode(self, tokens: Tensor) -> Tensor:
        """Under causal attention the padding cannot reach a sentence's last token, so it is left off."""
        model = self._model
        if type(model) is not open_clip.CLIP or model.text_pool_type != "argmax" or model.attn_mask is None:
            return model.encode_text(tokens)
        used, positions, mask = (
            int(tokens.argmax(dim=1).max()) + 1,
            model.positional_embedding,
            model.attn_mask,
        )
        model.positional_embedding, model.attn_mask = torch.nn.Parameter(positions[:used]), mask[:used, :used]
        try:
            return model.encode_text(tokens[:, :used])
        finally:
            model.positional_embedding, model.attn_mask = positions, mask

    @torch.inference_mode()
    def encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        require_fit(self._tokenize, texts)
        tokens = self._tokenize(list(texts))
        order = tokens.count_nonzero(dim=1).argsort()
        rows = [self._encode(batch.to(self._device)) for batch in tokens[order].split(_TEXTS_AT_ONCE)]
        return normalize(torch.cat(rows), dim=1).cpu()[order.argsort()].numpy()
