"""Mixed precision: torch computes in bfloat16 where the device does so natively, and in float32 elsewhere."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel


def has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported()


@contextmanager
def fast_precision(device: torch.device, enabled: bool = True) -> Iterator[None]:
    """Autocast to bfloat16 if that is native. Attention avoids cuDNN, which plans anew for each shape."""
    kernels = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    with (
        torch.autocast(device.type, torch.bfloat16, enabled and has_native_bf16(device)),
        sdpa_kernel(kernels),
    ):
        yield
