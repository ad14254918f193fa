"""From all detections to a list that a person can use."""

import numpy as np

from mgca.segments import Segments

# Each gave the best F1 for new names on training videos; docs/detecting.md has the method.
MODEL_CUT, CLIP_CUT = 0.35, 0.25
TOP = 50
_REPEATS = 0.5  # a detection repeats a better one of its label if this share of the shorter is shared


def without_repeats(found: Segments) -> Segments:
    """Of one video's detections, best first."""
    keep = np.ones(len(found), dtype=bool)
    length = found.end - found.start
    for row in range(len(found)):
        if keep[row]:
            shared = np.minimum(found.end, found.end[row]) - np.maximum(found.start, found.start[row])
            repeats = (found.label == found.label[row]) & (
                shared >= _REPEATS * np.minimum(length, length[row])
            )
            keep[row + 1 :] &= ~repeats[row + 1 :]
    return found[keep]
