"""Fits the scorer's weights on held-out training videos, and reports how well they carry to other datasets.

The first step fits one weight for each feature, to a smooth form of mAP. The second fits scales, biases and
offsets, so that a detection's score is the chance that it is correct.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from benchmarks.scorer_data import BEDS, Table, gather
from mgca.config.settings import SpanFeature
from mgca.decoding import weights as shipped
from mgca.decoding.scan import to_detections
from mgca.decoding.span_features import KIND_OFFSETS
from mgca.detect.answers import suppress_overlaps
from mgca.detect.api import UNTRAINED
from mgca.scoring.average_precision import average_precision, match, overlaps
from mgca.segments import Segments, ranks_within

Weights = Mapping[str, float]
_FEATURES = [name for name in get_args(SpanFeature) if name not in KIND_OFFSETS]
_TIOUS, _CORRECT_TIOU = (0.3, 0.4, 0.5, 0.6, 0.7), 0.3
_SHARPNESS = 2  # This sharpens the smooth forms of a maximum and of a rank.
_RIVALS = 300  # An instance is ranked against this many of its class's best other groups.
_ROUNDS, _ITERATIONS, _WEIGHT_DECAY = 3, 25, 4e-4
_START = {"name_contrast": 1.0, "lengths": -3.0, "shortness": -1.0, "probe_contrast": 1.0, "votes": 1.0}
_MISS_COST = torch.tensor(1.4)  # A user can reject a false alarm, but never sees a miss.
_SCALED_CASES = ("trained", "trained, no probe")


class Fit(NamedTuple):
    """The contents of mgca/decoding/weights.py."""

    weights: Weights
    scales: Weights
    biases: Weights


def _totals(table: Table, weights: Weights) -> np.ndarray:
    return np.sum(
        [np.float32(weights.get(name, 0)) * values for name, values in table.features.items()], axis=0
    )


def _groups(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Return each candidate's group, of which NMS would keep about one, and how well it fits an instance.

    Group i holds the candidates that overlap instance i. The others are grouped by length and place.
    """
    found = table.candidates
    level = np.floor(np.emath.logn(4, found.end - found.start))
    place = (found.start + found.end) / 2 // 4 ** (level + 1)
    key = ((found.label * 1024 + found.video) * 32 + level.astype(np.int64) + 16) * 2**20 + place.astype(
        np.int64
    )
    group, tiou = len(table.truth) + np.unique(key, return_inverse=True)[1], np.zeros(len(found))
    rows, instances, overlap = overlaps(table.truth, found, same_label=True)
    order = np.flatnonzero(overlap > 0.15)
    order = order[np.argsort(overlap[order])]  # The last assignment wins, so each gets its best instance.
    group[rows[order]], tiou[rows[order]] = instances[order], overlap[order]
    return group, ((tiou - 0.25) / 0.5).clip(0, 1)  # This is about the share of _TIOUS that it reaches.


class _SmoothMap:
    """A differentiable mAP of one table, on the candidates that matter under `weights`."""

    def __init__(self, table: Table, weights: Weights) -> None:
        group, quality = _groups(table)
        totals, label = _totals(table, weights), table.candidates.label
        order = np.lexsort((-totals, group))
        rank, is_positive = ranks_within(group[order]), group[order] < len(table.truth)
        leaders = order[(rank == 0) & ~is_positive]
        leaders = leaders[np.lexsort((-totals[leaders], label[leaders]))]
        rivals = group[leaders[ranks_within(label[leaders]) < _RIVALS]]
        rows = order[is_positive | ((rank < 4) & np.isin(group[order], rivals))]
        groups, first_rows, group = np.unique(group[rows], return_index=True, return_inverse=True)

        zeros = np.zeros(len(rows), np.float32)
        columns = [table.features[name][rows] if name in table.features else zeros for name in _FEATURES]
        self.features = torch.tensor(np.column_stack(columns), dtype=torch.float32)
        self._group, self._quality = torch.tensor(group), torch.tensor(quality[rows], dtype=torch.float32)
        self._is_positive, label = torch.tensor(groups < len(table.truth)), label[rows][first_rows]
        self._classes = [torch.tensor(np.flatnonzero(label == one)) for one in np.unique(table.truth.label)]
        # The detector's votes are steep, so their cases are softened. A rare class counts a little less.
        self._scale = 0.5 if "votes" in table.features else 1.0
        counts = np.bincount(table.truth.label, minlength=label.max() + 1)
        self._shares = torch.tensor(
            1 / (counts[label] + 3) / (counts / (counts + 3)).sum(), dtype=torch.float32
        )

    def __call__(self, weights: Tensor) -> Tensor:
        logits, empty = (
            _SHARPNESS * self._scale * self.features @ weights,
            torch.zeros(len(self._is_positive)),
        )
        top = (empty - torch.inf).scatter_reduce(0, self._group, logits.detach(), "amax")
        odds = (logits - top[self._group]).exp()
        total = empty.index_add(0, self._group, odds)
        score, quality = top + total.log(), empty.index_add(0, self._group, odds * self._quality) / total
        result = torch.zeros(())
        for members in self._classes:
            instances = members[self._is_positive[members]]
            is_above = (score[members] - score[instances, None]).sigmoid() * (members != instances[:, None])
            precision = (1 + is_above @ quality[members]) / (1 + is_above.sum(dim=1))
            result = result + (self._shares[instances] * quality[instances] * precision).sum()
        return result


