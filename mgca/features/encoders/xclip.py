"""X-CLIP's frozen video encoder (Ni et al., ECCV 2022), which was trained on Kinetics."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from torchvision.transforms import v2

from mgca.config.sources import XClipEncoder
from mgca.errors import InputError
from mgca.features.encoders.torch_clip import offline_first, torch_arithmetic
from mgca.precision import fast_precision

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class XClip:
    def __init__(self, settings: XClipEncoder, device: str) -> None:
        try:
            from transformers import XCLIPModel

            model = offline_first(lambda: XCLIPModel.from_pretrained(settings.model, use_safetensors=True))
        except ImportError:
            raise InputError("X-CLIP needs transformers. Run `pip install 'transformers>=5,<6'`.") from None
        except (OSError, ValueError) as error:
            raise InputError(
                f"X-CLIP {settings.model} cannot be loaded: {error}\n"
                "Check `features.xclip.model`, and that huggingface.co can be reached."
            ) from None
        self._device = torch.device(device)
        self._model = model.eval().to(self._device)
        window = self._model.config.vision_config.num_frames
        if window != settings.window:
            raise InputError(f"params.yaml: {settings.model} needs `features.xclip.window: {window}`.")
        self.size = self._model.config.vision_config.image_size
        self.arithmetic = torch_arithmetic(device)
        crop = v2.Resize(self.size), v2.CenterCrop(self.size)
        to_tensor = v2.ToImage(), v2.ToDtype(torch.float32, scale=True)
        self.prepare = v2.Compose([*crop, *to_tensor, v2.Normalize(_IMAGENET_MEAN, _IMAGENET_STD)])

    @torch.inference_mode()
    def encode(self, windows: Tensor) -> np.ndarray:
        """Turn [N, frames, 3, size, size] windows into [N, D] unit features."""
        with fast_precision(self._device):
            output = self._model.get_video_features(windows.to(self._device))
        return normalize(output.pooler_output.float(), dim=1).cpu().numpy()
