"""The detector's outputs at every position of a video, before any threshold is applied."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mgca.io.storage import PROPOSALS, Arrays


@dataclass(frozen=True)
class Proposals:
    """A table of proposals, sorted by video. If the model lacks a head, that head's arrays have width 0."""

    video: np.ndarray  # [N], index into the test videos
    start: np.ndarray  # [N], seconds; may lie outside the video
    end: np.ndarray  # [N]
    actionness: np.ndarray  # [N]
    presence: np.ndarray  # [N, 1] with a predictor, else [N, 0]
    base_class: np.ndarray  # [N, K], indices into the split's base classes, the most likely first
    base_probability: np.ndarray  # [N, K]
    extra: dict[str, np.ndarray] = field(default_factory=dict)  # [N, outputs] for each extra head

    @classmethod
    def from_columns(cls, columns: Arrays) -> "Proposals":
        extra = {name.removeprefix("extra."): array for name, array in columns.items() if "." in name}
        built_in = {name: array for name, array in columns.items() if "." not in name}
        return cls(**built_in, extra=extra)

    def columns(self) -> dict[str, np.ndarray]:
        built_in = {name: column for name, column in vars(self).items() if name != "extra"}
        return built_in | {f"extra.{name}": column for name, column in self.extra.items()}

    @classmethod
    def none(cls) -> "Proposals":
        rows, table = np.zeros(0), np.zeros((0, 0))
        return cls(rows.astype(np.int64), rows, rows, rows, table, table.astype(np.int64), table)

    @classmethod
    def join(cls, parts: Sequence["Proposals"]) -> "Proposals":
        tables = [part.columns() for part in parts]
        joined = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
        return cls.from_columns(joined)

    @classmethod
    def load(cls, path: Path) -> "Proposals":
        return cls.from_columns(PROPOSALS.load(path)[0])

    def save(self, path: Path) -> None:
        PROPOSALS.save(path, self.columns())

    def __len__(self) -> int:
        return len(self.video)

    def __getitem__(self, rows: np.ndarray | slice) -> "Proposals":
        return Proposals.from_columns({name: column[rows] for name, column in self.columns().items()})

    @property
    def has_classifier(self) -> bool:
        return self.base_class.shape[1] > 0

    @property
    def aps(self) -> np.ndarray:
        """Return the action presence score, which is 1 if the model has no predictor."""
        return self.presence.prod(axis=1)
