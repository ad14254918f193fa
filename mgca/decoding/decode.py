"""From evidence to the final detections."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mgca.config.settings import Decoding
from mgca.decoding.authors import decode_as_authors
from mgca.decoding.clip_alone import decode_with_clip_alone
from mgca.decoding.evidence import Evidence
from mgca.decoding.paper import decode_as_paper
from mgca.segments import Segments

_DECODERS: dict[str, Callable[[Evidence, np.ndarray, Decoding], Segments]] = {
    "paper": decode_as_paper,
    "authors": decode_as_authors,
    "open": decode_as_paper,
    "clip": decode_with_clip_alone,
}


def decode(evidence: Evidence, vocabulary: np.ndarray, settings: Decoding) -> Segments:
    """Detections of the labels in `vocabulary`, each inside its video and with its start before its end."""
    found = _DECODERS[settings.decoder](evidence, vocabulary, settings)
    duration = evidence.durations[found.video]
    found = replace(found, start=found.start.clip(0, duration), end=found.end.clip(0, duration))
    return found[found.end > found.start]
