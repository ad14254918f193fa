"""The named features of a span, from which the scorer computes its log-odds. docs/method.md lists them.

A name, its kind of motion, a probe and a detector are the sources. Each yields (feature, [spans, labels]).
A feature reads at most SCENE_SECONDS, or the span's own length, on each side. The rest of a recording does
not matter.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from mgca.features.spans import Spans, Track
from mgca.features.streams import Stream
from mgca.model.probe import SCENE_SECONDS, Probe, phases

Features = Iterator[tuple[str, np.ndarray]]
KIND_OFFSETS = ("travel_offset", "state_offset", "activity_offset")

_CONTEXT_SECONDS = 4  # A span is compared with its own length on each side, or with this long if it is more.
_FLANK_SECONDS = 0.75
_SATURATION_SECONDS = 8  # Beyond this length, a longer span adds little evidence.
_NAME_SHARPNESS, _PROBE_SHARPNESS = 2, 3  # These multiply standardized scores before a softmax.
_BRIEF_SECONDS, _BRIEF_STEPS = 2, 8  # A change usually lasts the longer of these.
_BRIEF_SPREAD = 0.35
# Beyond these ranges, a name is no more surely absent from a frame, or present in it.
_AGAINST_ALL_RANGE, _AGAINST_BACKGROUND_RANGE = (-4, 10), (-8, 1)


def _log_sum_exp(logits: np.ndarray) -> np.ndarray:
    top = logits.max(axis=-1, keepdims=True)
    return top + np.log(np.exp(logits - top).sum(axis=-1, keepdims=True))


def _evidence_weight(spans: Spans) -> np.ndarray:
    """Return [spans, 1]. A mean over more time is surer, by the root of that time."""
    return np.sqrt(spans.length / (1 + spans.length / _SATURATION_SECONDS)).astype(np.float32)[:, None]


def _contrast(track: Track, spans: Spans, inside: np.ndarray) -> np.ndarray:
    """Return how far the means `inside` the spans exceed those of their surroundings."""
    around = track.mean(spans.widened(np.maximum(spans.length, _CONTEXT_SECONDS)))
    return (inside - around) * _evidence_weight(spans)


def _lengths(
    spans: Spans, usual: np.ndarray, spread: np.ndarray, certainty: np.ndarray | int = 1
) -> Features:
    """Compare the logarithms of the spans' lengths with the `usual` ones."""
    excess = np.log(spans.length, dtype=np.float32)[:, None] - usual.astype(np.float32)
    yield "lengths", certainty * np.log1p((excess / (2 * spread.astype(np.float32))) ** 2)
    yield "shortness", np.exp(-excess)  # Short spans are many, so each is less likely.


def lengths_by_kind(spans: Spans, period: float, kinds: np.ndarray) -> Features:
    """Without labels, we know only that a change is brief."""
    _, down, up, change, _, _ = kinds.T
    usual = np.log([min(max(_BRIEF_SECONDS, _BRIEF_STEPS * period), spans.end.max())])
    return _lengths(spans, usual, np.array(_BRIEF_SPREAD), (down + up + change) ** 2)


class NameFeatures:
    """Compares each frame with a name.

    Cosines are divided by the spread of the frame's cosines with the background prompts, so the encoder's
    scale does not matter. A frame counts by its best tile.
    """

    def __init__(self, image: Stream, spans: Spans, background: np.ndarray, rivals: np.ndarray) -> None:
        """`rivals` are the text features of all the names that compete for a frame."""
        self._image, self._spans, self._log_prompts = image, spans, math.log(len(background))
        blocks = []
        for _, frames in image.frames_in_blocks():
            cosines = frames @ background.T
            spread = cosines.std(axis=2, keepdims=True).clip(min=1e-3)
            everything = _NAME_SHARPNESS * np.dstack([cosines, frames @ rivals.T]) / spread
            blocks.append(np.stack([spread, _log_sum_exp(cosines / spread), _log_sum_exp(everything)]))
        self._spread, self._background, self._total = np.concatenate(blocks, axis=2)

    def of(self, texts: np.ndarray) -> Features:
        image, spans = self._image, self._spans
        logits = np.hstack([frames @ texts.T for _, frames in image.frames_in_blocks()]) / self._spread
        # These are the log-odds against all rivals, shifted so that an ordinary prompt gets about 0.
        share = (_NAME_SHARPNESS * logits - self._total).max(axis=0).clip(max=-1e-6)
        against_all = share - np.log(-np.expm1(share)) + self._log_prompts
        yield "name", Track(against_all.clip(*_AGAINST_ALL_RANGE), image.clock).mean(spans)
        odds = Track((logits - self._background).max(axis=0).clip(*_AGAINST_BACKGROUND_RANGE), image.clock)
        yield "name_contrast", _contrast(odds, spans, odds.mean(spans))


