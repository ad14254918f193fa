"""Find the GPUs that torch can use, and explain why it cannot use the others.

NVML is asked first, so that a machine without a GPU never imports torch. Torch then lists the GPUs, since
only CUDA applies `CUDA_VISIBLE_DEVICES`. Neither step opens a CUDA context.
"""

import os
import re
import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pynvml

from mgca.errors import InputError

_NO_DRIVER = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
_printed: set[str] = set()


@dataclass(frozen=True)
class Gpu:
    index: int  # among the visible GPUs
    name: str
    memory: int  # free bytes, or total bytes if NVML does not report them
    is_exclusive: bool = False  # whether it accepts only one process at a time


def print_once(line: str) -> None:
    """Print a line to stderr unless it was printed before."""
    if line not in _printed:
        _printed.add(line)
        print(line, file=sys.stderr, flush=True)


def _count_nvidia_gpus(problems: list[str]) -> int:
    try:
        pynvml.nvmlInit()
        return pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        if error.value not in _NO_DRIVER:
            problems.append(f"The NVIDIA driver fails ({error}). Restart the machine, or reinstall it.")
        return 0


def _torch_has_rocm() -> bool:
    spec = find_spec("torch")
    return bool(spec and spec.origin and (Path(spec.origin).parent / "lib/libtorch_hip.so").exists())


def _explain(name: str, capability: tuple[int, int], reason: str) -> str:
    """Say what to install. Torch's cu126 builds support capabilities 5.0 to 9.0, and cu130 from 7.5 up."""
    driver = pynvml.nvmlSystemGetCudaDriverVersion() // 1000
    is_outdated = driver < (13 if capability >= (10, 0) else 12)
    build = "cu130" if capability >= (7, 5) and (driver >= 13 or is_outdated) else "cu126"
    action = "Update the NVIDIA driver to 580 or later, and install" if is_outdated else "Install"
    fix = f"{action} the {build} builds of torch and torchvision, as pytorch.org/get-started shows."
    if capability < (5, 0):
        fix = "No build of torch supports it."
    return f"{name} cannot be used: {reason}. {fix}"


def _explain_first_gpu(reason: str) -> str:
    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(0)
        return _explain(
            pynvml.nvmlDeviceGetName(handle), pynvml.nvmlDeviceGetCudaComputeCapability(handle), reason
        )
    except pynvml.NVMLError as error:
        return f"The GPU cannot be used: {reason}, and the driver reports {error}. Check it with nvidia-smi."


def _has_kernels(capability: tuple[int, int], architectures: Sequence[str]) -> bool:
    """Machine code (sm) runs on later GPUs of its generation, and PTX (compute) on all later GPUs."""
    return any(
        (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0])
        for kind, major, minor in re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(architectures))
    )


def _describe(index: int, name: str, uuid: object, memory: int) -> Gpu:
    """Add what NVML knows about the GPU or MIG instance. Torch would open a context to get free memory."""
    is_exclusive = False
    for prefix in ("GPU", "MIG"):
        with suppress(pynvml.NVMLError):
            handle = pynvml.nvmlDeviceGetHandleByUUID(f"{prefix}-{uuid}")
            with suppress(pynvml.NVMLError):  # Some GPUs report only one of the two.
                memory = min(memory, pynvml.nvmlDeviceGetMemoryInfo(handle).free)
            is_exclusive = pynvml.nvmlDeviceGetComputeMode(handle) != pynvml.NVML_COMPUTEMODE_DEFAULT
    return Gpu(index, name, memory, is_exclusive)


def _list_gpus(has_nvidia: bool, problems: list[str]) -> list[Gpu]:
    """Return the visible GPUs that torch can use, and add a message to `problems` for the others."""
    import torch

    gpus = []
    with warnings.catch_warnings(record=True, action="always") as caught:
        for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
            device = torch.cuda.get_device_properties(index)
            capability = device.major, device.minor
            if not has_nvidia or _has_kernels(capability, torch.cuda.get_arch_list()):
                gpus.append(_describe(index, device.name, device.uuid, device.total_memory))
            else:
                reason = f"this torch has no kernels for compute capability {device.major}.{device.minor}"
                problems.append(_explain(device.name, capability, reason))
    if has_nvidia and not gpus and not problems:
        reason = f"torch {torch.__version__} is built without CUDA"
        if torch.version.cuda:
            details = "".join(f" ({warning.message})" for warning in caught)
            reason = f"torch cannot start CUDA {torch.version.cuda}{details}"
        if torch.version.cuda and not caught and "CUDA_VISIBLE_DEVICES" in os.environ:
            problems.append("CUDA_VISIBLE_DEVICES matches no GPU. Correct it, or unset it.")
        else:
            problems.append(_explain_first_gpu(reason))
    return gpus


def usable_gpus(choice: str) -> list[Gpu]:
    """Return the GPUs for a `device` setting. Under `cuda`, it is an error if there are none."""
    gpus: list[Gpu] = []
    problems: list[str] = []
    if choice != "cpu" and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
        has_nvidia = _count_nvidia_gpus(problems) > 0
        if has_nvidia or choice == "cuda" or _torch_has_rocm():
            gpus = _list_gpus(has_nvidia, problems)
    if choice == "cuda" and not gpus:
        advice = problems[0] if problems else "Set it to auto."
        raise InputError(f"The device is set to cuda, but torch finds no CUDA device. {advice}")
    for problem in problems:
        print_once(f"warning: {problem}")
    return gpus


def print_devices(gpus: Sequence[Gpu], detail: str = "") -> None:
    counts = Counter(gpu.name for gpu in gpus)
    names = [f"{count} × {name}" if count > 1 else name for name, count in counts.items()]
    print_once(f"Device: {', '.join(names) or 'CPU'}{detail}")


def find_devices(choice: str) -> list[str]:
    """Return every usable GPU, or else the CPU, and print the name of the first."""
    gpus = usable_gpus(choice)
    print_devices(gpus[:1])
    return [f"cuda:{gpu.index}" for gpu in gpus] or ["cpu"]


def visibility_variables(indices: Iterable[int]) -> dict[str, str]:
    """Return the environment variables that leave only these of the visible GPUs visible."""
    name = "HIP_VISIBLE_DEVICES" if "HIP_VISIBLE_DEVICES" in os.environ else "CUDA_VISIBLE_DEVICES"
    visible = os.environ[name].split(",") if name in os.environ else None  # indices or UUIDs
    chosen = [visible[index].strip() if visible else str(index) for index in indices]
    return {name: ",".join(chosen) or "-1"}  # Windows treats an empty variable as unset.
