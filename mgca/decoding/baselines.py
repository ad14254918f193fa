"""Three trivial decoders that need no training. They show what any real method has to beat."""

from zlib import crc32

import numpy as np

from mgca.config.settings import CLIP_SCALE, Decoding
from mgca.decoding.evidence import Evidence
from mgca.decoding.nms import suppress
from mgca.decoding.paper import softmax
from mgca.decoding.scan import top_candidates
from mgca.features.spans import Spans, Track, sliding_windows
from mgca.features.streams import Stream
from mgca.features.text import unit
from mgca.segments import Segments


def _whole_video(image: Stream, duration: float, texts: np.ndarray) -> tuple[Spans, np.ndarray]:
    """Score the whole video as one segment, by its cosine similarity with each text."""
    cosines = unit(image.values.mean(axis=0, keepdims=True)) @ texts.T
    return Spans(np.zeros(1), np.array([duration])), (1 + cosines) / 2


def _plain_windows(image: Stream, duration: float, texts: np.ndarray) -> tuple[Spans, np.ndarray]:
    """Score each window by its mean class probability, minus the mean of its surroundings."""
    windows = sliding_windows(duration, image.clock.period)
    track = Track(softmax(CLIP_SCALE * (image.values - image.values.mean(axis=0)) @ texts.T), image.clock)
    half = windows.length / 2
    wide = Spans((windows.start - half).clip(min=0), (windows.end + half).clip(max=duration))
    outside = (wide.length - windows.length).clip(min=image.clock.period)
    return windows, (track.mean(windows) - track.mean(wide)) * (wide.length / outside)[:, None]


def _random(image: Stream, duration: float, texts: np.ndarray) -> tuple[Spans, np.ndarray]:
    windows = sliding_windows(duration, image.clock.period)
    return windows, np.random.default_rng(crc32(image.values.tobytes())).random((len(windows), len(texts)))


def decode(evidence: Evidence, vocabulary: np.ndarray, settings: Decoding) -> Segments:
    """Run the baseline that `settings.decoder` names, on texts from which their mean is subtracted."""
    baselines = {"whole_video": _whole_video, "plain_windows": _plain_windows, "random": _random}
    texts = getattr(evidence.texts, settings.text)[vocabulary]
    texts = texts - texts.mean(axis=0)
    column = np.zeros(len(evidence.texts.classes), dtype=np.int64)
    column[vocabulary] = np.arange(len(vocabulary))

    def candidates(video: int) -> Segments:
        spans, scores = baselines[str(settings.decoder)](
            evidence.images[video], evidence.durations[video], texts
        )
        return top_candidates(evidence, video, spans, vocabulary, lambda labels: scores[:, column[labels]])

    return suppress(Segments.join([candidates(video) for video in range(len(evidence.images))]), settings)
