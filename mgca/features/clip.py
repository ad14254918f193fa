"""CLIP's frozen image and text encoders."""

import logging
import pickle
from collections.abc import Sequence

import numpy as np
import open_clip
import torch
from PIL.Image import Image
from safetensors import SafetensorError
from torch import Tensor
from torch.nn.functional import normalize

from mgca.config.sources import ClipEncoder
from mgca.devices import fast_precision
from mgca.errors import InputError, is_out_of_memory
from mgca.features.tokens import require_fit

_TEXTS_AT_ONCE = 64
# open_clip logs a failed download and then raises it, which would tell the user twice.
logging.getLogger("open_clip.factory").addFilter(
    lambda record: "Failed to download" not in record.getMessage()
)


class Clip:
    """Any open_clip model. Both encoders return unit rows, float32."""

    def __init__(self, settings: ClipEncoder, device: str) -> None:
        self._device = torch.device(device)
        model, pretrained = settings.model, settings.pretrained
        try:
            # Without QuickGELU, OpenAI's weights load and give wrong features.
            quick_gelu = open_clip.get_pretrained_cfg(model, pretrained or "").get("quick_gelu", False)
            self._model, _, self._preprocess = open_clip.create_model_and_transforms(
                model, pretrained, force_quick_gelu=quick_gelu, device=device, require_pretrained=True
            )
            self._tokenize = open_clip.get_tokenizer(model)
        except pickle.UnpicklingError:
            raise InputError(
                f"The weights of CLIP {settings.signature.encoder} are damaged, or hold more than tensors "
                "and could run code. Use a safetensors file."
            ) from None
        except (RuntimeError, OSError, ValueError, SafetensorError) as error:
            if is_out_of_memory(error):
                raise
            raise InputError(
                f"CLIP {settings.signature.encoder} cannot be loaded: {error}\n"
                "Check that huggingface.co can be reached, and in a project, `features.clip`."
            ) from None
        self._model.eval()

    def prepare(self, picture: Image) -> Tensor:
        return self._preprocess(picture)

    @torch.inference_mode()
    def encode(self, windows: Tensor) -> np.ndarray:
        """From [N, 1, 3, height, width]."""
        with fast_precision(self._device):
            rows = self._model.encode_image(windows[:, 0].to(self._device))
        return normalize(rows.float().cpu(), dim=1).numpy()

    @torch.inference_mode()
    def encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        require_fit(self._tokenize, texts)
        tokens = self._tokenize(list(texts))
        rows = [self._model.encode_text(batch.to(self._device)) for batch in tokens.split(_TEXTS_AT_ONCE)]
        return normalize(torch.cat(rows), dim=1).cpu().numpy()
