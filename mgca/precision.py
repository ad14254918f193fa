"""Which precision torch computes in."""

import torch


def has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported()


def computing_type(x: torch.Tensor, bf16: bool) -> torch.dtype:
    """bfloat16 if that is wanted and native where `x` is, and else the type of `x`."""
    return torch.bfloat16 if bf16 and has_native_bf16(x.device) else x.dtype


def fast_precision(device: torch.device, wanted: bool = True) -> torch.autocast:
    """bfloat16 where the device computes in it natively, and float32 elsewhere."""
    kind = "cuda" if device.type == "cuda" else "cpu"
    return torch.autocast(kind, torch.bfloat16, enabled=wanted and has_native_bf16(device))
