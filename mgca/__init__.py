"""Open-vocabulary temporal action localization with MGCA-Net."""

import os
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mgca.detect.api import ActionFinder

# Idle threads of OpenMP (torch) and OpenBLAS (NumPy) would spin, which wastes most of a busy machine's time.
# Each library reads its variable once, when it is loaded.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


def load(
    path: str | PathLike[str] | None = None,
    device: str = "auto",
    trust: bool = False,
    encoder: str | None = None,
) -> "ActionFinder":
    """Load a model file, or CLIP alone if no path is given. `trust` lets a file load any code or encoder."""
    from mgca.detect.api import ActionFinder

    return ActionFinder(path, device, trust, encoder)


def train(
    folder: str | PathLike[str],
    output: str | PathLike[str],
    params: str | PathLike[str] | None = None,
    device: str | None = None,
    encoder: str | None = None,
) -> "ActionFinder":
    """Train a model on a dataset's folder, as `mgca train` does. Its `card.scorecard` holds the scores."""
    from mgca.config.shipped import load_folder_params
    from mgca.folder.train import train_on_folder

    settings = load_folder_params(None if params is None else Path(params))
    device = device or settings.declared.device
    train_on_folder(Path(folder), Path(output), settings, device, encoder)
    return load(output, device, trust=True)
