"""From each split's AP to means, spreads and paired differences over splits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from mgca.config.settings import Task
from mgca.data.splits import Split
from mgca.scoring.results import Measure

ClassAp = Mapping[str, np.ndarray]  # for each class that has a test instance, its AP at each tIoU
_DIGITS = 4


@cache
def _student95(freedom: int) -> float:
    """Student's t at 97.5%. Importing SciPy for it would take longer than most tables do.

    The angle arctan(t / √freedom) has a density proportional to its cosine to the power of freedom − 1.
    """
    edges = np.linspace(0, math.pi / 2, 100_001)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(0.95 * mass[-1], mass, edges[1:]))


def interval95(values: np.ndarray) -> float | None:
    """Half the width of Student's 95% interval for the mean."""
    if (count := len(values)) < 2:
        return None
    return float(_student95(count - 1) * values.std(ddof=1) / math.sqrt(count))


def _rounded(value: float) -> float:
    return round(float(value), _DIGITS) + 0.0  # adding zero turns -0.0 into 0.0


def _classes_of(measure: str, split: Split) -> Sequence[str]:
    return {"mAP_base": split.base, "mAP_all": split.base + split.novel}.get(measure, split.novel)


@dataclass(frozen=True)
class Scores:
    """One setup's AP on the splits of one ratio."""

    task: Task
    tiou: Sequence[float]
    ap: Mapping[Split, ClassAp]

    def _counted(self, measure: str) -> list[ClassAp]:
        return [
            {name: ap[name] for name in _classes_of(measure, split) if name in ap}
            for split, ap in self.ap.items()
        ]

    def has(self, measure: str) -> bool:
        """Whether every split has a test instance of a class that counts toward it."""
        return all(self._counted(measure))

    def mean_ap(self, measure: str) -> np.ndarray:
        """[splits, thresholds]"""
        return np.array([np.mean(list(ap.values()), axis=0) for ap in self._counted(measure)])

    def _measure(self, name: str, against: "Scores") -> Measure:
        grid, counted = self.mean_ap(name), self._counted(name)
        by_split = grid.mean(axis=1)
        differences = by_split - against.mean_ap(name).mean(axis=1)
        interval = interval95(differences)
        return Measure(
            mean=_rounded(by_split.mean()),
            std=_rounded(by_split.std(ddof=1)) if len(by_split) > 1 else None,
            diff=_rounded(differences.mean()),
            ci95=None if interval is None else _rounded(interval),
            by_split={split.number: _rounded(value) for split, value in zip(self.ap, by_split, strict=True)},
            by_tiou={
                f"{t:g}": _rounded(value) for t, value in zip(self.tiou, grid.mean(axis=0), strict=True)
            },
            by_class={
                label: _rounded(np.mean([ap[label] for ap in counted if label in ap], dtype=float))
                for label in sorted(set().union(*counted))
            },
        )

    def measures(self, against: "Scores") -> dict[str, Measure]:
        """With every class as base, there is no novel mAP and no zero-shot one."""
        names = ["mAP"] if self.task == "zs" else ["mAP_base", "mAP_novel", "mAP_all"]
        return {name: self._measure(name, against) for name in names if self.has(name)}
