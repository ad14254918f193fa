"""A table's results over splits, as stored in metrics/<dataset>/details/."""

from pathlib import Path
from typing import Literal

from mgca.config.settings import Frozen, Task
from mgca.io.files import read_text, write_json

UNLISTED = "default"  # stands for the default setup of a task, where no row lends it a name


class Measure(Frozen):
    """A mean AP in percent. With one split there is no spread, so `std` and `ci95` are None."""

    mean: float
    std: float | None  # over splits
    diff: float  # from the row that it is compared with, split by split
    ci95: float | None  # `diff` ± this is its 95% interval
    by_split: dict[int, float]
    by_tiou: dict[str, float]
    by_class: dict[str, float]  # the mean over the splits in which the class counts toward this measure


class RowResult(Frozen):
    name: str
    ratio: int
    task: Task
    is_default: bool
    against: str = UNLISTED  # the row that it is compared with
    headline: str  # the measure that sums the row up
    measures: dict[str, Measure]
    misfit: str | None = None  # why it has none: it cannot apply to this dataset


class TableResult(Frozen):
    version: Literal[1, 2] = 2  # 1 has no `against`
    name: str
    title: str
    rows: list[RowResult]

    @classmethod
    def load(cls, path: Path) -> "TableResult":
        return cls.model_validate_json(read_text(path))

    def save(self, path: Path) -> None:
        write_json(path, self)
