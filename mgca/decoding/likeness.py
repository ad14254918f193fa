"""Detection from a few examples, with no training. It finds spans that look, change and move as they do.

All weights are in log-odds. docs/method.md explains the terms, and how their weights were chosen.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mgca.config.settings import Decoding
from mgca.decoding.evidence import Evidence
from mgca.decoding.scan import contrast, effective_seconds, to_detections, top_candidates
from mgca.decoding.untrained import ClipScorer
from mgca.features.spans import Spans, Track, blocks, drift, log_speed
from mgca.features.streams import Stream
from mgca.features.text import ClassTexts, unit
from mgca.model.proposals import Proposals
from mgca.segments import Segments

_TYPICAL_COSINE = 0.8  # Two instances of a class usually look this similar.
_TYPICAL_LEVEL = -3  # CLIP usually gives a name these log-odds near a true instance.
_TYPICAL_LOG_SPEED = -2.2
_LOG_SPREAD = 0.5  # The logarithm of a length or a speed varies by this much within a class.
_MIN_DRIFT = 0.02  # This keeps the logarithm finite on a still picture.
_LENGTH, _FLANKS = 0, slice(3, 5)  # These are columns of `_SpanFeatures.motion`.


class Weights(NamedTuple):
    appearance: float = 10
    change: float = 2
    motion: float = 0.5
    usual_length: float = 0.4
    length: float = 0.3
    name: float = 1
    code: float = 1  # This replaces the name's term for a class whose name is a code.
    kind: float = 1
    neighbours: float = 0.5
    other_classes: float = 0.25
    prior: float = -2  # This is added before spans compete, so that weak ones have little effect.
    bias: float = 1.5  # This puts the best threshold at a score of 0.5.


WEIGHTS = Weights()


class ExampleSpan(NamedTuple):
    """One example: a video's image features, the bounds of the action in seconds, and its class."""

    image: Stream
    start: float
    end: float
    label: int

    def cropped(self) -> tuple[Stream, Spans]:
        """Return the features of the example and its context, and the example's span within them."""
        image, steps = self.image, len(self.image.values)
        first, stop = image.clock.steps(np.array([[self.start], [self.end]])) + 0.5
        first = first.clip(0, steps - 1)
        span = Spans(first, stop.clip(first + 1, steps))
        context = span.context(image.clock.period)
        crop = slice(max(0, int(context.first[0])), int(context.stop[0]) + 1)
        return image[crop], Spans(span.first - crop.start, span.stop - crop.start)


class _SpanFeatures:
    """Computes the features by which one video's spans are compared with the examples."""

    def __init__(self, image: Stream, axes: np.ndarray) -> None:
        self._values, self._period = image.values, image.clock.period
        self._projected = Track(image.values @ axes.T)
        self._speed = Track(log_speed(image.values, self._period))

    def appearance(self, spans: Spans) -> np.ndarray:
        return unit(self._projected.mean(spans))

    def change(self, spans: Spans) -> np.ndarray:
        """Describe the change at a span's start, at its end, from its context, and from its start to end."""
        period, mean = self._period, self._projected.mean
        inside, around = mean(spans), mean(spans.context(period))
        before, after, opening, closing = map(mean, (*spans.flanks(period), *spans.ends(period)))
        return unit(np.hstack([inside - before, after - inside, inside - around, closing - opening]))

    def motion(self, spans: Spans, is_clip: bool = False) -> np.ndarray:
        """Return the logarithms [spans, 5] of length, drift, and speed relative to the context and flanks."""
        period, speed = self._period, self._speed.mean
        distance = drift(self._values, spans, period) + _MIN_DRIFT
        around = _TYPICAL_LOG_SPEED if is_clip else speed(spans.context(period))  # A clip has no context.
        inside = speed(spans)
        speeds = [inside - other for other in (around, *map(speed, spans.flanks(period)))]
        return np.column_stack([np.log(spans.length * period), np.log(distance), *speeds]).astype(np.float32)

    def kinds(self, spans: Spans, motion: np.ndarray) -> np.ndarray:
        """Return the log-likelihoods [spans, 3] that a span is a brief change, a state and an activity."""
        seconds = effective_seconds(spans, self._period)[:, 0]
        length, distance, speed = np.log(seconds), np.exp(motion[:, 1]), motion[:, 2] * np.sqrt(seconds)
        brief = speed + 2 * distance - (length - np.log(2)) ** 2
        lasting = 1.5 * length - 2.5 * distance
        return np.column_stack([brief, lasting - 0.6 * speed, lasting + 0.6 * speed]) - 0.5


