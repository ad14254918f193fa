"""Stopwatches."""

import time
from collections.abc import Callable, Mapping

import torch

from mgca.precision import has_native_bf16

_ROUNDS = 3
Workload = Callable[
    [str, bool, bool], Callable[[], object]
]  # takes the device, bf16, and whether it is tuned


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def race(runners: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """Each one's best time after a warm-up. They take turns, so that a slow spell hits them alike."""
    rounds = [{name: seconds(work) for name, work in runners.items()} for _ in range(1 + _ROUNDS)]
    return {name: min(times[name] for times in rounds[1:]) for name in runners}


def types_on(device: str) -> dict[str, torch.dtype]:
    return {"fp32": torch.float32} | (
        {"bf16": torch.bfloat16} if has_native_bf16(torch.device(device)) else {}
    )


def against_plain(workload: Workload, count: int, device: str) -> dict[str, float]:
    """The seconds for each of `count` items: of "plain", and of ours in each type that the device has.

    By default a GPU convolves in TF32 and multiplies matrices in full float32. The baseline's linear layers
    are convolutions, so ours get TF32 too.
    """
    runners = {"plain": workload(device, False, False)}
    runners |= {name: workload(device, name == "bf16", True) for name in types_on(device)}
    before, torch.backends.cuda.matmul.allow_tf32 = torch.backends.cuda.matmul.allow_tf32, True
    try:
        return {name: time / count for name, time in race(runners).items()}
    finally:
        torch.backends.cuda.matmul.allow_tf32 = before


def multiply_rate(device: str, dtype: torch.dtype) -> float:
    """In FLOP/s: the better of a large matrix product and the same product as a convolution."""
    size = 2048 if device == "cpu" else 8192
    matrix = torch.rand(size, size, device=device, dtype=dtype)
    picture, kernel = matrix[None, None].permute(0, 3, 1, 2), matrix[..., None, None]
    times = race({"product": lambda: matrix @ matrix, "convolution": lambda: torch.conv2d(picture, kernel)})
    return 2 * size**3 / min(times.values())
