"""The scorecard of `mgca train`: each class's AP, and its precision and recall at a score threshold.

A scorecard is stored in the model's file, with the field names below as keys.
"""

from collections.abc import Sequence

import numpy as np

from mgca.config.settings import Frozen
from mgca.scoring.average_precision import match, ranked, without_duplicates
from mgca.segments import Segments

MATCH_TIOU = 0.5  # For precision and recall, a detection is correct if it overlaps an instance this much.
_MIN_INSTANCES = 10  # A class with fewer training instances gets a warning.


class ClassFigures(Frozen):
    """One class's figures in percent. A figure is None if there is nothing to count."""

    ap: float | None
    precision: float | None
    recall: float | None


class Figures(Frozen):
    cut: float  # the score threshold for precision and recall
    mAP: float
    by_class: dict[str, ClassFigures]


class Scorecard(Frozen):
    videos: int  # the number of test videos
    stretches: int = 0  # how many of them are stretches of longer recordings
    tiou: tuple[float, ...]
    instances: dict[str, tuple[int, int]]  # each class's numbers of training and test instances
    trained: Figures
    untrained: Figures


def match_detections(truth: Segments, found: Segments) -> tuple[Segments, np.ndarray, Segments]:
    """Return the detections in ranked order, a mask of the correct ones, and the missed instances."""
    truth, found = without_duplicates(truth), ranked(found)
    [matches] = match(truth, found, [MATCH_TIOU])
    return found, matches >= 0, truth[~np.isin(np.arange(len(truth)), matches)]


def best_threshold(truth: Segments, found: Segments) -> float | None:
    """Return the threshold with the best F1, halfway between two scores, or None if nothing is correct."""
    found, correct, missed = match_detections(truth, found)
    if not correct.any():
        return None
    order = np.argsort(-found.score, kind="stable")
    scores = np.append(found.score[order], 0)
    f1 = correct[order].cumsum() / (np.arange(1, len(found) + 1) + correct.sum() + len(missed))
    last = int(np.argmax(f1 * (scores[:-1] > scores[1:])))  # No threshold can separate equal scores.
    return float(scores[last : last + 2].mean())


def compute_figures(
    ap: np.ndarray, truth: Segments, found: Segments, threshold: float, classes: Sequence[str]
) -> Figures:
    """Combine `ap`, which is [classes, tIoU thresholds], with precision and recall at a score threshold."""
    found, correct, missed = match_detections(truth, found[found.score >= threshold])
    by_class = {}
    for label, name in enumerate(classes):
        hits = correct[found.label == label]
        instances = hits.sum() + (missed.label == label).sum()
        by_class[name] = ClassFigures(
            ap=None if np.isnan(ap[label, 0]) else ap[label].mean(),
            precision=100 * hits.sum() / len(hits) if len(hits) else None,
            recall=100 * hits.sum() / instances if instances else None,
        )
    return Figures(cut=threshold, mAP=np.nanmean(ap), by_class=by_class)


def scorecard_cells(card: Scorecard) -> list[list[str]]:
    """Return the table's lines: the header, each class, and the mean."""
    lines = [["class", "train", "test", "AP", "precision", "recall", "untrained AP", "precision", "recall"]]
    for name, counts in card.instances.items():
        figures = [*card.trained.by_class[name], *card.untrained.by_class[name]]
        cells = ["-" if value is None else f"{value:.1f}" for _, value in figures]
        lines.append([name, *map(str, counts), *cells])
    totals = [str(sum(counts)) for counts in zip(*card.instances.values(), strict=True)]
    return [*lines, ["mAP", *totals, f"{card.trained.mAP:.1f}", "", "", f"{card.untrained.mAP:.1f}", "", ""]]


def scorecard_notes(card: Scorecard) -> list[str]:
    """Explain the table, and warn of classes with few labels or with worse results than before training."""
    trained, untrained = card.trained, card.untrained
    counts = [
        (card.videos - card.stretches, "video", "videos"),
        (card.stretches, "stretch of time", "stretches of time"),
    ]
    tested = " and ".join(
        f"{count} {plural if count > 1 else noun}" for count, noun, plural in counts if count
    )
    tious = ", ".join(f"{tiou:g}" for tiou in card.tiou)
    notes = [
        f"The model was scored on {tested} that it was not trained on. Figures are in percent, and AP is "
        f"a mean over tIoU {tious}.",
        f"Precision and recall are at tIoU {MATCH_TIOU:g}, and at the model's threshold of {trained.cut:.2f} "
        f"(untrained: {untrained.cut:.2f}).",
    ]
    if rare := [f"{name} ({train})" for name, (train, _) in card.instances.items() if train < _MIN_INSTANCES]:
        notes.append(f"Too few training examples; label {_MIN_INSTANCES} or more of each: {', '.join(rare)}.")
    advice = "Label more instances and check their times, or detect without --model."
    worse = [
        name
        for name, after in trained.by_class.items()
        if (after.ap or 0) < (untrained.by_class[name].ap or 0)
    ]
    if trained.mAP < untrained.mAP:
        comparison = f"{trained.mAP:.1f} mAP against {untrained.mAP:.1f}"
        notes.append(f"Warning: this model is worse than no training ({comparison}). {advice}")
    elif worse:
        notes.append(f"These classes are found worse than with no training: {', '.join(worse)}. {advice}")
    return notes


def scorecard_text(card: Scorecard) -> str:
    lines = scorecard_cells(card)
    name_width, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    table = ["  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)]) for name, *cells in lines]
    return "\n".join([*map(str.rstrip, table), "", *scorecard_notes(card)])
