"""Summarizes each split's AP as means, spreads and paired differences over splits.

The summaries are stored in metrics/<dataset>/details/, with the field names below as keys.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np

from mgca.config.settings import Frozen, Task
from mgca.data.splits import Split
from mgca.io.files import read_text

ClassAp = Mapping[str, np.ndarray]  # the AP at each tIoU of each class that has a test instance
DEFAULT_ROW = "default"  # the name of a task's default setup, if the table has no row for it


class Measure(Frozen):
    """One mAP, in percent. With a single split, `std` and `ci95` are None."""

    mean: float
    std: float | None  # over splits
    diff: float  # the mean difference from the baseline row, paired by split
    ci95: float | None  # half the width of the 95% interval of `diff`
    by_split: dict[int, float]
    by_tiou: dict[str, float]
    by_class: dict[str, float]  # the mean over the splits in which the class counts toward this measure


class RowResult(Frozen):
    name: str
    ratio: int
    task: Task
    is_default: bool
    against: str = DEFAULT_ROW  # the name of the baseline row
    headline: str  # the name of the row's main measure
    measures: dict[str, Measure]
    misfit: str | None = None  # why the row does not apply to this dataset, in which case it has no measures


class TableResult(Frozen):
    version: Literal[1, 2] = 2  # Version 1 has no `against`.
    name: str
    title: str
    rows: list[RowResult]

    @classmethod
    def load(cls, path: Path) -> "TableResult":
        return cls.model_validate_json(read_text(path))


@cache
def _student_t95(degrees: int) -> float:
    """Return the 97.5% quantile of Student's t. Importing SciPy for it would take longer than most tables.

    The angle arctan(t / √degrees) has a density proportional to its cosine to the power of degrees − 1.
    """
    edges = np.linspace(0, math.pi / 2, 100_001)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (degrees - 1))
    return math.sqrt(degrees) * math.tan(np.interp(0.95 * mass[-1], mass, edges[1:]))


def interval95(values: np.ndarray) -> float:
    """Return half the width of Student's 95% interval for the mean of two or more values."""
    return _student_t95(len(values) - 1) * values.std(ddof=1) / math.sqrt(len(values))


def _round(value: float) -> float:
    return round(float(value), 4) + 0.0  # Adding zero turns -0.0 into 0.0.


@dataclass(frozen=True)
class Scores:
    """One setup's AP on the splits of one ratio."""

    task: Task
    tiou: Sequence[float]
    ap: Mapping[Split, ClassAp]

    def _select(self, measure: str) -> list[ClassAp]:
        """Return, for each split, the AP of the classes that count toward a measure."""
        selected: list[ClassAp] = []
        for split, ap in self.ap.items():
            classes = {"mAP_base": split.base, "mAP_all": split.base + split.novel}.get(measure, split.novel)
            selected.append({name: ap[name] for name in classes if name in ap})
        return selected

    def has(self, measure: str) -> bool:
        """Tell whether every split has a test instance of a class that counts toward a measure."""
        return all(self._select(measure))

    def mean_ap(self, measure: str) -> np.ndarray:
        """Return the mean over the measure's classes, as [splits, thresholds]."""
        return np.array([np.mean(list(ap.values()), axis=0) for ap in self._select(measure)])

    def _measure(self, name: str, baseline: "Scores") -> Measure:
        mean_ap, selected = self.mean_ap(name), self._select(name)
        by_split, by_tiou = mean_ap.mean(axis=1), mean_ap.mean(axis=0)
        differences = by_split - baseline.mean_ap(name).mean(axis=1)
        return Measure(
            mean=_round(by_split.mean()),
            std=_round(by_split.std(ddof=1)) if len(by_split) > 1 else None,
            diff=_round(differences.mean()),
            ci95=_round(interval95(differences)) if len(by_split) > 1 else None,
            by_split={split.number: _round(value) for split, value in zip(self.ap, by_split, strict=True)},
            by_tiou={f"{tiou:g}": _round(value) for tiou, value in zip(self.tiou, by_tiou, strict=True)},
            by_class={
                label: _round(np.mean([ap[label] for ap in selected if label in ap], dtype=float))
                for label in sorted(set().union(*selected))
            },
        )

    def measures(self, baseline: "Scores") -> dict[str, Measure]:
        """Return the task's measures, without any that some split has no class for."""
        names = ["mAP"] if self.task == "zs" else ["mAP_base", "mAP_novel", "mAP_all"]
        return {name: self._measure(name, baseline) for name in names if self.has(name)}
