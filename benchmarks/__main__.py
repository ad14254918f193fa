"""Prints the benchmarks' results as Markdown."""

from math import prod
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import plain, workloads
from benchmarks.extraction import frames_a_second
from benchmarks.scaling import scaling
from benchmarks.timing import Workload, against_plain, multiply_rate, race, types_on
from mgca.devices import find_devices
from mgca.scoring.average_precision import average_precision


def _convolution_backward(out: list[int], _: object, kernel: list[int], *others: Any, **__: object) -> int:
    return 2 * prod(out) * prod(kernel[1:]) * sum(others[-1][:2])


# torch's counter overlooks groups in the first, and does not know the second.
_FLOPS = {
    torch.ops.aten.convolution_backward: _convolution_backward,
    torch.ops.mkldnn._linear_pointwise: lambda x, weight, *_, **__: 2 * prod(x) * weight[0],
}


def _line(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def _header(*cells: str) -> None:
    print()
    _line(*cells)
    _line("---", *["--:"] * (len(cells) - 1))


def _compare(title: str, workload: Workload, count: int, device: str, rates: dict[str, float]) -> None:
    with FlopCounterMode(display=False, custom_mapping=_FLOPS) as counter:
        workload(device, False, True)()
    times = against_plain(workload, count, device)
    for name, rate in rates.items():
        limit = counter.get_total_flops() / count / rate
        ours, baseline = times[name], times["plain"]
        _line(
            f"{title}, {name}",
            f"{baseline:.3f} s",
            f"{ours:.3f} s",
            f"{baseline / ours:.1f}×",
            f"{limit:.3f} s",
        )


def main() -> None:
    device = find_devices("auto")[0]
    rates = {name: multiply_rate(device, dtype) for name, dtype in types_on(device).items()}
    where = (
        f"CPU, {torch.get_num_threads()} threads" if device == "cpu" else torch.cuda.get_device_name(device)
    )
    print(
        f"{where}; torch {torch.__version__}; GFLOP/s:",
        *(f"{k} {rate / 1e9:.0f}" for k, rate in rates.items()),
    )

    _header("work", "plain", "tuned", "speed-up", "arithmetic alone")
    _compare("training step", workloads.training, len(workloads.TRAINING_BATCHES), device, rates)
    _compare(
        "features to detections, a video", workloads.detection, len(workloads.TEST_LENGTHS), device, rates
    )
    (truth, found), tiou = workloads.scoring_inputs(), workloads.PARAMS.scoring.tiou
    baseline, ours = race(
        {
            "plain": lambda: plain.mean_ap(truth, found, tiou),
            "tuned": lambda: average_precision(truth, found, 5, tiou),
        }
    ).values()
    _line("mAP of 40,000 detections", f"{baseline:.3f} s", f"{ours:.3f} s", f"{baseline / ours:.1f}×", "")

    _header("CLIP ViT-B/16", "frames a second")
    for name, rate in frames_a_second(device).items():
        _line(name, f"{rate:.1f}")

    _header("work", "time", "peak memory")
    for name, time, memory in scaling(device):
        _line(name, f"{time:.2f} s", f"{memory:.2f} GB")


if __name__ == "__main__":
    main()
