"""Counts why detections are false and why instances are missed, after DETAD (Alwassel et al., ECCV 2018).

The counts are for the open-vocabulary task. They are pooled over splits into the records of three charts.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from mgca.config.tables import Setup
from mgca.data.splits import Split
from mgca.decoding.paper import route
from mgca.model.proposals import Proposals
from mgca.scoring.average_precision import match, overlaps, ranked, without_duplicates
from mgca.scoring.evaluator import Evaluator
from mgca.segments import Segments, ranks_within, tiou

OUTCOMES = ("true positive", "double detection", "wrong label", "localization", "confusion", "background")
ROUTES = ("dropped", "routed as base", "routed as novel", "no proposal")  # The first three follow `Route`.
_BACKGROUND_TIOU = 0.1  # A detection that overlaps no instance this much is background.
_PROPOSAL_TIOU = 0.5  # A proposal covers an instance if it overlaps it this much.
_BUDGETS = (1, 2, 5, 10)  # detections for each true instance
_LENGTH_GROUPS = 5

Counts = dict[tuple[str, str, str, str], float]  # by chart, side (base or novel), bar, and part of the bar


def within_budget(truth: Segments, predictions: Segments, budget: int) -> np.ndarray:
    """Mark the `ranked` predictions that are among their class's best `budget` × G, for G true instances."""
    instances = np.bincount(truth.label, minlength=predictions.label.max(initial=0) + 1)
    return ranks_within(predictions.label) < budget * instances[predictions.label]


def outcomes(truth: Segments, predictions: Segments, thresholds: Sequence[float]) -> np.ndarray:
    """Return an index into OUTCOMES for each `ranked` prediction, as [thresholds, predictions].

    A false one is judged by the instance of any class that it overlaps most. A tie goes to its own class.
    """
    rows, true_rows, tious = overlaps(truth, predictions, same_label=False)
    same_labels = predictions.label[rows] == truth.label[true_rows]
    order = np.lexsort((same_labels, tious, rows))
    best = order[np.diff(rows[order], append=-1) != 0]  # each prediction's last pair in that order
    overlap, same = np.zeros(len(predictions)), np.zeros(len(predictions), dtype=bool)
    overlap[rows[best]], same[rows[best]] = tious[best], same_labels[best]
    hit = match(truth, predictions, thresholds) >= 0
    enough, touches = overlap >= np.array(thresholds)[:, None], overlap >= _BACKGROUND_TIOU
    return np.select([hit, enough & same, enough, touches & same, touches], [0, 1, 2, 3, 4], default=5)


def miss_rates(truth: Segments, predictions: Segments, thresholds: Sequence[float]) -> np.ndarray:
    """Return, for each instance, the share of the thresholds at which no `ranked` prediction matches it."""
    matches = match(truth, predictions, thresholds)
    return 1 - np.bincount(matches[matches >= 0], minlength=len(truth)) / len(thresholds)


def instance_routes(truth: Segments, proposals: Proposals, routes: np.ndarray) -> np.ndarray:
    """Index ROUTES for each instance, by the route of the covering proposal with the highest actionness."""
    result = np.full(len(truth), ROUTES.index("no proposal"))
    for index, (video, start, end) in enumerate(zip(truth.video, truth.start, truth.end, strict=True)):
        first, stop = np.searchsorted(proposals.video, [video, video + 1])
        covers = tiou(start, end, proposals.start[first:stop], proposals.end[first:stop]) >= _PROPOSAL_TIOU
        rows = first + np.flatnonzero(covers)
        if len(rows):
            result[index] = routes[rows[proposals.actionness[rows].argmax()]]
    return result


def _length_groups(lengths: np.ndarray) -> dict[str, np.ndarray]:
    """Return masks of about equally many instances, shortest first, each named by its range of lengths."""
    lengths = lengths.round(2)
    inner = np.unique(np.quantile(lengths, np.arange(1, _LENGTH_GROUPS) / _LENGTH_GROUPS, method="lower"))
    edges = [0, *inner[(inner > 0) & (inner < lengths.max())], lengths.max()]
    group = np.searchsorted(edges[1:], lengths)
    return {f"{low:g} to {high:g} s": group == index for index, (low, high) in enumerate(pairwise(edges))}


def count_errors(setup: Setup, thresholds: Sequence[float], evaluator: Evaluator) -> Counts:
    """Count one split's kinds of detections, misses and routes, as means over the tIoU thresholds."""
    truth, found = without_duplicates(evaluator.truth("ov")), ranked(evaluator.detect([setup])[setup])
    found = found[within_budget(truth, found, max(_BUDGETS))]
    outcome, missed = outcomes(truth, found, thresholds), miss_rates(truth, found, thresholds)
    proposals, settings = evaluator.proposals(setup.group, setup.model), setup.decoding
    routes = instance_routes(truth, proposals, route(proposals, settings.lambda_retain, settings.lambda_base))
    counts: Counts = {}
    for side, labels in (("base", evaluator.base), ("novel", evaluator.novel)):
        instances = np.isin(truth.label, labels)
        for budget in _BUDGETS:
            top = outcome[:, np.isin(found.label, labels) & within_budget(truth, found, budget)]
            for index, name in enumerate(OUTCOMES):
                counts["false_positives", side, f"best {budget}G", name] = (top == index).sum() / len(top)
        for name, group in _length_groups(truth.end - truth.start).items():
            counts["misses", side, name, "found"] = (1 - missed[instances & group]).sum()
            counts["misses", side, name, "missed"] = missed[instances & group].sum()
        for index, name in enumerate(ROUTES):
            counts["routing", side, "all instances", name] = (routes[instances] == index).sum()
    return counts


def error_charts(by_ratio: Mapping[int, Mapping[Split, Counts]]) -> dict[str, list[dict[str, object]]]:
    """Give each part of each bar its mean count over the splits, and its share of the bar in percent."""
    charts: dict[str, list[dict[str, object]]] = {"false_positives": [], "misses": [], "routing": []}
    ranks: dict[str, int] = {}  # These keep the bars and their parts in order when a chart mixes revisions.
    for ratio, splits in by_ratio.items():
        pooled: Counts = defaultdict(float)
        bar_totals: dict[tuple[str, str, str], float] = defaultdict(float)
        for counts in splits.values():
            for key, count in counts.items():
                pooled[key] += count
                bar_totals[key[:3]] += count
        for (chart, side, bar, part), count in pooled.items():
            if total := bar_totals[chart, side, bar]:
                record = {"ratio": f"{ratio}% base", "panel": f"{side} classes", "bar": bar, "part": part}
                percent, mean = round(float(100 * count / total), 2), round(float(count / len(splits)), 2)
                rank, place = ranks.setdefault(bar, len(ranks)), ranks.setdefault(part, len(ranks))
                charts[chart].append(
                    {**record, "percent": percent, "count": mean, "rank": rank, "place": place}
                )
    return charts
