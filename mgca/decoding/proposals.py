"""What the detector says at every position, before any threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from mgca.storage import load_arrays, save_arrays


@dataclass(frozen=True)
class Proposals:
    """In order of video. A head that the model lacks has no columns."""

    video: np.ndarray  # [N], index into the test videos
    start: np.ndarray  # [N], seconds; may lie outside the video
    end: np.ndarray  # [N]
    actionness: np.ndarray  # [N]
    presence: np.ndarray  # [N, 1] with a predictor, else [N, 0]
    base_class: np.ndarray  # [N, K], the likeliest first, as indices into the split's base classes
    base_probability: np.ndarray  # [N, K]

    @classmethod
    def none(cls) -> "Proposals":
        rows, table = np.zeros(0), np.zeros((0, 0))
        return cls(rows.astype(np.int64), rows, rows, rows, table, table.astype(np.int64), table)

    @classmethod
    def join(cls, parts: Sequence["Proposals"]) -> "Proposals":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    @classmethod
    def load(cls, path: Path) -> "Proposals":
        return cls(**load_arrays(path, "proposals")[0])

    def save(self, path: Path) -> None:
        save_arrays(path, "proposals", vars(self))

    def __len__(self) -> int:
        return len(self.video)

    def __getitem__(self, rows: np.ndarray | slice) -> "Proposals":
        return Proposals(**{name: column[rows] for name, column in vars(self).items()})

    @property
    def has_classifier(self) -> bool:
        return self.base_class.shape[1] > 0

    @property
    def aps(self) -> np.ndarray:
        """The action presence score, which is 1 without a predictor."""
        return self.presence.prod(axis=1)
