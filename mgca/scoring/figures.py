"""How good a detector is for its user: AP, and what passes a cut on the score."""

from collections.abc import Sequence

import numpy as np

from mgca.config.settings import Frozen
from mgca.scoring.average_precision import match, ranked, without_duplicates
from mgca.segments import Segments

HIT = 0.5  # the tIoU at which a detection counts, for precision and recall


class ClassFigures(Frozen):
    """In percent. Each is None where it has nothing to count."""

    ap: float | None
    precision: float | None
    recall: float | None


class Figures(Frozen):
    cut: float
    mAP: float
    by_class: dict[str, ClassFigures]


class Scorecard(Frozen):
    videos: int  # that it was scored on
    stretches: int = 0  # how many of those are stretches of recordings
    tiou: tuple[float, ...]
    instances: dict[str, tuple[int, int]]  # of each class, in the training and in the scored videos
    trained: Figures
    untrained: Figures


def judged(truth: Segments, found: Segments) -> tuple[Segments, np.ndarray, Segments]:
    """The detections in some order, which of them are right, and the instances that none of them takes."""
    truth, found = without_duplicates(truth), ranked(found)
    [taken] = match(truth, found, [HIT])
    return found, taken >= 0, truth[~np.isin(np.arange(len(truth)), taken)]


def best_cut(truth: Segments, found: Segments) -> float | None:
    """Halfway between the two scores at which F1 over all classes is best. None if nothing is right."""
    found, right, missed = judged(truth, found)
    if not right.any():
        return None
    order = np.argsort(-found.score, kind="stable")
    scores = np.append(found.score[order], 0)
    f1 = right[order].cumsum() / (np.arange(1, len(found) + 1) + right.sum() + len(missed))
    last = int(np.argmax(f1 * (scores[:-1] > scores[1:])))
    return float(scores[last : last + 2].mean())


def figures_of(
    ap: np.ndarray, truth: Segments, found: Segments, cut: float, classes: Sequence[str]
) -> Figures:
    """`ap` is [classes, thresholds]."""
    found, right, missed = judged(truth, found[found.score >= cut])
    shown, hits, misses = (
        np.bincount(labels, minlength=len(classes))
        for labels in (found.label, found.label[right], missed.label)
    )
    by_class = {
        name: ClassFigures(
            ap=None if np.isnan(ap[label, 0]) else ap[label].mean(),
            precision=100 * hits[label] / shown[label] if shown[label] else None,
            recall=100 * hits[label] / (hits + misses)[label] if hits[label] + misses[label] else None,
        )
        for label, name in enumerate(classes)
    }
    return Figures(cut=cut, mAP=np.nanmean(ap), by_class=by_class)
