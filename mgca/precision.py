"""Which precision torch computes in."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel


def has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported()


def computing_type(x: torch.Tensor, bf16: bool) -> torch.dtype:
    """bfloat16 if that is wanted and native where `x` is, and else the type of `x`."""
    return torch.bfloat16 if bf16 and has_native_bf16(x.device) else x.dtype


@contextmanager
def fast_precision(device: torch.device, wanted: bool = True) -> Iterator[None]:
    """bfloat16 where the device computes in it natively, and float32 elsewhere.

    Attention then stays away from cuDNN, which would build a plan for each new shape.
    """
    kind = "cuda" if device.type == "cuda" else "cpu"
    kernels = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    with (
        torch.autocast(kind, torch.bfloat16, enabled=wanted and has_native_bf16(device)),
        sdpa_kernel(kernels),
    ):
        yield
