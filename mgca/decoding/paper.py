"""MGCA-Net's decoding, which routes each proposal to the base classifier or to coarse-to-fine CLIP naming.

The numbers of sections, equations and algorithms refer to the paper.
"""

from enum import IntEnum

import numpy as np

from mgca.config.settings import CLIP_SCALE, Decoding
from mgca.decoding.evidence import Evidence, shared
from mgca.decoding.nms import suppress
from mgca.features.text import unit
from mgca.io.storage import Arrays
from mgca.model.proposals import Proposals
from mgca.segments import Segments

# Section III-E: base instances and novel proposals


class Route(IntEnum):
    DROPPED = 0
    BASE = 1
    NOVEL = 2


def route(proposals: Proposals, lambda_retain: float, lambda_base: float) -> np.ndarray:
    """Apply Algorithm 2. Without a predictor nothing is dropped; without a classifier nothing is base."""
    routes = np.full(len(proposals), Route.NOVEL)
    if proposals.has_classifier:
        routes[proposals.base_probability[:, 0] >= lambda_base] = Route.BASE
    routes[proposals.aps < lambda_retain] = Route.DROPPED
    return routes


# Section III-F: coarse categories


def mil_scores(frames: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """Score one video [tiles, T, D] against texts [classes, D]. Each class uses a frame's best tile."""
    similarities = (frames @ texts.T).max(axis=0)  # Eq. 2: S^img
    count = max(1, len(similarities) // 8)
    return np.partition(similarities, -count, axis=0)[-count:].mean(axis=0)  # Eq. 3: S^mil


@shared
def video_scores(evidence: Evidence, text: str) -> np.ndarray:
    """Return S^mil for all videos, as [videos, classes]."""
    return np.stack([mil_scores(image.frames, getattr(evidence.texts, text)) for image in evidence.images])


def best_columns(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the columns [N, count] of each row's highest scores, the highest first."""
    return np.argsort(-scores, axis=1, kind="stable")[:, :count]


# Section III-F: fine categories


def project(weights: Arrays, pooled: np.ndarray) -> np.ndarray:
    """Apply φ_proj, the NumPy twin of `mgca_net.Projection`. With no weights, only normalize `pooled`."""
    if not weights:
        return unit(pooled)
    hidden = np.maximum(pooled @ weights["down.weight"].T + weights["down.bias"], 0)
    return unit(pooled + hidden @ weights["up.weight"].T + weights["up.bias"])


def segment_scores(
    evidence: Evidence, found: Proposals | Segments, texts: np.ndarray, weights: Arrays
) -> np.ndarray:
    """Return S^np as [segments, texts]. The segments must be sorted by video."""
    edges = np.searchsorted(found.video, np.arange(len(evidence.images) + 1))
    blocks = []
    for image, first, stop in zip(evidence.images, edges[:-1], edges[1:], strict=True):
        for pooled in image.pooled_by_tile(found.start[first:stop], found.end[first:stop]):  # Eq. 4: F^np
            similarities = [project(weights, tile) @ texts.T for tile in pooled]  # Eq. 5: S^np
            blocks.append(np.max(similarities, axis=0))
    return np.concatenate(blocks)


@shared
def proposal_scores(evidence: Evidence, text: str) -> np.ndarray:
    return segment_scores(evidence, evidence.proposals, getattr(evidence.texts, text), evidence.projection)


# Scores, for which the paper gives no formula


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def base_instances(evidence: Evidence, rows: np.ndarray) -> Segments:
    """Return Ψ^base, scored by class probability × APS."""
    found = evidence.proposals[rows]
    label, probability = evidence.base[found.base_class[:, 0]], found.base_probability[:, 0]
    return Segments(found.video, label, found.start, found.end, probability.astype(np.float64) * found.aps)


def novel_instances(
    evidence: Evidence, rows: np.ndarray, classes: np.ndarray, settings: Decoding
) -> Segments:
    """Return Ψ^novel, scored by actionness × the softmax of the video's class scores × APS."""
    scores = video_scores(evidence, settings.text)[:, classes]
    coarse = best_columns(scores, settings.n_coarse)[evidence.proposals.video[rows]]
    if settings.fine:
        fine = proposal_scores(evidence, settings.text)[rows[:, None], classes[coarse]]
        coarse = np.take_along_axis(coarse, fine.argmax(axis=1, keepdims=True), axis=1)
    found = evidence.proposals[np.repeat(rows, coarse.shape[1])]
    column = coarse.ravel()
    share = softmax(CLIP_SCALE * scores.astype(np.float64))[found.video, column]
    score = found.actionness * share * found.aps
    return Segments(found.video, classes[column], found.start, found.end, score)


def decode(evidence: Evidence, vocabulary: np.ndarray, settings: Decoding) -> Segments:
    """Return the base and novel instances together. Without a classifier, every class counts as novel."""
    routes = route(evidence.proposals, settings.lambda_retain, settings.lambda_base)
    parts, novel = [], vocabulary
    if evidence.proposals.has_classifier:
        base = base_instances(evidence, np.flatnonzero(routes == Route.BASE))
        parts.append(base[np.isin(base.label, vocabulary)])
        novel = np.setdiff1d(vocabulary, evidence.base)
    if len(novel):
        rows = np.flatnonzero(routes == Route.NOVEL)
        parts.append(novel_instances(evidence, rows, np.sort(novel), settings))
    return suppress(Segments.join(parts), settings)
