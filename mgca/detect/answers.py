"""A video's detections as the user gets them, and the rules that select which to report."""

from bisect import bisect
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mgca.segments import Segments

DEFAULT_THRESHOLD = 0.5  # The scores were calibrated to this on real training videos (docs/method.md).
_DUPLICATE_OVERLAP = 0.5  # as a share of the shorter detection


@dataclass(frozen=True)
class Detection:
    start: float
    end: float
    label: str
    score: float


@dataclass(frozen=True)
class Answer:
    video: Path
    duration: float
    detections: list[Detection]  # best first, before any threshold

    def best(self, min_score: float, top: int) -> "Answer":
        """Keep the best `top` detections that reach `min_score`, in order of time. A `top` of 0 keeps all."""
        kept = [detection for detection in self.detections if detection.score >= min_score][: top or None]
        kept.sort(key=lambda detection: (detection.start, detection.end))
        return Answer(self.video, self.duration, kept)


def shift_to_threshold(score: np.ndarray, threshold: float) -> np.ndarray:
    """Scale the scores' odds so that a score of DEFAULT_THRESHOLD becomes `threshold`."""
    if threshold == DEFAULT_THRESHOLD:
        return score
    weight = score * threshold * (1 - DEFAULT_THRESHOLD)
    return weight / (weight + (1 - score) * (1 - threshold) * DEFAULT_THRESHOLD)


def suppress_overlaps(found: Segments) -> Segments:
    """Drop each detection that mostly overlaps a better one of its label. Give one video's, best first."""
    keep = np.zeros(len(found), dtype=bool)
    # No kept span contains another, so their starts and their ends both ascend, and only neighbours matter.
    kept: dict[int, list[tuple[float, float]]] = defaultdict(list)
    rows = zip(found.label.tolist(), found.start.tolist(), found.end.tolist(), strict=True)
    for row, (label, start, end) in enumerate(rows):
        position = bisect(kept[label], (start, end))
        if all(
            min(end, stop) - max(start, first) < _DUPLICATE_OVERLAP * min(end - start, stop - first)
            for first, stop in kept[label][max(0, position - 1) : position + 1]
        ):
            kept[label].insert(position, (start, end))
            keep[row] = True
    return found[keep]