class MotionFeatures:
    """Compares the optical flow with what a name's kind of action would show."""

    def __init__(self, motion: Stream, spans: Spans, duration: float) -> None:
        moving, rightward, downward = motion.values[:, -3:].astype(np.float32).T[..., None]
        times = motion.clock.seconds(np.arange(len(moving)))
        # Limbs swing both ways within half a second, so only a body that travels is left.
        sideways = np.abs(Track(rightward, motion.clock).mean(Spans(times, times).widened(0.25)))
        track = Track(moving, motion.clock)
        self._moving = inside = track.mean(spans)
        self._contrast = _contrast(track, spans, inside)
        scene = spans.widened(np.maximum(spans.length, SCENE_SECONDS))
        usual = track.mean(scene)
        self._idle = (1 - usual).clip(max=0.5)  # More idle time than this adds no contrast.
        self._variation = np.sqrt((Track(moving**2, motion.clock).mean(scene) - usual**2).clip(min=0))
        before, after = map(track.mean, spans.flanks(_FLANK_SECONDS))
        # Nothing is known of the time before the video and after it.
        self._from_rest = (inside - before) * (spans.start > motion.clock.period)[:, None]
        self._to_rest = (inside - after) * (spans.end < duration - motion.clock.period)[:, None]
        headings = Track(np.hstack([downward, sideways]), motion.clock)
        self._headings = headings.mean(spans) * _evidence_weight(spans)

    def of(self, kinds: np.ndarray) -> Features:
        travel, down, up, change, state, activity = kinds.T
        yield "stillness", (2 * self._moving - 1) * (travel + down + up + change + activity - state)
        yield "motion_contrast", self._contrast * (travel + activity - state)
        # What goes down comes to rest, and what goes up starts from rest.
        yield "rest", self._to_rest * down + self._from_rest * up
        yield "direction", self._headings @ np.stack([down - up, travel - down - up])
        # Any movement stands out in an idle scene, and any pause where motion varies. These make up for that.
        offsets = self._idle * travel, self._variation * state, self._idle * activity
        yield from zip(KIND_OFFSETS, offsets, strict=True)


class ProbeFeatures:
    """Reads the scores that a probe gives each step, and the lengths of its instances."""

    def __init__(self, probe: Probe, image: Stream, spans: Spans, duration: float) -> None:
        self._probe, self._spans = probe, spans
        self._scores, self._clock = probe.scores(image, duration)

    @cached_property
    def _total(self) -> np.ndarray:
        """Return the logarithm of the softmax's denominator, in which the background has a logit of 0."""
        logits = _PROBE_SHARPNESS * self._scores[:, 0].astype(np.float32)
        return Track(np.logaddexp(_log_sum_exp(logits), 0), self._clock).mean(self._spans)

    def of(self, columns: np.ndarray) -> Features:
        spans = self._spans
        tracks = (Track(scores[:, columns], self._clock) for scores in self._scores.swapaxes(0, 1))
        whole = next(tracks)
        inside = whole.mean(spans)
        yield "probe_mean", _PROBE_SHARPNESS * inside - self._total
        yield "probe_contrast", _contrast(whole, spans, inside)
        # This is what the order of the thirds adds to the whole, plus half of what the flanks say.
        weights = (1 / 3, 1 / 3, 1 / 3, 1 / 4, 1 / 4)
        parts = zip(weights, tracks, phases(spans, self._clock.period), strict=True)
        yield "phases", sum(weight * track.mean(phase) for weight, track, phase in parts) - inside
        yield from _lengths(spans, self._probe.log_seconds[columns], self._probe.log_spread[columns])
