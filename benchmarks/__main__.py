"""Prints the benchmarks' results as Markdown."""

from collections.abc import Callable

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import plain, workloads
from benchmarks.extraction import frames_a_second
from benchmarks.scaling import scaling
from benchmarks.timing import multiply_rate, race
from mgca.devices import find_devices
from mgca.precision import has_native_bf16
from mgca.scoring.average_precision import average_precision

Workload = Callable[[str, bool, bool], Callable[[], object]]


def _line(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def _header(*cells: str) -> None:
    print()
    _line(*cells)
    _line("---", *["--:"] * (len(cells) - 1))


def _compare(title: str, workload: Workload, count: int, device: str, rates: dict[str, float]) -> None:
    runners = {"plain": workload(device, False, False)}
    runners |= {name: workload(device, name == "bf16", True) for name in rates}
    with FlopCounterMode(display=False) as counter:
        runners["fp32"]()
    times = {name: time / count for name, time in race(runners).items()}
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
    types = {"fp32": torch.float32} | (
        {"bf16": torch.bfloat16} if has_native_bf16(torch.device(device)) else {}
    )
    rates = {name: multiply_rate(device, dtype) for name, dtype in types.items()}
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
