"""Gaussian soft-NMS with boundary voting, on all videos and classes at once."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mgca.config.settings import Suppression
from mgca.segments import Segments, overlapping, ranks_within, spans, tiou

_SLACK = 1e-6  # seconds
_VOTES_AT_ONCE, _LOWERED_AT_ONCE = 1024, 2**15  # segments
_BANDS, _SMALLEST_BAND = 32, 2**14  # A band of scores holds this part of the candidates, or at least so many.
_PIECE = 3  # A piece of the line is so many times as long as the run that a segment overlaps.
_SCATTER = 40503  # Its multiples modulo 2**16 are spread evenly, in no order.


class _Line(NamedTuple):
    """Segments in order of `first`, on one time line that has each video and label after the last."""

    start: np.ndarray  # in its video
    end: np.ndarray
    first: np.ndarray  # on the line
    last: np.ndarray

    def at(self, rows: np.ndarray) -> "_Line":
        return _Line(*(column[rows] for column in self))

    def overlaps(self, others: "_Line") -> tuple[np.ndarray, np.ndarray]:
        return overlapping(self.first, self.last, others.first, others.last)

    def decay(self, rows: np.ndarray, kept: "_Line", by: np.ndarray, sigma: float) -> np.ndarray:
        """The factor on each segment's score, where each of `rows` overlaps the kept segment in `by`."""
        overlap = tiou(self.start[rows], self.end[rows], kept.start[by], kept.end[by])
        return np.exp(-np.bincount(rows, overlap**2, len(self.start)) / sigma)