def _action_axes(phrases: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Return directions along which actions differ more than scenes do. Phrases and names weigh equally."""
    centre = phrases.mean(axis=0, keepdims=True)
    parts = phrases - centre, names - np.vstack([names, centre]).mean(axis=0)
    return np.vstack([part / max(1e-12, float(np.linalg.norm(part))) for part in parts])


def _cauchy_loss(values: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Penalize a difference with heavy tails, because an example may be untypical."""
    return np.log1p(((values - usual) / _LOG_SPREAD) ** 2)


class ExampleMatcher:
    """Represents each class by the mean of its examples. It needs no examples of background."""

    def __init__(
        self,
        examples: Iterable[ExampleSpan],
        texts: ClassTexts,
        has_name: np.ndarray,
        phrases: np.ndarray,
        settings: Decoding,
    ) -> None:
        """Every class in `texts` needs an example. `has_name` is False for a class whose name is a code.

        `phrases` [any, D] are the text features of many kinds of action.
        """
        self._texts, self._has_name, self._settings = texts, has_name, settings
        self._labels = np.arange(len(texts.classes))
        self._axes = _action_axes(phrases, getattr(texts, settings.text)[has_name])
        columns = zip(*map(self._describe, examples), strict=True)
        appearance, change, motion, kinds, level, is_clip, labels = map(np.concatenate, columns)

        is_member = (self._labels[:, None] == labels).astype(np.float32)  # [classes, examples]
        mean = unit(is_member) ** 2  # Multiplying by this matrix averages each class's examples.
        self._appearance, self._change = unit(mean @ appearance), unit(mean @ change)
        self._motion = mean @ motion
        self._motion_weight = np.ones_like(self._motion)
        self._motion_weight[:, _FLANKS] = (mean @ ~is_clip)[:, None]  # A clip has no flanks.
        # If CLIP scores a name low on its own examples, a score as low counts as a match in other videos.
        self._level = np.minimum(mean @ level, _TYPICAL_LEVEL)
        prior = 0 if texts.kinds is None else np.log(texts.kinds + 0.05) * has_name[:, None]
        kinds = is_member @ kinds + prior
        self._kinds = kinds - np.logaddexp.reduce(kinds, axis=1, keepdims=True)

    def _evidence(self, image: Stream, duration: float = 0) -> Evidence:
        return Evidence(Proposals.none(), [image], np.array([duration]), self._texts, {}, self._labels[:0])

    def _describe(self, example: ExampleSpan) -> tuple[np.ndarray, ...]:
        image, span = example.cropped()
        features = _SpanFeatures(image, self._axes)
        is_clip = span.length >= len(image.values) - 1
        motion = features.motion(span, bool(is_clip[0]))
        clip = ClipScorer(self._evidence(image), 0, self._labels, self._settings)
        frames = clip.step_odds(np.full(len(image.values), example.label))[:, None]
        level = contrast(frames, span, image.clock.period).level[0]
        description = features.appearance(span), features.change(span), motion, features.kinds(span, motion)
        return *description, level, is_clip, np.array([example.label])

    def _similarity(self, features: _SpanFeatures, spans: Spans, motion: np.ndarray) -> np.ndarray:
        """Return the log-odds [spans, classes] that come from comparing spans with the examples."""
        w = WEIGHTS
        odds = w.appearance * (features.appearance(spans) @ self._appearance.T - _TYPICAL_COSINE)
        odds += w.change * features.change(spans) @ self._change.T
        odds -= w.motion * (self._motion_weight * _cauchy_loss(motion[:, None], self._motion)).sum(axis=2)
        odds += w.kind * np.logaddexp.reduce(features.kinds(spans, motion)[:, None] + self._kinds, axis=2)
        length, usual_length = motion[:, _LENGTH, None], self._motion[:, _LENGTH].mean()
        return odds + w.length * length - w.usual_length * _cauchy_loss(length, usual_length)

    def _candidates(self, image: Stream, duration: float, labels: np.ndarray) -> Segments:
        evidence, features, w = self._evidence(image, duration), _SpanFeatures(image, self._axes), WEIGHTS
        clip = ClipScorer(evidence, 0, self._labels, self._settings)
        spans, motion = clip.spans, features.motion(clip.spans)
        batches = blocks(len(spans), max(len(self._axes), self._motion.size))
        odds = np.concatenate([self._similarity(features, spans[rows], motion[rows]) for rows in batches])
        by_name = contrast(clip.frame_odds(self._labels), spans, clip.period)
        odds += np.where(self._has_name, w.name * (by_name.level - self._level + by_name.excess), w.code)
        odds += w.prior

        # A span competes with nearby spans of its class, and with the other classes on the same span.
        nearby = clip.neighbours.sum_exp(odds, 15)
        weight = np.exp(odds.clip(max=15), dtype=np.float64)
        other_classes = weight.sum(axis=1, keepdims=True) - weight
        odds = odds - w.neighbours * np.log1p(nearby) - w.other_classes * np.log1p(other_classes) + w.bias
        del nearby, weight, other_classes  # Free these before the candidates are chosen.
        return top_candidates(evidence, 0, spans, labels, lambda batch: odds[:, batch])

    def find(self, image: Stream, duration: float, labels: np.ndarray) -> Segments:
        """Return one video's detections of `labels`, best first. The other classes still compete."""
        return to_detections(self._candidates(image, duration, labels), self._settings)
