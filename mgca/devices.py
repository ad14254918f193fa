"""Which devices to compute on. Torch, which takes seconds to load, is asked only beside an NVIDIA driver."""

import ctypes
import sys

from mgca.errors import InputError


def _has_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def find_devices(choice: str) -> list[str]:
    """Every CUDA device for `auto` or `cuda`; the CPU for `cpu`, or for `auto` on a machine without one."""
    gpus = 0
    if choice != "cpu" and _has_driver():
        import torch

        gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if choice == "cuda" and not gpus:
        raise InputError("The device is set to cuda, but torch finds no CUDA device. Set it to auto.")
    return [f"cuda:{index}" for index in range(gpus)] or ["cpu"]
