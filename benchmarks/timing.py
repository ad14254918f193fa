"""Time rows in this checkout, and optionally in an earlier commit, as a Markdown table."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.project import ROOT, Cost, Project, measure
from benchmarks.rows import ROWS, Trial

GPU_REPORT = Path("work/gpu.md")
# A GPU gets more work, so that start-up stays a small part. Only the last row needs CLIP's weights.
_GPU_SCALES: dict[str, float] = {
    "train-bf16": 30,
    "train-fp32": 30,
    "train-custom": 3,
    "infer": 3,
    "features": 2,
}


def _cell(figures: Sequence[float]) -> str:
    if len(figures) == 1:
        return f"{figures[0]:.2f}"
    before, after = figures
    return f"{before:.2f} → {after:.2f} ({after / before:.2f}×)"


def time_rows(
    scales: dict[str, float], device: str, rounds: int, against: str | None = None
) -> Iterator[str]:
    """Yield the table's lines as they are measured. `scales` gives each row's amount of work.

    The projects take turns, so that a slow spell of the machine hits both. The fastest round counts.
    """
    with TemporaryDirectory() as scratch:
        projects = [Project(Path(scratch, "checkout"), None, device)]
        if against:
            projects.insert(0, Project(Path(scratch, "earlier"), against, device))
            yield f"Each cell goes from {against} to this checkout.\n"
        yield "| row | wall time, s | processor time, s | peak memory, GB |\n|---|--:|--:|--:|"
        for name, scale in scales.items():
            inputs = Path(scratch, name)
            inputs.mkdir()
            costs: dict[Project, list[Cost]] = {project: [] for project in projects}
            for number in range(rounds):
                for project in projects:
                    command = ROWS[name](Trial(project, inputs, number, scale))
                    costs[project].append(measure(command, project.folder, project.variables))
            fastest = [min(costs[project]) for project in projects]
            cells = [_cell(figures) for figures in zip(*fastest, strict=True)]
            title = name if scale == 1 else f"{name} × {scale:g}"
            yield f"| {title} | {' | '.join(cells)} |"


def write_gpu_report() -> None:
    """Run the CUDA tests and time the GPU. Each line is saved at once, so a failure loses no earlier row."""
    import torch

    if not torch.cuda.is_available():
        sys.exit("error: torch cannot use a GPU here. `make bench` measures without one.")
    status = subprocess.run([sys.executable, "-m", "pytest", "-q", "-m", "cuda"], cwd=ROOT).returncode
    GPU_REPORT.parent.mkdir(exist_ok=True)
    with GPU_REPORT.open("w", encoding="utf-8", buffering=1) as report:
        print(f"{torch.cuda.get_device_name()}, with torch {torch.__version__}.", file=report)
        print(f"The CUDA tests {'fail' if status else 'pass'}.\n", file=report)
        for line in time_rows(_GPU_SCALES, "cuda", rounds=1):
            print(line, flush=True)
            print(line, file=report)
    print(f"Written to {GPU_REPORT}")
    sys.exit(status)
