"""X-CLIP's frozen video encoder (Ni et al., ECCV 2022), trained on Kinetics."""

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import normalize
from torchvision.transforms import v2

from mgca.config.sources import XClipEncoder
from mgca.errors import InputError
from mgca.features.encoders.hub import cached_first
from mgca.precision import fast_precision, has_native_bf16

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # the mean and deviation that it was trained with


class XClip:
    def __init__(self, settings: XClipEncoder, device: str) -> None:
        self._device = torch.device(device)
        try:
            from transformers import XCLIPModel

            self._model = cached_first(
                lambda: XCLIPModel.from_pretrained(settings.model, use_safetensors=True)
            ).eval()
        except ImportError:
            raise InputError("X-CLIP needs transformers. Run `pip install 'transformers>=5,<6'`.") from None
        except (OSError, ValueError) as error:
            raise InputError(
                f"X-CLIP {settings.model} cannot be loaded: {error}\n"
                "Check `features.xclip.model`, and that huggingface.co can be reached."
            ) from None
        self._model.to(self._device)
        vision = self._model.config.vision_config
        if vision.num_frames != settings.window:
            raise InputError(
                f"params.yaml: {settings.model} needs `features.xclip.window: {vision.num_frames}`."
            )
        self.size = vision.image_size
        self.arithmetic = "bfloat16" if has_native_bf16(self._device) else "float32"
        crop = v2.Resize(vision.image_size), v2.CenterCrop(vision.image_size)
        scale = v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(*_IMAGENET)
        self._transform = v2.Compose([*crop, *scale])

    def prepare(self, picture: Image) -> Tensor:
        return self._transform(picture)

    @torch.inference_mode()
    def encode(self, windows: Tensor) -> np.ndarray:
        """[N, frames, 3, height, width] to unit rows."""
        with fast_precision(self._device):
            output = self._model.get_video_features(windows.to(self._device))
        return normalize(output.pooler_output.float(), dim=1).cpu().numpy()
