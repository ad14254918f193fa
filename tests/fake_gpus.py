"""Fake GPUs, and a job that reports what its worker was given. Importing this does not import torch.

As a program, it is `mgca` on a machine with two GPUs that torch can use, and a third that it cannot.
"""

import os
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from mgca.resources import usable_threads

GIB = 2**30
WHEEL = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]


def card(name="H100", capability=(9, 0), total=80 * GIB, free=79 * GIB, mode=0, kind="GPU"):
    return SimpleNamespace(**locals())


def install(patch, cards, driver=13000, status=0, cuda="13.0", wheel=WHEEL, order=None):
    """Fake NVML and torch.cuda with `patch(object, name, value)`. CUDA shows the cards listed in `order`."""
    import pynvml
    import torch

    visible = range(len(cards)) if order is None else order

    def init():
        if status:
            raise pynvml.NVMLError(status)

    def handle_by_uuid(uuid):
        kind, _, index = uuid.partition("-")
        if cards[int(index)].kind != kind:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return cards[int(index)]

    def memory_info(handle):
        if handle.free is None:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return handle

    def properties(index):
        gpu = cards[visible[index]]
        major, minor = gpu.capability
        return SimpleNamespace(
            name=gpu.name, major=major, minor=minor, uuid=visible[index], total_memory=gpu.total
        )

    patch(pynvml, "nvmlInit", init)
    patch(pynvml, "nvmlSystemGetCudaDriverVersion", lambda: driver)
    patch(pynvml, "nvmlDeviceGetCount", lambda: len(cards))
    patch(pynvml, "nvmlDeviceGetHandleByIndex", lambda index: cards[index])
    patch(pynvml, "nvmlDeviceGetHandleByUUID", handle_by_uuid)
    patch(pynvml, "nvmlDeviceGetName", lambda handle: handle.name)
    patch(pynvml, "nvmlDeviceGetCudaComputeCapability", lambda handle: handle.capability)
    patch(pynvml, "nvmlDeviceGetComputeMode", lambda handle: handle.mode)
    patch(pynvml, "nvmlDeviceGetMemoryInfo", memory_info)
    patch(torch.version, "cuda", cuda)
    patch(torch.cuda, "is_available", lambda: not status and cuda and driver // 1000 >= int(float(cuda)))
    patch(torch.cuda, "device_count", lambda: len(visible))
    patch(torch.cuda, "get_device_properties", properties)
    patch(torch.cuda, "get_arch_list", lambda: wheel)


_first_seen = {}


@dataclass(frozen=True)
class Report:
    """It waits until `together` of its kind have begun, and runs out of memory with less than `needs`."""

    folder: Path
    number: int
    together: int = 1
    needs: float = 0
    ticks: int = 0

    def __call__(self, worker):
        visible = os.environ["CUDA_VISIBLE_DEVICES"]
        first_seen = _first_seen.setdefault("gpu", visible)
        if worker.share < self.needs:
            raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")
        self.folder.mkdir(exist_ok=True)
        (self.folder / str(self.number)).touch()
        deadline = time.monotonic() + 60
        while len(list(self.folder.iterdir())) < self.together:
            assert time.monotonic() < deadline, "the jobs did not run at once"
            time.sleep(0.02)
        return SimpleNamespace(
            number=self.number,
            device=worker.device,
            share=worker.share,
            visible=visible,
            first_seen=first_seen,
            threads=usable_threads(1000),
            process=os.getpid(),
        )


if __name__ == "__main__":
    from mgca import resources
    from mgca.cli.main import main

    install(setattr, [card("V100", (7, 0)), card(free=13 * GIB), card()])
    resources.usable_memory = lambda: 64 * GIB
    main()
