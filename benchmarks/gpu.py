"""On a GPU: runs the CUDA tests, and writes the GPU's rows of docs/performance.md to work/gpu.md."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks import workloads
from benchmarks.extraction import frames_a_second
from benchmarks.thumos import time_jobs
from benchmarks.timing import against_plain
from mgca.devices import find_devices
from mgca.errors import InputError, exit_on_bad_input
from mgca.io.files import write_text

_TABLE = Path("work/gpu.md")
_TESTS = [sys.executable, "-m", "pytest", "-q", "-m", "cuda"]


def rows(device: str) -> Iterator[tuple[str, str, str]]:
    """The work, its figure and its aim. The workers go first, while this process holds none of the GPU."""
    with tempfile.TemporaryDirectory() as folder:
        jobs = time_jobs(workloads.PARAMS, Path(folder))
    yield "one whole training, in a fresh process", f"{jobs.alone:.0f} s", ""
    yield f"{jobs.workers} whole trainings at once, projected", f"{jobs.together:.0f} s", ""
    work = (
        f"all tables, projected: {jobs.detectors} detectors, the projections and inference, but no decoding"
    )
    yield work, f"{jobs.tables / 60:.0f} min", "60 min"
    for title, workload, count, aim in (
        ("training step", workloads.training, len(workloads.TRAINING_BATCHES), "6×"),
        ("features to detections, a video", workloads.detection, len(workloads.TEST_LENGTHS), "20×"),
    ):
        times = against_plain(workload, count, device)
        plain = times.pop("plain")
        yield f"{title}, plain", f"{1e3 * plain:.1f} ms", ""
        for name, time in times.items():
            yield f"{title}, {name}", f"{1e3 * time:.1f} ms, {plain / time:.1f}×", aim * (name == "bf16")
    for name, rate in frames_a_second(device).items():
        yield f"CLIP ViT-B/16, {name}", f"{rate:.0f} frames a second", ""


def main() -> int:
    try:
        devices = find_devices("cuda")
    except InputError as error:
        sys.exit(f"{str(error).removesuffix(' Set it to auto.')} `make bench` measures without one.")
    status = subprocess.run(_TESTS, check=False).returncode
    lines = [
        f"{len(devices)} × {torch.cuda.get_device_name(devices[0])}, with torch {torch.__version__}.",
        "In float32, both sides multiply in TF32.",
        "Speed-ups are over the plain baseline, and their aims are over the authors' code.",
        "",
        "| work | measured | aim |",
        "|---|--:|--:|",
        f"| the CUDA tests | {'**fail**' if status else 'pass'} | pass |",
    ]
    write_text(_TABLE, "\n".join(lines) + "\n")
    with exit_on_bad_input():
        try:
            for row in rows(devices[0]):
                lines.append(f"| {' | '.join(row)} |")
                write_text(_TABLE, "\n".join(lines) + "\n")  # so that a failure keeps the rows before it
        finally:
            print("", *lines, "", f"Written to {_TABLE}", sep="\n")
    return status


if __name__ == "__main__":
    sys.exit(main())
