"""Gaussian soft-NMS with boundary voting, on all videos and classes at once."""

from dataclasses import replace

import numpy as np

from mgca.config.settings import Suppression
from mgca.segments import Segments, ranks_within, tiou

_SLACK = 1e-6  # seconds
_VOTES_AT_ONCE = 4096


def _soft_nms(
    start: np.ndarray, end: np.ndarray, shift: np.ndarray, score: np.ndarray, settings: Suppression
) -> tuple[np.ndarray, ...]:
    """The rows that are kept and their lowered scores, for segments in order of `start + shift`.

    Runs of overlapping segments cannot affect each other. Each round takes the best of every run,
    lowers the scores around it, and drops what falls too low, which breaks the runs up further.
    """
    rows = np.arange(len(score))
    kept_rows, kept_scores = [rows[:0]], [score[:0]]
    while len(rows) and len(kept_rows) <= settings.max_detections:
        opens_a_run = np.concatenate([[True], (start + shift)[1:] > np.maximum.accumulate(end + shift)[:-1]])
        firsts, run = np.flatnonzero(opens_a_run), np.cumsum(opens_a_run) - 1
        best = np.maximum.reduceat(score, firsts)
        ties = np.flatnonzero(score == best[run])
        taken = ties[np.searchsorted(ties, firsts)]
        kept_rows.append(rows[taken])
        kept_scores.append(best)
        score = score * np.exp(
            -(tiou(start, end, start[taken][run], end[taken][run]) ** 2) / settings.nms_sigma
        )
        score[taken] = 0
        alive = np.flatnonzero(score >= settings.min_score)
        rows, start, end, shift, score = (column[alive] for column in (rows, start, end, shift, score))
    return np.concatenate(kept_rows), np.concatenate(kept_scores)


def _voted(pool: Segments, line: np.ndarray, rows: np.ndarray, threshold: float) -> tuple[np.ndarray, ...]:
    """The start and end of `rows` after voting. Only segments that start nearby on the `line` can vote."""
    reach = (pool.end - pool.start)[rows] * (1 - threshold)
    first = np.searchsorted(line, line[rows] - reach / threshold - _SLACK)
    stop = np.searchsorted(line, line[rows] + reach + _SLACK, side="right")
    owner = np.repeat(np.arange(len(rows)), stop - first)
    voters, kept = pool[first[owner] + ranks_within(owner)], pool[rows[owner]]
    overlap = tiou(voters.start, voters.end, kept.start, kept.end)
    weight = voters.score * (
        (overlap >= threshold) & (voters.label == kept.label) & (voters.video == kept.video)
    )
    total = np.bincount(owner, weight)
    return tuple(np.bincount(owner, weight * bound) / total for bound in (voters.start, voters.end))


def suppress(candidates: Segments, settings: Suppression) -> Segments:
    """Soft-NMS within each video and label, then each video's best `max_detections`, best first.

    A kept segment's bounds are the mean of the candidates that overlap it by `voting_tiou` or more,
    weighted by their scores before suppression.
    """
    pool = candidates[(candidates.score >= settings.min_score) & (candidates.end - candidates.start > _SLACK)]
    if not len(pool):
        return pool
    pool = pool[np.lexsort((pool.start, pool.label, pool.video))]
    # On one time line, with each video and label after the last, no two of them overlap.
    group = np.cumsum((np.diff(pool.video, prepend=0) != 0) | (np.diff(pool.label, prepend=0) != 0))
    shift = group * (pool.end.max() - pool.start.min() + 1)
    rows, scores = _soft_nms(pool.start, pool.end, shift, pool.score, settings)
    order = np.lexsort((rows, -scores, pool.video[rows]))
    order = order[ranks_within(pool.video[rows[order]]) < settings.max_detections]
    blocks = np.array_split(rows[order], len(order) // _VOTES_AT_ONCE + 1)
    line = pool.start + shift
    start, end = np.hstack([_voted(pool, line, block, settings.voting_tiou) for block in blocks])
    return replace(pool[rows[order]], start=start, end=end, score=scores[order])
