"""Chooses the decoder that the settings name, and runs it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mgca.config.parts import Part
from mgca.config.settings import Decoding
from mgca.decoding import authors, baselines, paper, scorer
from mgca.decoding.evidence import Evidence
from mgca.run.code_hash import hash_code
from mgca.segments import Segments

_DECODERS: dict[str, Callable[[Evidence, np.ndarray, Decoding], Segments]] = {
    "paper": paper.decode,
    "authors": authors.decode,
    "fusion": scorer.decode,
    "clip": scorer.decode,
    "whole_video": baselines.decode,
    "plain_windows": baselines.decode,
    "random": baselines.decode,
}


def reset_unused_settings(settings: Decoding) -> Decoding:
    """Reset the thresholds that the decoder's code never mentions, so that changing them reruns nothing."""
    if isinstance(settings.decoder, Part):
        return settings
    decoder = _DECODERS[settings.decoder]
    mentioned = hash_code(f"{decoder.__module__}.{decoder.__name__}").words
    unused = [key for key in ("lambda_base", "lambda_retain", "n_coarse") if key not in mentioned]
    return settings.model_copy(update=dict.fromkeys(unused, 1))


def decode(evidence: Evidence, vocabulary: np.ndarray, settings: Decoding) -> Segments:
    """Detect the labels in `vocabulary`. Every detection lies inside its video, and has a positive length."""
    decoder = settings.decoder.load() if isinstance(settings.decoder, Part) else _DECODERS[settings.decoder]
    found = decoder(evidence, vocabulary, settings)
    duration = evidence.durations[found.video]
    found = replace(found, start=found.start.clip(0, duration), end=found.end.clip(0, duration))
    return found[found.end > found.start]