def _one_band(
    line: _Line, score: np.ndarray, least: np.ndarray, sigma: float
) -> tuple[np.ndarray, np.ndarray]:
    """Soft-NMS until no score is left at `least` or above. Returns which are kept, and their final scores.

    A segment that beats all that overlap it is final, since their scores can only fall. Each round takes the
    best of every piece of the line if it is final, and lowers the scores around it.
    """
    score, is_kept = score.copy(), np.zeros(len(score), dtype=bool)
    # A tie goes to the earlier segment of a minute, but the minutes take their turns in a scattered order.
    # On a still picture, each segment would otherwise wait for the one before it, through the whole video.
    minute = (line.start.clip(min=0) // 60).astype(np.int64) * _SCATTER % 2**16
    turn, rows = minute * len(score) + np.arange(len(score)), np.flatnonzero(score >= least)
    overlapped = np.searchsorted(line.first[rows], line.last[rows]) - np.arange(len(rows))
    piece = _PIECE * int(overlapped.sum() / max(1, len(rows)))
    while len(rows):
        left, own = line.at(rows), score[rows]
        opens = np.concatenate([[True], left.first[1:] >= np.maximum.accumulate(left.last)[:-1]])
        opens[1:] |= np.diff(minute[rows]) != 0
        opens[::piece] = True
        firsts = np.flatnonzero(opens)
        ties = np.flatnonzero(own == np.maximum.reduceat(own, firsts)[np.cumsum(opens) - 1])
        best = ties[np.searchsorted(ties, firsts)]
        near, owner = left.overlaps(leaders := left.at(best))
        ahead = own[near] - own[best][owner]
        beats, tied = ahead > 0, np.flatnonzero(ahead == 0)
        beats[tied] = turn[rows[near[tied]]] < turn[rows[best[owner[tied]]]]
        is_final = np.bincount(owner, beats, len(best)) == 0
        lowers = is_final[owner] & (near != best[owner])
        score[rows] = own * left.decay(near[lowers], leaders, owner[lowers], sigma)
        is_kept[rows[best[is_final]]] = True
        rows = rows[~is_kept[rows] & (score[rows] >= least[rows])]
    return is_kept, score


def _soft_nms(
    line: _Line, score: np.ndarray, least: np.ndarray, sigma: float
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are kept, and their lowered scores.

    The best candidates go first, a band of scores at a time. Few in a band overlap, so it is quick.
    """
    rows, size = np.flatnonzero(score >= least), max(_SMALLEST_BAND, len(score) // _BANDS)
    score, is_kept = score.astype(np.float64), np.zeros(len(score), dtype=bool)
    while len(rows):
        level = np.partition(score[rows], -size)[-size] if len(rows) > 2 * size else 0
        band = rows[score[rows] >= level]
        is_kept[band], lowered = _one_band(line.at(band), score[band], least[band].clip(min=level), sigma)
        taken, rows = band[is_kept[band]], rows[~is_kept[rows]]
        score[taken] = lowered[is_kept[band]]
        if not level:
            break
        kept = line.at(taken)
        for some in np.array_split(rows, len(rows) // _LOWERED_AT_ONCE + 1):
            near, by = (waiting := line.at(some)).overlaps(kept)
            score[some] *= waiting.decay(near, kept, by, sigma)
        rows = rows[score[rows] >= least[rows]]
    return np.flatnonzero(is_kept), score[is_kept]


def _voted(pool: Segments, line: np.ndarray, rows: np.ndarray, threshold: float) -> tuple[np.ndarray, ...]:
    """The start and end of `rows` after voting. Only segments that start nearby on the `line` can vote."""
    reach = (pool.end - pool.start)[rows] * (1 - threshold)
    first = np.searchsorted(line, line[rows] - reach / threshold - _SLACK)
    stop = np.searchsorted(line, line[rows] + reach + _SLACK, side="right")
    owner, near = spans(first, stop)
    voters, kept = pool[near], pool[rows[owner]]
    overlap = tiou(voters.start, voters.end, kept.start, kept.end)
    weight = voters.score * (
        (overlap >= threshold) & (voters.label == kept.label) & (voters.video == kept.video)
    )
    total = np.bincount(owner, weight)
    return tuple(np.bincount(owner, weight * bound) / total for bound in (voters.start, voters.end))


def _limits(pool: Segments, settings: Suppression) -> np.ndarray:
    """The most detections that each video may have."""
    limits = np.ones(pool.video.max() + 1)
    if settings.limit_seconds:
        np.maximum.at(limits, pool.video, pool.end / settings.limit_seconds)
    return settings.max_detections * limits


def _in_line(candidates: Segments, chosen: np.ndarray) -> tuple[np.ndarray, Segments, _Line]:
    """The `chosen` rows by video, label and start; those segments; and the same on one line."""
    rows = np.lexsort((candidates.start, candidates.label, candidates.video))
    pool = candidates[rows := rows[(chosen & (candidates.end - candidates.start > _SLACK))[rows]]]
    group = np.cumsum((np.diff(pool.video, prepend=0) != 0) | (np.diff(pool.label, prepend=0) != 0))
    shift = group * (pool.end.max(initial=0) - pool.start.min(initial=0) + 1)
    return rows, pool, _Line(pool.start, pool.end, pool.start + shift, pool.end + shift)


def before_and_after_voting(
    candidates: Segments, settings: Suppression, least: np.ndarray | float = 0, all_vote: bool = True
) -> tuple[Segments, Segments]:
    """What `suppress` keeps, row for row. With `all_vote`, a candidate under `min_score` votes too."""
    lowest = np.broadcast_to(np.maximum(least, settings.min_score), len(candidates))
    rows, pool, line = _in_line(candidates, all_vote | (candidates.score >= lowest))
    rows, scores = _soft_nms(line, pool.score, lowest[rows], settings.nms_sigma)
    if not len(rows):
        return pool[rows], pool[rows]
    order = np.lexsort((rows, -scores, pool.video[rows]))
    video = pool.video[rows[order]]
    order = order[ranks_within(video) < _limits(pool, settings)[video]]
    blocks = np.array_split(rows[order], len(order) // _VOTES_AT_ONCE + 1)
    start, end = np.hstack([_voted(pool, line.first, block, settings.voting_tiou) for block in blocks])
    kept = replace(pool[rows[order]], score=scores[order])
    return kept, replace(kept, start=start, end=end)


def suppress(candidates: Segments, settings: Suppression, least: np.ndarray | float = 0) -> Segments:
    """Soft-NMS within each video and label, then each video's best `max_detections`, best first.

    A kept segment's bounds are the mean of the candidates that overlap it by `voting_tiou` or more,
    weighted by their scores before suppression. `least` raises `min_score` for each candidate.
    """
    return before_and_after_voting(candidates, settings, least, all_vote=False)[1]
