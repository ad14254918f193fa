"""CLIP's reading of proposals: which names each gets, and how surely."""

from typing import NamedTuple

import numpy as np

from mgca.config.settings import Decoding
from mgca.decoding.coarse_to_fine import best_columns
from mgca.decoding.evidence import Evidence, View

_NAMES_EACH = 3  # that a proposal keeps under `proposal_scores`
_ROWS_AT_ONCE = 4096


class Readings(NamedTuple):
    row: np.ndarray  # of the proposals
    label: np.ndarray
    score: np.ndarray


def read_by_clip(
    evidence: Evidence, rows: np.ndarray, named: np.ndarray, others: np.ndarray, settings: Decoding
) -> Readings:
    """Give the proposals in `rows` labels from `named`. The labels in `others` compete, and are not given."""
    view = View(settings.text, is_open=settings.decoder == "open")
    contest = evidence.contest(view, named, others, settings.logit_scale)
    scene_scores, scene = evidence.scene_scores(view)
    in_scene, actionness = contest.chances(scene_scores), evidence.proposals.actionness

    if settings.proposal_scores:
        cosines, parts = evidence.proposal_scores(view, projected=False), []
        for block in np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1):
            both = in_scene[scene[block]] * contest.chances(cosines[block])
            columns = best_columns(both, _NAMES_EACH)
            score = np.sqrt(actionness[block, None] * np.take_along_axis(both, columns, axis=1))
            parts.append((np.repeat(block, columns.shape[1]), named[columns].ravel(), score.ravel()))
        return Readings(*map(np.concatenate, zip(*parts, strict=True)))

    coarse = best_columns(scene_scores[:, named], settings.n_coarse)[scene[rows]]
    if settings.fine:
        cosines = evidence.proposal_scores(view, settings.projection)[rows[:, None], named[coarse]]
        coarse = np.take_along_axis(coarse, cosines.argmax(axis=1, keepdims=True), axis=1)
    rows, column = np.repeat(rows, coarse.shape[1]), coarse.ravel()
    return Readings(rows, named[column], actionness[rows] * in_scene[scene[rows], column])
