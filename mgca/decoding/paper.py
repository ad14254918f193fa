"""The paper's decoding, with our switches on it: route, label, score, suppress."""

import numpy as np

from mgca.config.settings import Decoding
from mgca.decoding.evidence import Evidence
from mgca.decoding.naming import Readings, read_by_clip
from mgca.decoding.nms import suppress
from mgca.decoding.routing import route_weights
from mgca.segments import Segments


def _read_by_classifier(evidence: Evidence, weights: np.ndarray, vocabulary: np.ndarray) -> Readings:
    labels = evidence.base[evidence.proposals.base_class]
    row, rank = np.nonzero((weights > 0) & np.isin(labels, vocabulary))
    return Readings(row, labels[row, rank], weights[row, rank])


def _added_up(parts: list[Readings], labels: int) -> Readings:
    """Two readings that give a proposal the same label become one."""
    row, label, score = map(np.concatenate, zip(*parts, strict=True))
    pairs, pair = np.unique(row * labels + label, return_inverse=True)
    return Readings(*np.divmod(pairs, labels), np.bincount(pair, score))


def decode_as_paper(evidence: Evidence, vocabulary: np.ndarray, settings: Decoding) -> Segments:
    """Base classes are the classifier's, where the model has one. The rest are CLIP's."""
    as_base, as_novel = route_weights(evidence.proposals, settings)
    known = evidence.base if evidence.proposals.has_classifier else evidence.base[:0]
    parts, is_open = [_read_by_classifier(evidence, as_base, vocabulary)], settings.decoder == "open"
    if len(named := vocabulary if settings.clip_for_base else np.setdiff1d(vocabulary, known)):
        others = np.setdiff1d(evidence.base, named) if settings.base_competes or is_open else named[:0]
        row, label, score = read_by_clip(evidence, np.flatnonzero(as_novel), named, others, settings)
        parts.append(Readings(row, label, score * as_novel[row]))
    row, label, score = _added_up(parts, len(evidence.texts.classes))
    found = evidence.proposals[row]
    score = score * found.aps
    if is_open:  # among many rivals a new name scores low; the root lets one cut serve it and a trained name
        score = np.where(np.isin(label, known), score, np.sqrt(score))
    return suppress(Segments(found.video, label, found.start, found.end, score), settings)
