"""Detection from a few examples, with no training: spans that look, change and move as the examples do.

The weights are in log-odds. docs/examples.md says how they were chosen, and what each part is worth.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mgca.config.settings import Decoding
from mgca.decoding.evidence import Evidence
from mgca.decoding.scan import best_pairs, contrast, detections, seconds_of
from mgca.decoding.untrained import Reader
from mgca.features.spans import Spans, Track, blocks, drift, log_speed
from mgca.features.streams import Stream
from mgca.features.text import ClassTexts, unit
from mgca.model.proposals import Proposals
from mgca.segments import Segments

_USUAL_COSINE, _USUAL_LEVEL, _USUAL_SPEED = 0.8, -3, -2.2  # of a look, of a name, and the log of a speed
_SPREAD = 0.5  # of a logarithm, among the instances of one class
_STILL = 0.02  # a drift that is as good as none
_LENGTH, _FLANKS = 0, slice(3, 5)  # columns of the motion


class Weights(NamedTuple):
    look: float = 10
    change: float = 2
    motion: float = 0.5
    usual_length: float = 0.4
    length: float = 0.3
    name: float = 1
    code: float = 1  # in place of what a name adds to a true span
    kind: float = 1
    neighbours: float = 0.5
    other_classes: float = 0.25
    unsure: float = -2  # before spans compete, so that faint ones do not
    bias: float = 1.5  # puts the cut at a score of 0.5


WEIGHTS = Weights()


class Shown(NamedTuple):
    """One example: seconds of a video, and its class."""

    image: Stream
    start: float
    end: float
    label: int

    def cropped(self) -> tuple[Stream, Spans]:
        """Its steps with their surroundings, and its place among them."""
        image, steps = self.image, len(self.image.values)
        first, stop = image.clock.steps(np.array([[self.start], [self.end]])) + 0.5
        first = first.clip(0, steps - 1)
        span = Spans(first, stop.clip(first + 1, steps))
        context = span.context(image.clock.period)
        near = slice(max(0, int(context.first[0])), int(context.stop[0]) + 1)
        return image[near], Spans(span.first - near.start, span.stop - near.start)


class _Describer:
    """What is compared of the spans of one video."""

    def __init__(self, image: Stream, axes: np.ndarray) -> None:
        self._period, self._seen = image.clock.period, Track(image.values @ axes.T)
        self._values, self._speed = image.values, Track(log_speed(image.values, self._period))

    def look(self, spans: Spans) -> np.ndarray:
        return unit(self._seen.mean(spans))

    def change(self, spans: Spans) -> np.ndarray:
        """What comes with its start, what follows its end, what sets it apart, and where it leads."""
        period, mean = self._period, self._seen.mean
        inside, around = mean(spans), mean(spans.context(period))
        before, after, opening, closing = map(mean, (*spans.flanks(period), *spans.ends(period)))
        return unit(np.hstack([inside - before, after - inside, inside - around, closing - opening]))

    def motion(self, spans: Spans, is_clip: bool = False) -> np.ndarray:
        """[spans, 5], logarithms: seconds, drift between its ends, and speed over its context and flanks."""
        period, speed = self._period, self._speed.mean
        drifted = drift(self._values, spans, period) + _STILL
        beside = [
            _USUAL_SPEED if is_clip else speed(spans.context(period)),
            *map(speed, spans.flanks(period)),
        ]
        speeds = [speed(spans) - other for other in beside]
        return np.column_stack([np.log(spans.length * period), np.log(drifted), *speeds]).astype(np.float32)

    def kinds(self, spans: Spans, motion: np.ndarray) -> np.ndarray:
        """[spans, 3]: how well each fits a brief change, a state and an activity, as logarithms."""
        seconds = seconds_of(spans, self._period)[:, 0]
        length, drifted, unrest = np.log(seconds), np.exp(motion[:, 1]), motion[:, 2] * np.sqrt(seconds)
        brief, lasting = unrest + 2 * drifted - (length - np.log(2)) ** 2, 1.5 * length - 2.5 * drifted
        return np.column_stack([brief, lasting - 0.6 * unrest, lasting + 0.6 * unrest]) - 0.5


def _axes(phrases: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Directions in which actions differ, and rooms less so. The phrases and the names weigh half each."""
    centre = phrases.mean(axis=0, keepdims=True)
    parts = phrases - centre, names - np.vstack([names, centre]).mean(axis=0)
    return np.vstack([part / max(1e-12, float(np.linalg.norm(part))) for part in parts])