def _minimize(loss: Callable[[Tensor], Tensor], start: Tensor, iterations: int) -> Tensor:
    values = start.clone().requires_grad_()
    optimizer = torch.optim.LBFGS([values], max_iter=iterations, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimizer.zero_grad()
        (total := loss(values)).backward()
        return total

    optimizer.step(closure)
    return values.detach()


def _fit_round(tables: Sequence[Table], weights: Weights) -> Weights:
    maps = [_SmoothMap(table, weights) for table in tables]
    # The optimizer sees each weight in units of its feature's spread.
    spread = torch.stack([smooth.features.std(dim=0) for smooth in maps]).amax(dim=0).clamp(min=1e-3)
    shares = torch.tensor([float(BEDS[table.bed].weight) for table in tables])

    def loss(values: Tensor) -> Tensor:
        logs = torch.stack([(smooth(values / spread) + 0.15).log() for smooth in maps])
        return _WEIGHT_DECAY * (values**2).sum() - logs @ shares / shares.sum()

    start = torch.tensor([weights.get(name, 0.0) for name in _FEATURES]) * spread
    return dict(zip(_FEATURES, (_minimize(loss, start, _ITERATIONS) / spread).tolist(), strict=True))


def fit_weights(tables: Sequence[Table]) -> Weights:
    weights: Weights = _START
    for _ in range(_ROUNDS):  # Each round chooses the hardest rivals anew.
        weights = _fit_round(tables, weights)
    return weights


def _best_rows(table: Table, scores: np.ndarray, per_instance: int) -> np.ndarray:
    """Return the best candidates of each label, best first."""
    order = np.lexsort((-scores, table.candidates.label))
    label = table.candidates.label[order]
    counts = np.bincount(table.truth.label, minlength=label.max() + 1)
    return order[ranks_within(label) < per_instance * (counts[label] + 10)]


def _reported(table: Table, weights: Weights) -> tuple[Tensor, Tensor]:
    """Return each reported detection's total and offsets, and whether it is correct."""
    totals = _totals(table, weights)
    # Only the order matters from here on, so the scores can carry the row numbers.
    found = replace(table.candidates, score=np.arange(len(totals)))[_best_rows(table, totals, 60)]
    found = Segments.join([suppress_overlaps(found[found.video == one]) for one in np.unique(found.video)])
    rows = found.score.astype(np.int64)
    rows = rows[np.lexsort((-totals[rows], found.label))]
    columns = [totals, *(table.features.get(name, np.zeros(len(totals))) for name in KIND_OFFSETS)]
    is_correct = match(table.truth, table.candidates[rows], [_CORRECT_TIOU])[0] >= 0
    return torch.tensor(np.column_stack(columns)[rows]).float(), torch.tensor(is_correct).float()


def calibrate(tables: Sequence[Table], weights: Weights) -> Fit:
    """Fit a logistic regression, in which each table counts by its bed's weight."""
    cases = sorted({table.case for table in tables})
    scaled = [case for case in cases if case in _SCALED_CASES]
    detections = [_reported(table, weights) for table in tables]
    sizes = [1 + len(KIND_OFFSETS), len(scaled), len(cases)]

    def loss(values: Tensor) -> Tensor:
        slopes, log_scales, biases = values.split(sizes)
        total = torch.zeros(())
        for table, (inputs, is_correct) in zip(tables, detections, strict=True):
            scale = log_scales[scaled.index(table.case)].exp() if table.case in scaled else 1
            logits = scale * inputs @ slopes + biases[cases.index(table.case)]
            errors = binary_cross_entropy_with_logits(
                logits, is_correct, reduction="sum", pos_weight=_MISS_COST
            )
            total = total + BEDS[table.bed].weight / len(table.truth) * errors
        return total

    slopes, log_scales, biases = _minimize(loss, torch.zeros(sum(sizes)), 200).split(sizes)
    slope, *offsets = slopes.tolist()
    return Fit(
        {name: slope * weight for name, weight in weights.items()}
        | dict(zip(KIND_OFFSETS, offsets, strict=True)),
        dict(zip(scaled, log_scales.exp().tolist(), strict=True)),
        dict(zip(cases, biases.tolist(), strict=True)),
    )


def fit(tables: Sequence[Table]) -> Fit:
    """Only old models lack a probe, so they do not move the weights. Only videos have a default threshold."""
    weights = fit_weights([table for table in tables if table.case != "trained, no probe"])
    return calibrate([table for table in tables if BEDS[table.bed].has_videos], weights)


def mean_ap(table: Table, fitted: Fit) -> float:
    odds = fitted.scales.get(table.case, 1) * _totals(table, fitted.weights) + fitted.biases[table.case]
    candidates = replace(table.candidates, score=odds.astype(np.float64))[_best_rows(table, odds, 200)]
    found = to_detections(candidates, UNTRAINED)
    return float(np.nanmean(average_precision(table.truth, found, table.candidates.label.max() + 1, _TIOUS)))


def write_weights(fitted: Fit) -> None:
    lines = [f'"""{shipped.__doc__}"""', ""]
    for title, values in fitted._asdict().items():
        lines += [
            f"{title.upper()} = {{",
            *(f'    "{key}": {value:.3f},' for key, value in values.items()),
            "}",
        ]
    Path(shipped.__file__).write_text("\n".join([*lines, ""]), encoding="utf-8")


def fit_and_report(root: Path) -> None:
    tables = list(gather(root))
    write_weights(on_all := fit(tables))
    print("| dataset | case | mAP, fitted on all | mAP, fitted on the others |\n|---|---|--:|--:|")
    for family in dict.fromkeys(bed.family for bed in BEDS.values()):
        on_others = fit([table for table in tables if BEDS[table.bed].family != family])
        for table in tables:
            if BEDS[table.bed].family == family:
                figures = (f"{mean_ap(table, fitted):.1f} |" for fitted in (on_all, on_others))
                print(f"| {table.bed} | {table.case} |", *figures, flush=True)
