"""From all detections to a list that a person can use."""

from bisect import bisect
from collections import defaultdict

import numpy as np

from mgca.config.settings import Decoding
from mgca.segments import Segments

# Chosen on real training videos; docs/detecting.md has the method.
CUT = 0.5
OPEN_CUT = 0.35  # for the decoder `open`, which models of release 0.2.0 and before have
_REPEATS = 0.5  # a detection repeats a better one of its label if this share of the shorter is shared


def default_cut(decoding: Decoding) -> float:
    return OPEN_CUT if decoding.decoder == "open" else CUT


def at_cut(score: np.ndarray, old: float, new: float) -> np.ndarray:
    """With the odds scaled so that what scored `old` scores `new`."""
    weight = score * new * (1 - old)
    return score if old == new else weight / (weight + (1 - score) * (1 - new) * old)


def without_repeats(found: Segments) -> Segments:
    """Of one video's detections, best first."""
    keep = np.zeros(len(found), dtype=bool)
    kept: dict[int, list[tuple[float, float]]] = defaultdict(
        list
    )  # none lies in another, so the ends ascend too
    for row, (label, start, end) in enumerate(
        zip(found.label.tolist(), found.start.tolist(), found.end.tolist(), strict=True)
    ):
        place = bisect(own := kept[label], (start, end))
        if all(
            min(end, stop) - max(start, first) < _REPEATS * min(end - start, stop - first)
            for first, stop in own[max(0, place - 1) : place + 1]
        ):
            own.insert(place, (start, end))
            keep[row] = True
    return found[keep]