def _misfit(values: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """With heavy tails, since one example may be an odd one."""
    return np.log1p(((values - usual) / _SPREAD) ** 2)


def _after_competing(odds: np.ndarray, spans: Spans, period: float) -> np.ndarray:
    """Spans nearby are other answers to where, and the other classes to what."""
    weight, middle = np.exp(odds.clip(max=15), dtype=np.float64), (spans.first + spans.stop) / 2
    order, context = np.argsort(middle, kind="stable"), spans.context(period)
    first, stop = (np.searchsorted(middle[order], edge) for edge in (context.first, context.stop))
    sums = np.pad(weight[order].cumsum(axis=0), ((1, 0), (0, 0)))
    nearby, others = sums[stop] - sums[first], weight.sum(axis=1, keepdims=True) - weight
    return odds - WEIGHTS.neighbours * np.log1p(nearby) - WEIGHTS.other_classes * np.log1p(others)


class Likeness:
    """Each class as the mean of its examples. Nothing is taken for background."""

    def __init__(
        self,
        examples: Iterable[Shown],
        texts: ClassTexts,
        is_worded: np.ndarray,
        phrases: np.ndarray,
        settings: Decoding,
    ) -> None:
        """Every class of `texts` has an example. Only a name that `is_worded` is read.

        `phrases` [any, D] are text features of many kinds of action.
        """
        self._texts, self._is_worded, self._settings = texts, is_worded, settings
        self._labels = np.arange(len(texts.classes))
        self._axes = _axes(phrases, getattr(texts, settings.text)[is_worded])
        look, change, motion, kinds, level, is_clip, labels = map(
            np.concatenate, zip(*map(self._described, examples), strict=True)
        )
        own = (self._labels[:, None] == labels).astype(np.float32)
        mean = unit(own) ** 2
        self._look, self._change, self._motion = unit(mean @ look), unit(mean @ change), mean @ motion
        self._known = np.ones_like(self._motion)
        self._known[:, _FLANKS] = (mean @ ~is_clip)[:, None]
        # A name that CLIP hardly sees in its own examples is not held to more elsewhere.
        self._level = np.minimum(mean @ level, _USUAL_LEVEL)
        kinds = own @ kinds + (0 if texts.kinds is None else np.log(texts.kinds + 0.05) * is_worded[:, None])
        self._kinds = kinds - np.logaddexp.reduce(kinds, axis=1, keepdims=True)

    def _evidence(self, image: Stream, duration: float = 0) -> Evidence:
        return Evidence(Proposals.none(), [image], np.array([duration]), self._texts, {}, self._labels[:0])

    def _described(self, example: Shown) -> tuple[np.ndarray, ...]:
        image, span = example.cropped()
        describer, is_clip = _Describer(image, self._axes), span.length >= len(image.values) - 1
        motion = describer.motion(span, bool(is_clip[0]))
        reader = Reader(self._evidence(image), 0, self._labels, self._settings)
        frames = reader.frames_by_step(np.full(len(image.values), example.label))[:, None]
        level = contrast(frames, span, image.clock.period).level[0]
        compared = describer.look(span), describer.change(span), motion, describer.kinds(span, motion)
        return *compared, level, is_clip, np.array([example.label])

    def _alike(self, describer: _Describer, spans: Spans, motion: np.ndarray) -> np.ndarray:
        """[spans, classes]"""
        w = WEIGHTS
        odds = w.look * (describer.look(spans) @ self._look.T - _USUAL_COSINE)
        odds += w.change * describer.change(spans) @ self._change.T
        odds -= w.motion * (self._known * _misfit(motion[:, None], self._motion)).sum(axis=2)
        odds += w.kind * np.logaddexp.reduce(describer.kinds(spans, motion)[:, None] + self._kinds, axis=2)
        length = motion[:, _LENGTH, None]
        return odds + w.length * length - w.usual_length * _misfit(length, self._motion[:, _LENGTH].mean())

    def _pairs(self, image: Stream, duration: float, labels: np.ndarray) -> Segments:
        evidence, describer = self._evidence(image, duration), _Describer(image, self._axes)
        reader = Reader(evidence, 0, self._labels, self._settings)
        spans, motion = reader.spans, describer.motion(reader.spans)
        some = blocks(len(spans), max(len(self._axes), self._motion.size))
        odds = np.concatenate([self._alike(describer, spans[rows], motion[rows]) for rows in some])
        named = contrast(reader.frames(self._labels), spans, reader.period)
        said = WEIGHTS.name * (named.level - self._level + named.excess)
        odds += np.where(self._is_worded, said, WEIGHTS.code)
        odds = _after_competing(odds + WEIGHTS.unsure, spans, reader.period) + WEIGHTS.bias
        return best_pairs(evidence, 0, spans, labels, lambda some: odds[:, some])

    def find(self, image: Stream, duration: float, labels: np.ndarray) -> Segments:
        """One video's detections of `labels`, best first. The other classes still compete."""
        return detections(self._pairs(image, duration, labels), self._settings)
