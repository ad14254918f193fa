"""What NVIDIA's driver says of the GPUs that this process may see. Asking it opens no context on any.

The driver, and not `nvidia-smi`, applies `CUDA_VISIBLE_DEVICES` and knows the order that torch will see.
"""

import ctypes
import sys
from dataclasses import dataclass
from typing import Any
from uuid import UUID

_CUDA, _NVML = (
    ("nvcuda.dll", "nvml.dll") if sys.platform == "win32" else ("libcuda.so.1", "libnvidia-ml.so.1")
)
_STUB_LIBRARY, _NO_DEVICE = 34, 100  # of CUresult
_COMPUTE_MODE, _MAJOR, _MINOR = 20, 75, 76  # of CUdevice_attribute


class DriverError(Exception):
    """A driver is installed, and does not work."""


@dataclass(frozen=True)
class Gpu:
    index: int  # among the visible ones
    name: str
    memory: int  # in bytes: what is free, or all of it where the driver does not tell
    capability: tuple[int, int] = (0, 0)
    is_exclusive: bool = False  # takes one process at a time


def _library(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name)
    except OSError:
        return None


def _answer(function: Any, *arguments: int, kind: Any = ctypes.c_int) -> Any:
    """Of a function that writes it through its first argument."""
    answer = (kind * 1)()
    if status := function(answer, *arguments):
        raise DriverError(f"CUDA error {status}")
    return answer[0]


def _free_memory(uuid: UUID) -> int | None:
    """From NVML, since CUDA tells only within a context."""
    handle, memory = ctypes.c_void_p(), (ctypes.c_ulonglong * 3)()  # total, free and used
    if not (nvml := _library(_NVML)) or nvml.nvmlInit_v2():
        return None
    for prefix in ("GPU", "MIG"):
        if not nvml.nvmlDeviceGetHandleByUUID(f"{prefix}-{uuid}".encode(), ctypes.pointer(handle)):
            return None if nvml.nvmlDeviceGetMemoryInfo(handle, memory) else memory[1]
    return None


def _gpu(cuda: ctypes.CDLL, index: int) -> Gpu:
    device, name = _answer(cuda.cuDeviceGet, index), ctypes.create_string_buffer(256)
    cuda.cuDeviceGetName(name, len(name), device)
    mode, major, minor = (
        _answer(cuda.cuDeviceGetAttribute, one, device) for one in (_COMPUTE_MODE, _MAJOR, _MINOR)
    )
    get_uuid = getattr(cuda, "cuDeviceGetUuid_v2", None) or cuda.cuDeviceGetUuid  # which knows no MIG
    free = _free_memory(UUID(bytes=bytes(_answer(get_uuid, device, kind=ctypes.c_ubyte * 16))))
    memory = _answer(cuda.cuDeviceTotalMem_v2, device, kind=ctypes.c_size_t) if free is None else free
    return Gpu(index, name.value.decode(), memory, (major, minor), mode != 0)


def visible_gpus() -> list[Gpu]:
    if not (cuda := _library(_CUDA)) or (status := cuda.cuInit(0)) in (_STUB_LIBRARY, _NO_DEVICE):
        return []
    if status:
        raise DriverError(f"CUDA error {status}")
    return [_gpu(cuda, index) for index in range(_answer(cuda.cuDeviceGetCount))]


def newest_cuda() -> int:
    """The major version of CUDA that the driver runs."""
    return _answer(cuda.cuDriverGetVersion) // 1000 if (cuda := _library(_CUDA)) else 0
