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
    parts, named = [_read_by_classifier(evidence, as_base, vocabulary)], vocabulary
    if evidence.proposals.has_classifier and not settings.clip_for_base:
        named = np.setdiff1d(vocabulary, evidence.base)
    if len(named):
        competes = settings.base_competes or settings.decoder == "open"
        others = np.setdiff1d(evidence.base, named) if competes else named[:0]
        row, label, score = read_by_clip(evidence, np.flatnonzero(as_novel), named, others, settings)
        parts.append(Readings(row, label, score * as_novel[row]))
    row, label, score = _added_up(parts, len(evidence.texts.classes))
    found = evidence.proposals[row]
    return suppress(Segments(found.video, label, found.start, found.end, score * found.aps), settings)
