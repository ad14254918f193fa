"""The steps that the sliding-window decoders share.

Those decoders give every span of a video its own log-odds for every name. This file measures how a span
stands out of its context, keeps the best (span, name) candidates, and turns them into detections.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mgca.config.settings import Decoding, Suppression
from mgca.decoding.evidence import Evidence
from mgca.decoding.nms import suppress
from mgca.features.spans import Spans, Track
from mgca.segments import Segments

_SCORES_PER_BATCH = 2**21
_MIN_NAMES_PER_BATCH = 4  # Each batch of names reads all of the features again.
_NOISE = 0.2  # A signal whose standard deviation is below this counts as flat.
_SATURATION_SECONDS = 30  # Beyond this length, a longer span adds little evidence.
_TEMPERATURE = 2.5  # A detection's score is sigmoid(log-odds / temperature).
_CANDIDATES_PER_NAME, _CANDIDATES_PER_SECOND = 24, 60  # This many go on to soft-NMS.
_WEAK_ODDS = 0.05 / 0.95  # These are the odds of a score of 0.05.
_CROWDED = 2000  # A name loses its weak candidates if it has more than this, plus one for each second.

Score = Callable[[np.ndarray], np.ndarray]  # This maps some labels to their log-odds [spans, labels].


class Contrast(NamedTuple):
    """How spans stand out of their context in a per-frame signal. Each field is [spans, K]."""

    level: np.ndarray  # the context's mean plus its standard deviation
    inside: np.ndarray  # the span's mean
    excess: np.ndarray  # the z-score of the span's mean in its context, times the root of the span's length


def effective_seconds(spans: Spans, period: float) -> np.ndarray:
    """Return the spans' lengths [spans, 1], squashed so that they never reach `_SATURATION_SECONDS`."""
    seconds = (spans.length * period).astype(np.float32)[:, None]
    return seconds / (1 + seconds / _SATURATION_SECONDS)


def contrast(values: np.ndarray, spans: Spans, period: float) -> Contrast:
    """Compare each span of `values` [T, K] with its context. A constant bias does not change `excess`."""
    track, context = Track(values), spans.context(period)
    mean = track.mean(context)
    deviation = np.sqrt((Track(values**2).mean(context) - mean**2).clip(min=0))
    inside = track.mean(spans)
    excess = (inside - mean) * np.sqrt(effective_seconds(spans, period))
    return Contrast(mean + deviation, inside, excess / (deviation + _NOISE))


class Neighbours:
    """For each of `spans`, the `windows` whose middles lie in its context."""

    def __init__(self, spans: Spans, windows: Spans, period: float) -> None:
        middle, context = (windows.first + windows.stop) / 2, spans.context(period)
        self._order = np.argsort(middle, kind="stable")
        self._first, self._stop = np.searchsorted(middle[self._order], [context.first, context.stop])

    def sum_exp(self, log_odds: np.ndarray, ceiling: float) -> np.ndarray:
        """Sum the odds of each span's neighbours. The first rows of `log_odds` belong to the windows."""
        sums = np.zeros((len(self._order) + 1, log_odds.shape[1]))
        np.cumsum(np.exp(log_odds[self._order].clip(max=ceiling), dtype=np.float64), axis=0, out=sums[1:])
        return sums[self._stop] - sums[self._first]


def top_candidates(
    evidence: Evidence, video: int, spans: Spans, labels: np.ndarray, score: Score
) -> Segments:
    """Return each label's best spans, and the video's best other (span, label) pairs.

    `score` gets a few labels at a time, to bound the memory.
    """
    limit = _CANDIDATES_PER_NAME * len(labels) + int(_CANDIDATES_PER_SECOND * evidence.durations[video])
    batch_size = max(_MIN_NAMES_PER_BATCH, _SCORES_PER_BATCH // len(spans))
    reserved = min(_CANDIDATES_PER_NAME, len(spans))
    # `index` points into the flattened table [labels, spans].
    index, odds, priority = np.zeros(0, np.int64), np.zeros(0, np.float32), np.zeros(0, np.float32)
    min_priority = -np.inf
    for first in range(0, len(labels), batch_size):
        batch_odds = score(labels[first : first + batch_size]).T
        # A candidate's priority is its log-odds, or infinity if it is among its label's best.
        batch_priority = batch_odds.copy()
        best_spans = np.argpartition(batch_odds, -reserved)[:, -reserved:].copy()
        np.put_along_axis(batch_priority, best_spans, np.inf, axis=1)
        passes = batch_priority >= min_priority
        index = np.append(index, first * len(spans) + np.flatnonzero(passes))
        odds, priority = np.append(odds, batch_odds[passes]), np.append(priority, batch_priority[passes])
        del batch_odds, batch_priority, passes  # Free these before the next batch is scored.
        if len(index) > limit:
            kept = np.argpartition(priority, -limit)[-limit:].copy()
            index, odds, priority = index[kept], odds[kept], priority[kept]
            min_priority = priority.min()
    column, row = np.divmod(index, len(spans))
    clock, duration = evidence.images[video].clock, evidence.durations[video]
    start, end = (clock.seconds(edge[row] - 0.5).clip(0, duration) for edge in (spans.first, spans.stop))
    return Segments(np.full(len(row), video), labels[column], start, end, odds.astype(np.float64))


def _min_odds(candidates: Segments) -> np.ndarray:
    """Return the odds below which each candidate is dropped. Weak ones would take most of soft-NMS's time."""
    group = candidates.video * (candidates.label.max(initial=0) + 1) + candidates.label
    min_odds = np.zeros(len(candidates))
    for crowded in np.flatnonzero(np.bincount(group) > _CROWDED):
        rows = np.flatnonzero(group == crowded)
        limit = _CROWDED + int(candidates.end[rows].max())
        if len(rows) > limit:
            min_odds[rows] = min(_WEAK_ODDS, np.partition(candidates.score[rows], -limit)[-limit])
    return min_odds


def to_detections(candidates: Segments, settings: Suppression) -> Segments:
    """Run soft-NMS on candidates that are scored by log-odds, and return scores between 0 and 1.

    Soft-NMS decays the odds, because scores near 1 would hide the differences between confident candidates.
    """
    candidates = replace(candidates, score=np.exp(candidates.score.clip(max=80) / _TEMPERATURE))
    kept = suppress(candidates, settings, _min_odds(candidates))
    return replace(kept, score=kept.score / (1 + kept.score))


def scan_videos(scorer_type: type, evidence: Evidence, labels: np.ndarray, settings: Decoding) -> Segments:
    """Decode every video with its own scorer, which provides `spans` and `log_odds(labels)`."""

    def candidates(video: int) -> Segments:
        scorer = scorer_type(evidence, video, labels, settings)
        return top_candidates(evidence, video, scorer.spans, labels, scorer.log_odds)

    return to_detections(Segments.join(list(map(candidates, range(len(evidence.images))))), settings)
