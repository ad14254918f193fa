"""Scoring every span of a video for every name, each name on its own scale of log-odds."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mgca.config.settings import Suppression
from mgca.decoding.evidence import Evidence
from mgca.decoding.nms import suppress
from mgca.features.spans import Spans, Track
from mgca.segments import Segments

_CELLS_AT_ONCE = 2**21
_FEWEST_AT_ONCE = 4  # names; each portion of them reads all of the features again
_NOISE = 0.2  # a track that varies by less is flat
_ENOUGH = 30  # seconds, past which more length is little more evidence
_TEMPERATURE = 2.5  # a score is the sigmoid of the log-odds over this
_KEPT_A_NAME, _KEPT_A_SECOND = 24, 60  # pairs of a span and a name that go on to suppression
_FAINT = 0.05 / 0.95  # the odds of a score of 0.05
_ROOM = 2000  # Faint guesses are dropped only if a name has more than so many, plus one for each second.

Scorer = Callable[[np.ndarray], np.ndarray]  # from some labels to their log-odds [spans, labels]


class Contrast(NamedTuple):
    """How spans stand out of a track. Each is [spans, K]."""

    level: np.ndarray  # what the track reaches around the span: its mean plus its deviation
    inside: np.ndarray  # the span's own mean
    excess: np.ndarray  # the span's mean over that mean, in deviations, times the root of its seconds


def seconds_of(spans: Spans, period: float) -> np.ndarray:
    """[spans, 1]: the length that counts as evidence."""
    seconds = (spans.length * period).astype(np.float32)[:, None]
    return seconds / (1 + seconds / _ENOUGH)


def contrast(values: np.ndarray, spans: Spans, period: float) -> Contrast:
    """Of `values` [T, K]. A constant, such as a text's bias or a room's, moves the level alone."""
    track, context = Track(values), spans.context(period)
    mean = track.mean(context)
    deviation = np.sqrt((Track(values**2).mean(context) - mean**2).clip(min=0))
    inside = track.mean(spans)
    excess = (inside - mean) * np.sqrt(seconds_of(spans, period))
    return Contrast(mean + deviation, inside, excess / (deviation + _NOISE))


def best_pairs(evidence: Evidence, video: int, spans: Spans, labels: np.ndarray, scorer: Scorer) -> Segments:
    """Each label's best spans, and the video's best other pairs, scored by log-odds."""
    limit = _KEPT_A_NAME * len(labels) + int(_KEPT_A_SECOND * evidence.durations[video])
    pair, odds, rank = np.zeros(0, np.int64), np.zeros(0, np.float32), np.zeros(0, np.float32)
    at_once, own = max(_FEWEST_AT_ONCE, _CELLS_AT_ONCE // len(spans)), min(_KEPT_A_NAME, len(spans))
    worst = -np.inf  # of the pairs that are kept so far
    for first in range(0, len(labels), at_once):
        new = scorer(labels[first : first + at_once]).T
        favoured = new.copy()
        np.put_along_axis(favoured, np.argpartition(new, -own)[:, -own:], np.inf, axis=1)
        better = favoured >= worst
        pair = np.append(pair, first * len(spans) + np.flatnonzero(better))
        odds, rank = np.append(odds, new[better]), np.append(rank, favoured[better])
        del new, favoured, better  # They would stay in memory while the next names are scored.
        if len(pair) > limit:
            kept = np.argpartition(rank, -limit)[-limit:].copy()
            pair, odds, rank = pair[kept], odds[kept], rank[kept]
            worst = rank.min()
    column, row = np.divmod(pair, len(spans))
    clock, duration = evidence.images[video].clock, evidence.durations[video]
    start, end = (clock.seconds(edge[row] - 0.5).clip(0, duration) for edge in (spans.first, spans.stop))
    return Segments(np.full(len(row), video), labels[column], start, end, odds.astype(np.float64))


def _least_odds(pairs: Segments) -> np.ndarray:
    """For each pair, the odds under which it is dropped. In hours of video, faint guesses take most time."""
    group = pairs.video * (pairs.label.max(initial=0) + 1) + pairs.label
    least = np.zeros(len(pairs))
    for crowded in np.flatnonzero(np.bincount(group) > _ROOM):
        own = np.flatnonzero(group == crowded)
        if len(own) > (room := _ROOM + int(pairs.end[own].max())):
            least[own] = min(_FAINT, np.partition(pairs.score[own], -room)[-room])
    return least


def detections(pairs: Segments, settings: Suppression) -> Segments:
    """Soft-NMS lowers the odds and not the score, so it parts sure detections as it does unsure ones."""
    pairs = replace(pairs, score=np.exp(pairs.score.clip(max=80) / _TEMPERATURE))
    kept = suppress(pairs, settings, _least_odds(pairs))
    return replace(kept, score=kept.score / (1 + kept.score))
