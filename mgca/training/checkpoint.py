"""Checkpoints, from which an interrupted training resumes and ends with the same weights."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mgca.errors import InputError
from mgca.io.storage import CHECKPOINT

History = list[dict[str, float]]  # each finished epoch's mean losses
SECONDS_BETWEEN_SAVES = 30


class Checkpoint:
    """A file with the trainer's tensors, the losses so far, and the state of every random generator."""

    def __init__(self, path: Path, rng: np.random.Generator, device: str) -> None:
        self._path, self._rng, self._device = path, rng, torch.device(device)
        self._saved_at = time.monotonic()

    def load(self) -> tuple[dict[str, Tensor], History]:
        """Restore the generators, and return the rest. A missing or damaged file gives an empty result."""
        try:
            arrays, metadata = CHECKPOINT.load(self._path)
        except InputError:
            return {}, []
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        self._rng.bit_generator.state = metadata["rng"]
        torch.set_rng_state(tensors["rng.cpu"])
        if self._device.type == "cuda" and "rng.cuda" in tensors:
            torch.cuda.set_rng_state(tensors["rng.cuda"], self._device)
        return tensors, metadata["history"]

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= SECONDS_BETWEEN_SAVES

    def save(self, tensors: Mapping[str, Tensor], history: History) -> None:
        generators = {"rng.cpu": torch.get_rng_state()}
        if self._device.type == "cuda":
            generators["rng.cuda"] = torch.cuda.get_rng_state(self._device)
        arrays = {name: tensor.detach().cpu().numpy() for name, tensor in {**tensors, **generators}.items()}
        CHECKPOINT.save(self._path, arrays, rng=self._rng.bit_generator.state, history=history)
        self._saved_at = time.monotonic()


@contextmanager
def checkpoint_for(target: Path, rng: np.random.Generator, device: str) -> Iterator[Checkpoint]:
    """Yield the checkpoint for `target`, and delete it once the training is done.

    A target is named by a hash of its settings, data and code, so only the same training can resume from it.
    """
    path = target.with_suffix(".checkpoint")
    yield Checkpoint(path, rng, device)
    path.unlink(missing_ok=True)
