"""Gaussian soft-NMS with boundary voting, vectorized over all videos and classes.

The result is that of the usual loop, which keeps the best segment and decays the scores of those that overlap
it. But here each round keeps many segments at once, so the time grows only in proportion to a video's length.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mgca.config.settings import Suppression
from mgca.segments import Segments, expand_ranges, overlapping, ranks_within, tiou

_EPSILON = 1e-6  # seconds
_VOTING_BATCH, _DECAY_BATCH = 1024, 2**15  # segments
_BANDS, _MIN_BAND_SIZE = 32, 2**14  # The candidates are divided by score into about this many bands.
_CHUNK_FACTOR = 3  # A chunk holds this many times the number of later segments that a segment overlaps.
_HASH_FACTOR = 40503  # Its multiples modulo 2**16 are evenly scattered.


class _Line(NamedTuple):
    """Segments on one time axis, sorted by `first`. Each (video, label) has its own stretch of the axis."""

    start: np.ndarray  # These two are seconds in the video.
    end: np.ndarray
    first: np.ndarray  # These two are positions on the shared axis.
    last: np.ndarray

    def select(self, rows: np.ndarray) -> "_Line":
        return _Line(*(column[rows] for column in self))

    def overlaps(self, other: "_Line") -> tuple[np.ndarray, np.ndarray]:
        """Return the indices (in self, in other) of all overlapping pairs."""
        return overlapping(self.first, self.last, other.first, other.last)

    def decay(self, rows: np.ndarray, kept: "_Line", kept_rows: np.ndarray, sigma: float) -> np.ndarray:
        """Return the factor on each segment's score, given the pairs (rows, kept_rows) that overlap."""
        overlap = tiou(self.start[rows], self.end[rows], kept.start[kept_rows], kept.end[kept_rows])
        return np.exp(-np.bincount(rows, overlap**2, len(self.start)) / sigma)


def _chunk_leaders(line: _Line, score: np.ndarray, minute: np.ndarray, chunk_size: int) -> np.ndarray:
    """Divide the line into chunks, and return the row of each chunk's first best segment."""
    # A chunk starts after every gap, in every new minute, and at every multiple of `chunk_size`.
    starts_chunk = np.concatenate([[True], line.first[1:] >= np.maximum.accumulate(line.last)[:-1]])
    starts_chunk[1:] |= np.diff(minute) != 0
    starts_chunk[::chunk_size] = True
    first_rows = np.flatnonzero(starts_chunk)
    chunk_maximum = np.maximum.reduceat(score, first_rows)
    best_rows = np.flatnonzero(score == chunk_maximum[np.cumsum(starts_chunk) - 1])
    return best_rows[np.searchsorted(best_rows, first_rows)]


