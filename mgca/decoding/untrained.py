"""Detection with no training: spans in which a name stands out of its surroundings.

The weights are in log-odds. docs/improvements.md says how they were chosen, and what each part is worth.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mgca.config.settings import CLIP_SCALE, Decoding
from mgca.decoding.evidence import Evidence
from mgca.decoding.scan import Contrast, best_pairs, contrast, detections, seconds_of
from mgca.features.spans import Spans, Track, drift, log_speed
from mgca.segments import Segments

_SCALE = 50  # of cosines: half of CLIP's own, since one frame says less than a photo
_PAUSE, _DIP = 5, 2  # a pause falls by more than so many log-odds, and ends within about so many seconds
_BRIEF_SECONDS, _BRIEF_STEPS = 2, 8  # a change usually takes the longer of these
_BRISK = -2.2  # the log speed that parts states from activities
_CHANGE, _GATE = 0.4, 9  # past this share of change in its kind a name counts as brief, and how steeply
_ACTIVITY = np.array([[0, 0, 1]], dtype=np.float32)


class Weights(NamedTuple):
    bias: float = 3.2  # puts the cut at a score of 0.5
    excess: float = 1.1
    length: float = 1.5  # of a lasting action
    unrest: float = 0.8
    drift: float = 2.3
    misfit: float = 4  # a state that moves, or an activity that does not
    brief: float = -2.5
    brief_bias: float = 2.6  # no single frame looks much like a change, so its level is always low
    share: float = 0.2


WEIGHTS = Weights()


def _log_sum(logits: np.ndarray) -> np.ndarray:
    """Over the last axis, and over a text of cosine 0 besides."""
    top = logits.max(axis=-1, keepdims=True, initial=0)
    return top + np.log(np.exp(logits - top).sum(axis=-1, keepdims=True) + np.exp(-top))


def _highest_so_far(values: np.ndarray, steps: int) -> np.ndarray:
    """The most of each row and of at least so many before it."""
    highest, shift = values.copy(), 1
    while shift <= steps:
        highest[shift:] = np.maximum(highest[shift:], highest[:-shift])
        shift *= 2
    return highest


def _level(seen: Contrast) -> np.ndarray:
    """The level follows the surroundings, unless the span is far above them."""
    return np.maximum(seen.level, seen.inside - 1)


class Reading(NamedTuple):
    """What CLIP says of spans and names. Each is [spans, names], but `frames` is [T, names]."""

    frames: np.ndarray  # log-odds against the background prompts
    level: np.ndarray  # whether the name is to be seen around here
    place: np.ndarray  # whether this span is where
    share: np.ndarray  # its log-probability within the span, among all other names and prompts
    absence: np.ndarray  # how far it is missing from the span, or from a pause within


class Reader:
    """CLIP's reading of one video, over its `windows` and then any `further` spans."""

    def __init__(
        self,
        evidence: Evidence,
        video: int,
        names: np.ndarray,
        settings: Decoding,
        further: Spans | None = None,
    ) -> None:
        self._image, self._names, self._without = evidence.images[video], names, settings.without
        self._texts: np.ndarray = getattr(evidence.texts, settings.text)
        self._background, self._kinds = evidence.texts.background_for(settings.text), evidence.texts.kinds
        self.period = self._image.clock.period
        self.windows = Spans.windows(len(self._image.values), self.period).with_cuts(self._image.values)
        self.spans = self.windows + further if further else self.windows
        self._seconds = seconds_of(self.spans, self.period)

    def _total(self, texts: np.ndarray, scale: float) -> np.ndarray:
        """[tiles, T, 1]"""
        totals = (_log_sum(scale * (frames @ texts.T)) for _, frames in self._image.frames_in_blocks())
        return np.concatenate(list(totals), axis=1)

    @cached_property
    def _background_total(self) -> np.ndarray:
        return self._total(self._background, _SCALE)

    @cached_property
    def _whole_total(self) -> np.ndarray:
        return self._total(np.concatenate([self._background, self._texts[self._names]]), CLIP_SCALE)

    @cached_property
    def _motion(self) -> np.ndarray:
        """[3, spans, 1]: how brisk each is, by itself and for its context, and how far its ends differ."""
        values, spans = self._image.values, self.spans
        if "motion" in self._without:
            return np.zeros((3, len(spans), 1), dtype=np.float32)
        speed = Track(log_speed(values, self.period))
        inside = speed.mean(spans)
        unrest = (inside - speed.mean(spans.context(self.period))) * np.sqrt(self._seconds)
        brisk = (inside - _BRISK).clip(-1, 1) * (self.period < 1)  # frames a second apart always differ
        return np.stack([brisk, unrest, drift(values, spans, self.period)[:, None]])

    def _place(self, labels: np.ndarray, excess: np.ndarray) -> np.ndarray:
        """Either it lasts, with like ends, and moves unless it is a state; or it is a brief change."""
        (brisk, unrest, drifted), w = self._motion, WEIGHTS
        kinds = _ACTIVITY if self._kinds is None or "kinds" in self._without else self._kinds[labels]
        change, state, activity = kinds.T
        moving, length = (activity - state) / (activity + state + 1e-3), np.log(self._seconds)
        is_brief = 1 / (1 + np.exp(_GATE * (_CHANGE - change)))
        usual = math.log(max(_BRIEF_SECONDS, _BRIEF_STEPS * self.period))
        lasting = np.log1p(-is_brief) + w.length * length + w.unrest * moving * unrest - w.drift * drifted
        brief = np.log(is_brief) + w.brief - (length - usual) ** 2 + w.unrest * unrest + w.drift * drifted
        place = self._among_neighbours(w.excess * excess + np.logaddexp(lasting, brief))
        # Long spans have more neighbours, and without this an even stretch would fall into pieces.
        place += 0.6 * (np.log(self.spans.length * self.period)[:, None] - length)
        return place + w.brief_bias * is_brief - w.misfit * (1 - is_brief) * (-moving * brisk).clip(min=0)

    @cached_property
    def _neighbours(self) -> tuple[np.ndarray, Spans]:
        """The windows by their middles, and among those, the run that lies in each span's context."""
        middle, context = (self.windows.first + self.windows.stop) / 2, self.spans.context(self.period)
        order = np.argsort(middle, kind="stable")
        return order, Spans(*(np.searchsorted(middle[order], edge) for edge in (context.first, context.stop)))

    def _among_neighbours(self, place: np.ndarray) -> np.ndarray:
        """Halfway to a softmax over the windows nearby, which are other answers to the same question."""
        order, near = self._neighbours
        sums = np.zeros((len(order) + 1, place.shape[1]))
        np.cumsum(np.exp(place[order].clip(max=20), dtype=np.float64), axis=0, out=sums[1:])
        return place - 0.5 * np.log((sums[near.stop] - sums[near.first]).clip(min=1e-3)).astype(np.float32)

    def _pause(self, frames: np.ndarray) -> np.ndarray:
        steps = round(_PAUSE / self.period)
        sides = np.minimum(_highest_so_far(frames, steps), _highest_so_far(frames[::-1], steps)[::-1])
        depth = Track((sides - frames - _DIP).clip(min=0)).mean(self.spans)
        return depth * (self.spans.length * self.period).astype(np.float32)[:, None]

    def on_looks(self, labels: np.ndarray, looks: np.ndarray) -> np.ndarray:
        """[labels]: `Reading.frames`, of each label on its own row of `looks`."""
        own = _SCALE * (looks * self._texts[labels]).sum(axis=1)
        return own - _log_sum(_SCALE * looks @ self._background.T)[:, 0]

    def frames_by_step(self, labels: np.ndarray) -> np.ndarray:
        """[T]: `Reading.frames`, of one label at each step."""
        cosines = [
            np.einsum("itd,td->it", frames, self._texts[labels[steps]])
            for steps, frames in self._image.frames_in_blocks()
        ]
        return (_SCALE * np.hstack(cosines) - self._background_total[..., 0]).max(axis=0)

    def _cosines(self, labels: np.ndarray) -> np.ndarray:
        """[tiles, T, labels]"""
        return np.hstack([frames @ self._texts[labels].T for _, frames in self._image.frames_in_blocks()])

    def _frames(self, cosines: np.ndarray) -> np.ndarray:
        return (_SCALE * cosines - self._background_total).max(axis=0)

    def frames(self, labels: np.ndarray) -> np.ndarray:
        """[T, labels]: `Reading.frames` alone."""
        return self._frames(self._cosines(labels))

    def level_and_place(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These two parts of a `Reading` alone."""
        seen = contrast(self.frames(labels), self.spans, self.period)
        return _level(seen), self._place(labels, seen.excess)

    def read(self, labels: np.ndarray) -> Reading:
        """Each name reads a frame by its best tile."""
        frames = self._frames(cosines := self._cosines(labels))
        seen = contrast(frames, self.spans, self.period)
        level, place = _level(seen), self._place(labels, seen.excess)
        shares = (CLIP_SCALE * cosines - self._whole_total).max(axis=0)
        absence = self._pause(frames) + 2 * (level - seen.inside - 3).clip(min=0)
        return Reading(frames, level, place, Track(shares).mean(self.spans), absence)


def log_odds(reading: Reading) -> np.ndarray:
    return WEIGHTS.bias + reading.level + reading.place + WEIGHTS.share * reading.share - reading.absence


def _pairs(evidence: Evidence, video: int, vocabulary: np.ndarray, settings: Decoding) -> Segments:
    reader = Reader(evidence, video, vocabulary, settings)
    return best_pairs(evidence, video, reader.spans, vocabulary, lambda labels: log_odds(reader.read(labels)))


def decode(evidence: Evidence, vocabulary: np.ndarray, settings: Decoding) -> Segments:
    """Uses nothing that was trained."""
    videos = range(len(evidence.images))
    return detections(
        Segments.join([_pairs(evidence, video, vocabulary, settings) for video in videos]), settings
    )
