"""The steps of a video that are encoded so far, kept so that a run that is killed can carry on."""

import time
from pathlib import Path

import numpy as np

from mgca.io.storage import ARRAY
from mgca.run.reuse import is_stored

_SECONDS_BETWEEN = 20


class UnfinishedFeatures:
    """The steps are saved in parts beside `target`, each named after its first step.

    With no target, nothing is kept.
    """

    def __init__(self, target: Path | None) -> None:
        self._target, self._saved_at = target, time.monotonic()
        self._parts: dict[Path, np.ndarray] = {}
        self._unsaved: list[np.ndarray] = []
        while (file := self._next_file()) and is_stored(file):
            self._parts[file] = ARRAY.load(file)[0]["values"]

    def _next_file(self) -> Path | None:
        return self._target and self._target.with_suffix(f".{self.saved_steps}.safetensors")

    @property
    def saved_steps(self) -> int:
        return sum(map(len, self._parts.values()))

    @property
    def tiles(self) -> int:
        """How many tiles each saved step has, or 0 if none is saved."""
        return next((part.shape[1] for part in self._parts.values()), 0)

    def add(self, values: np.ndarray) -> None:
        """The next steps, as [steps, tiles, D]."""
        self._unsaved.append(values)
        if time.monotonic() - self._saved_at >= _SECONDS_BETWEEN and (file := self._next_file()):
            self._parts[file] = np.concatenate(self._unsaved)
            ARRAY.save(file, {"values": self._parts[file]})
            self._unsaved, self._saved_at = [], time.monotonic()

    def values(self) -> np.ndarray:
        return np.concatenate([*self._parts.values(), *self._unsaved])

    def remove(self) -> None:
        for file in self._parts:
            file.unlink(missing_ok=True)
