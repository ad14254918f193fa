"""Which devices to compute on, and why not a GPU that is there. Torch is loaded only beside a GPU."""

import os
import re
import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path

from mgca import nvidia
from mgca.errors import InputError
from mgca.nvidia import Gpu

_INSTALL = "the {} builds of torch and torchvision, as pytorch.org/get-started shows"
_said: set[str] = set()
_is_worker = False


def say_once(line: str) -> None:
    """A worker says nothing: its parent has."""
    if line not in _said and not _is_worker:
        _said.add(line)
        print(line, file=sys.stderr, flush=True)


def _remedy(gpu: Gpu) -> str:
    """Torch's builds for CUDA 12.6 run on capabilities 5.0 to 9.0, and those for CUDA 13 from 7.5 on."""
    needed = 13 if gpu.capability >= (10, 0) else 12
    if gpu.capability < (5, 0):
        return "No build of torch supports it."
    if nvidia.newest_cuda() < needed:
        driver = "Update the NVIDIA driver to 580 or later"
        return f"{driver}, and install {_INSTALL.format('cu126' if gpu.capability < (7, 5) else 'cu130')}."
    is_recent = gpu.capability >= (7, 5) and nvidia.newest_cuda() >= 13
    return f"Install {_INSTALL.format('cu130' if is_recent else 'cu126')}."


def _has_kernels(capability: tuple[int, int], architectures: Sequence[str]) -> bool:
    """Machine code (sm) runs on later GPUs of its generation, and PTX (compute) on all later ones."""
    return any(
        (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0])
        for kind, major, minor in re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(architectures))
    )


def _obstacle(gpu: Gpu) -> str | None:
    import torch

    if not torch.version.cuda:
        return f"torch {torch.__version__} is built without CUDA. {_remedy(gpu)}"
    if (newest := nvidia.newest_cuda()) < int(torch.version.cuda.partition(".")[0]):
        return f"its driver runs CUDA {newest}, and this torch needs {torch.version.cuda}. {_remedy(gpu)}"
    with warnings.catch_warnings(record=True, action="always") as complaints:
        if not torch.cuda.is_available():
            return " ".join(["torch cannot start CUDA.", *(str(one.message) for one in complaints)])
    if not _has_kernels(gpu.capability, torch.cuda.get_arch_list()):
        capability = ".".join(map(str, gpu.capability))
        return f"this torch has no kernels for compute capability {capability}. {_remedy(gpu)}"
    return None


def _amd_gpus() -> list[Gpu]:
    """A torch that is built for ROCm calls them cuda too."""
    spec = find_spec("torch")
    if not (spec and spec.origin and Path(spec.origin).with_name("lib").joinpath("libtorch_hip.so").exists()):
        return []
    import torch

    found = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    return [Gpu(index, one.name, one.total_memory) for index, one in enumerate(found)]


def usable_gpus(choice: str) -> list[Gpu]:
    """None for `cpu`. A GPU that torch cannot use gets a warning, and `cuda` without any is an error."""
    if choice == "cpu":
        return []
    try:
        obstacles = {gpu: _obstacle(gpu) for gpu in nvidia.visible_gpus()}
        faults = [f"{gpu.name} cannot be used: {why}" for gpu, why in obstacles.items() if why]
    except nvidia.DriverError as error:
        obstacles, faults = (
            {},
            [f"The NVIDIA driver fails with {error}. Restart the machine, or reinstall it."],
        )
    gpus = _amd_gpus() or [gpu for gpu, why in obstacles.items() if not why]
    if choice == "cuda" and not gpus:
        why = f". {faults[0]}" if faults else ". Set it to auto."
        raise InputError(f"The device is set to cuda, but torch finds no CUDA device{why}")
    for fault in faults:
        say_once(f"warning: {fault}")
    return gpus


def say_device(gpus: Sequence[Gpu], detail: str = "") -> None:
    names = [f"{count} × " * (count > 1) + name for name, count in Counter(gpu.name for gpu in gpus).items()]
    say_once(f"Device: {', '.join(names) or 'CPU'}{detail}")


def find_devices(choice: str) -> list[str]:
    """Every usable GPU, or else the CPU. The first, which the caller computes on, is named on stderr."""
    gpus = usable_gpus(choice)
    say_device(gpus[:1])
    return [f"cuda:{gpu.index}" for gpu in gpus] or ["cpu"]


def seeing_only(indices: Iterable[int]) -> dict[str, str]:
    """The environment in which only these of the GPUs that are visible now are."""
    name = "HIP_VISIBLE_DEVICES" if "HIP_VISIBLE_DEVICES" in os.environ else "CUDA_VISIBLE_DEVICES"
    listed = os.environ[name].split(",") if name in os.environ else None  # numbers, UUIDs or MIG instances
    own = [listed[index].strip() if listed else str(index) for index in indices]
    return {name: ",".join(own) or "-1"}  # Windows takes an empty variable for none


def become_worker(environment: dict[str, str]) -> None:
    """Before anything starts CUDA, which reads the environment once.

    Naming the device is not enough: torch's optimizers, for one, open a context on the first visible GPU.
    """
    global _is_worker
    _is_worker = True
    os.environ.update(environment)