def _suppress_band(
    line: _Line, score: np.ndarray, min_score: np.ndarray, sigma: float
) -> tuple[np.ndarray, np.ndarray]:
    """Run soft-NMS until all remaining scores are below `min_score`. Return which are kept, and all scores.

    Scores only fall, so a segment that beats all that overlap it is sure to be kept. Each round tests the
    leader of every chunk, keeps those that pass, and decays the scores around them.
    """
    score, is_kept = score.copy(), np.zeros(len(score), dtype=bool)
    # A tie goes to the earlier segment within a minute, but the minutes are ranked in a scattered order.
    # Otherwise, on a still picture, each segment would wait for the one before it, through the whole video.
    minute = (line.start.clip(min=0) // 60).astype(np.int64) * _HASH_FACTOR % 2**16
    tie_rank = minute * len(score) + np.arange(len(score))
    rows = np.flatnonzero(score >= min_score)
    overlap_counts = np.searchsorted(line.first[rows], line.last[rows]) - np.arange(len(rows))
    chunk_size = _CHUNK_FACTOR * int(overlap_counts.sum() / max(1, len(rows)))
    while len(rows):
        remaining, current = line.select(rows), score[rows]
        leader_rows = _chunk_leaders(remaining, current, minute[rows], chunk_size)
        leaders = remaining.select(leader_rows)
        rival, leader = remaining.overlaps(leaders)
        margin = current[rival] - current[leader_rows][leader]
        rival_wins, tied = margin > 0, np.flatnonzero(margin == 0)
        rival_wins[tied] = tie_rank[rows[rival[tied]]] < tie_rank[rows[leader_rows[leader[tied]]]]
        is_unbeaten = np.bincount(leader, rival_wins, len(leader_rows)) == 0
        decays = is_unbeaten[leader] & (rival != leader_rows[leader])
        score[rows] = current * remaining.decay(rival[decays], leaders, leader[decays], sigma)
        is_kept[rows[leader_rows[is_unbeaten]]] = True
        rows = rows[~is_kept[rows] & (score[rows] >= min_score[rows])]
    return is_kept, score


def _soft_nms(
    line: _Line, score: np.ndarray, min_score: np.ndarray, sigma: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that soft-NMS keeps, and their decayed scores.

    It works through bands of scores, the highest first. That is fast, since few segments in a band overlap.
    """
    rows = np.flatnonzero(score >= min_score)
    band_size = max(_MIN_BAND_SIZE, len(score) // _BANDS)
    score, is_kept = score.astype(np.float64), np.zeros(len(score), dtype=bool)
    while len(rows):
        floor = np.partition(score[rows], -band_size)[-band_size] if len(rows) > 2 * band_size else 0
        band = rows[score[rows] >= floor]
        kept, decayed = _suppress_band(line.select(band), score[band], min_score[band].clip(min=floor), sigma)
        is_kept[band] = kept
        score[band[kept]] = decayed[kept]
        if not floor:  # That was the last band.
            break
        winners, rows = line.select(band[kept]), rows[~is_kept[rows]]
        for batch in np.array_split(rows, len(rows) // _DECAY_BATCH + 1):
            waiting = line.select(batch)
            loser, winner = waiting.overlaps(winners)
            score[batch] *= waiting.decay(loser, winners, winner, sigma)
        rows = rows[score[rows] >= min_score[rows]]
    return np.flatnonzero(is_kept), score[is_kept]


def _vote(pool: Segments, line: _Line, rows: np.ndarray, min_tiou: float) -> tuple[np.ndarray, ...]:
    """Return the start and end of `rows` after boundary voting."""
    # Only a segment that starts nearby can overlap enough to vote.
    reach = (pool.end - pool.start)[rows] * (1 - min_tiou)
    first = np.searchsorted(line.first, line.first[rows] - reach / min_tiou - _EPSILON)
    stop = np.searchsorted(line.first, line.first[rows] + reach + _EPSILON, side="right")
    index, voter_rows = expand_ranges(first, stop)
    voters, kept = pool[voter_rows], pool[rows[index]]
    overlap = tiou(voters.start, voters.end, kept.start, kept.end)
    can_vote = (overlap >= min_tiou) & (voters.label == kept.label) & (voters.video == kept.video)
    weight = voters.score * can_vote
    total = np.bincount(index, weight)
    return tuple(np.bincount(index, weight * bound) / total for bound in (voters.start, voters.end))


def _max_detections(pool: Segments, settings: Suppression) -> np.ndarray:
    """Return how many detections each video may have."""
    factor = np.ones(pool.video.max() + 1)
    if settings.limit_seconds:
        np.maximum.at(factor, pool.video, pool.end / settings.limit_seconds)
    return settings.max_detections * factor


def _to_line(pool: Segments) -> _Line:
    """Lay out segments that are sorted by video, label and start on one time axis."""
    group = np.cumsum((np.diff(pool.video, prepend=0) != 0) | (np.diff(pool.label, prepend=0) != 0))
    shift = group * (pool.end.max(initial=0) - pool.start.min(initial=0) + 1)
    return _Line(pool.start, pool.end, pool.start + shift, pool.end + shift)


def before_and_after_voting(
    candidates: Segments, settings: Suppression, min_scores: np.ndarray | float = 0, all_vote: bool = True
) -> tuple[Segments, Segments]:
    """Like `suppress`, but also return the bounds before voting. With `all_vote`, low scores vote too."""
    min_scores = np.broadcast_to(np.maximum(min_scores, settings.min_score), len(candidates))
    is_used = (all_vote | (candidates.score >= min_scores)) & (candidates.end - candidates.start > _EPSILON)
    rows = np.lexsort((candidates.start, candidates.label, candidates.video))
    rows = rows[is_used[rows]]
    pool = candidates[rows]
    line = _to_line(pool)
    rows, scores = _soft_nms(line, pool.score, min_scores[rows], settings.nms_sigma)
    if not len(rows):
        return pool[rows], pool[rows]
    order = np.lexsort((rows, -scores, pool.video[rows]))
    video = pool.video[rows[order]]
    order = order[ranks_within(video) < _max_detections(pool, settings)[video]]
    batches = np.array_split(rows[order], len(order) // _VOTING_BATCH + 1)
    start, end = np.hstack([_vote(pool, line, batch, settings.voting_tiou) for batch in batches])
    kept = replace(pool[rows[order]], score=scores[order])
    return kept, replace(kept, start=start, end=end)


def suppress(candidates: Segments, settings: Suppression, min_scores: np.ndarray | float = 0) -> Segments:
    """Run soft-NMS within each video and label, and return each video's best `max_detections`, best first.

    A kept segment's bounds are the mean of the candidates that overlap it by `voting_tiou` or more,
    weighted by their scores before suppression. `min_scores` can raise `min_score` for each candidate.
    """
    return before_and_after_voting(candidates, settings, min_scores, all_vote=False)[1]
