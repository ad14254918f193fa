"""Keeps the best (span, name) candidates of a decoder that scores every span, and makes them detections."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mgca.config.settings import Suppression
from mgca.decoding.evidence import Evidence
from mgca.decoding.nms import suppress
from mgca.features.spans import Spans
from mgca.segments import Segments

_SCORES_PER_BATCH = 2**21
_MIN_NAMES_PER_BATCH = 4  # Each batch of names reads all of the features again.
_TEMPERATURE = 7  # Soft-NMS decays this root of the odds, so it takes this many times more off the log-odds.
_CANDIDATES_PER_NAME, _CANDIDATES_PER_SECOND = 24, 60  # This many go on to soft-NMS.
_WEAK_SCORE = 0.05
_CROWDED = 2000  # A name loses its weak candidates if it has more than this, plus one for each second.

Score = Callable[[np.ndarray], np.ndarray]  # This maps some labels to their log-odds [spans, labels].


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
    return Segments(
        np.full(len(row), video), labels[column], spans.start[row], spans.end[row], odds.astype(np.float64)
    )


def _min_odds(candidates: Segments) -> np.ndarray:
    """Return the odds below which each candidate is dropped. Weak ones would take most of soft-NMS's time."""
    group = candidates.video * (candidates.label.max(initial=0) + 1) + candidates.label
    min_odds = np.zeros(len(candidates))
    for crowded in np.flatnonzero(np.bincount(group) > _CROWDED):
        rows = np.flatnonzero(group == crowded)
        limit = _CROWDED + int(candidates.end[rows].max())
        if len(rows) > limit:
            min_odds[rows] = min(_tempered(_WEAK_SCORE), np.partition(candidates.score[rows], -limit)[-limit])
    return min_odds


def _tempered(score: float) -> float:
    return (score / (1 - score)) ** (1 / _TEMPERATURE)


def to_detections(candidates: Segments, settings: Suppression) -> Segments:
    """Run soft-NMS on candidates that are scored by log-odds, and return their probabilities.

    Soft-NMS decays the odds, because scores near 1 would hide the differences between confident candidates.
    """
    candidates = replace(candidates, score=np.exp(candidates.score.clip(max=30) / _TEMPERATURE))
    settings = settings.model_copy(update={"min_score": _tempered(settings.min_score)})
    kept = suppress(candidates, settings, _min_odds(candidates))
    return replace(kept, score=1 / (1 + kept.score**-_TEMPERATURE))
