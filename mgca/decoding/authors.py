"""The zero-shot decoding in the authors' code, which differs from the one in their paper."""

from dataclasses import replace

import numpy as np

from mgca.config.settings import Decoding
from mgca.decoding.evidence import Evidence
from mgca.decoding.nms import before_and_after_voting
from mgca.decoding.paper import best_columns, segment_scores, video_scores
from mgca.segments import Segments

_MARGIN = 0.1  # A proposal gets both classes if their similarities differ by less than this.
# The second class's score is multiplied by one of these.
_SECOND_ALONE, _SECOND_WITH_FIRST = 0.5, 0.25


def _round_to_frames(evidence: Evidence, found: Segments) -> Segments:
    """Round bounds down to frames, and leave out the frame in which a segment ends, as the authors do.

    A video's last frame is never included. A segment that is left with no frame ends before it starts.
    """
    start, end = np.empty(len(found)), np.empty(len(found))
    for video, image in enumerate(evidence.images):
        rows = found.video == video
        bounds = np.stack([found.start[rows], found.end[rows]]).clip(0, evidence.durations[video])
        first, stop = np.floor(image.clock.steps(bounds).round(6) + 0.5).clip(0, len(image.values) - 1)
        start[rows], end[rows] = image.clock.seconds(first), image.clock.seconds(stop - 1)
    return replace(found, start=start, end=end)


def decode(evidence: Evidence, vocabulary: np.ndarray, settings: Decoding) -> Segments:
    """Run soft-NMS on actionness, then give each survivor one or both of its video's two best classes."""
    found = evidence.proposals
    unlabelled = Segments(found.video, np.zeros_like(found.video), found.start, found.end, found.actionness)
    before_voting, kept = before_and_after_voting(unlabelled, settings)
    scores = video_scores(evidence, settings.text)
    coarse = vocabulary[best_columns(scores[:, vocabulary], 2)][kept.video]

    def with_label(label: np.ndarray, factor: np.ndarray | float) -> Segments:
        return replace(kept, label=label, score=kept.score * scores[kept.video, label] * factor)

    as_first = with_label(coarse[:, 0], 1)
    if coarse.shape[1] == 1:
        return as_first
    frames = _round_to_frames(evidence, before_voting)
    similarities = segment_scores(evidence, frames, evidence.texts.single, evidence.projection)
    first, second = np.take_along_axis(similarities, coarse, axis=1).T
    both = (np.abs(first - second) < _MARGIN) | (frames.end < frames.start)
    as_second = with_label(coarse[:, 1], np.where(both, _SECOND_WITH_FIRST, _SECOND_ALONE))
    return Segments.join([as_first[both | (first > second)], as_second[both | (second > first)]])
