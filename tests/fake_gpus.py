"""A stand-in for NVIDIA's driver, and jobs that report what their worker was given. None of it loads torch.

As a program, it is `mgca` on a machine with two GPUs that torch can use, and a third that it cannot.
"""

import os
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from uuid import UUID

from mgca.allowance import usable_threads

GIB = 2**30


def card(name="H100", capability=(9, 0), total=80 * GIB, free=79 * GIB, mode=0, kind="GPU"):
    return SimpleNamespace(**locals())


def libraries(cards, version=13000, status=0):
    """CUDA's and NVML's functions, as cuda.h and nvml.h declare them. There is none to open a context."""

    def writing(value_of):
        def function(answer, *arguments):
            answer[0] = value_of(*arguments)
            return 0

        return function

    def get_name(buffer, _, device):
        buffer.value = cards[device].name.encode()

    def get_handle(name, handle):
        known = {f"{one.kind}-{UUID(int=index)}".encode(): index + 1 for index, one in enumerate(cards)}
        handle[0] = known.get(name)
        return 0 if name in known else 6

    def get_memory(handle, memory):
        one = cards[handle.value - 1]
        memory[:2] = one.total, one.free or 0
        return 4 if one.free is None else 0

    def attribute(number, device):
        return dict(zip((20, 75, 76), (cards[device].mode, *cards[device].capability), strict=True))[number]

    cuda = SimpleNamespace(
        cuInit=lambda _: status,
        cuDriverGetVersion=writing(lambda: version),
        cuDeviceGetCount=writing(lambda: len(cards)),
        cuDeviceGet=writing(lambda index: index),
        cuDeviceGetName=get_name,
        cuDeviceGetAttribute=writing(attribute),
        cuDeviceGetUuid_v2=writing(lambda device: tuple(UUID(int=device).bytes)),
        cuDeviceTotalMem_v2=writing(lambda device: cards[device].total),
    )
    nvml = SimpleNamespace(
        nvmlInit_v2=lambda: 0, nvmlDeviceGetHandleByUUID=get_handle, nvmlDeviceGetMemoryInfo=get_memory
    )
    return lambda name: cuda if "cuda" in name else nvml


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
    from mgca import allowance, devices, nvidia
    from mgca.cli.main import main

    nvidia._library = libraries([card("V100", (7, 0)), card(free=13 * GIB), card()])
    devices._obstacle = lambda gpu: "it is too old." if gpu.name == "V100" else None
    allowance.usable_memory = lambda: 64 * GIB
    main()
