"""The decoder `clip`, which needs no training. It finds the spans where CLIP sees a name more than nearby.

All weights are in log-odds. docs/method.md explains the terms, and how their weights were chosen.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mgca.config.settings import CLIP_SCALE, Decoding
from mgca.decoding.evidence import Evidence
from mgca.decoding.scan import Contrast, Neighbours, contrast, effective_seconds, scan_videos
from mgca.features.spans import Spans, Track, drift, log_speed
from mgca.segments import Segments

_LOGIT_SCALE = 50  # This is half of CLIP's own, because a video frame is less telling than a photo.
_PAUSE_DEPTH, _PAUSE_SECONDS = 2, 5  # In a pause, the log-odds drop by more than 2 and recover within 5 s.
_BRIEF_SECONDS, _BRIEF_STEPS = 2, 8  # A brief action usually lasts the longer of these two.
_MOVING_LOG_SPEED = -2.2  # Features change faster than this in an activity, and slower in a state.
_BRIEF_MIDPOINT, _BRIEF_SLOPE = 0.4, 9  # This sigmoid turns a name's share of "change" into P(brief).
_ACTIVITY = np.array([[0, 0, 1]], dtype=np.float32)  # The three kinds are change, state and activity.


class Weights(NamedTuple):
    bias: float = 3.2  # This puts the best threshold at a score of 0.5.
    excess: float = 1.1  # This rewards a span in which CLIP scores the name higher than around it.
    length: float = 1.5  # This rewards the length of a lasting action.
    relative_speed: float = 0.8
    drift: float = 2.3
    wrong_motion: float = 4  # This penalizes a state that moves, or an activity that does not.
    brief: float = -2.5
    brief_bias: float = 2.6  # No single frame looks much like a change, so its level is always low.
    share: float = 0.2  # This weights the softmax over all names, in which they compete.


WEIGHTS = Weights()


def _log_sum_exp(logits: np.ndarray) -> np.ndarray:
    """Compute logsumexp over the last axis, with an extra logit of 0."""
    top = logits.max(axis=-1, keepdims=True, initial=0)
    return top + np.log(np.exp(logits - top).sum(axis=-1, keepdims=True) + np.exp(-top))


def _trailing_max(values: np.ndarray, steps: int) -> np.ndarray:
    """Return the maximum over each row and the rows before it, which number at least `steps`."""
    highest, shift = values.copy(), 1
    while shift <= steps:
        highest[shift:] = np.maximum(highest[shift:], highest[:-shift])
        shift *= 2
    return highest


def _level(clip: Contrast) -> np.ndarray:
    """Return how high CLIP scores the name around each span, or inside it if that is far higher."""
    return np.maximum(clip.level, clip.inside - 1)


class ClipTerms(NamedTuple):
    """CLIP's evidence for some names. `frames` is [T, names], and the other fields are [spans, names]."""

    frames: np.ndarray  # the name's log-odds against the background prompts, in each frame
    level: np.ndarray  # how clearly the name is seen in or near the span
    location: np.ndarray  # how well the span's bounds and motion fit the action
    share: np.ndarray  # the name's log-probability in the span, among all names and background prompts
    absence: np.ndarray  # how much the name is missing from the span, or from a pause inside it


class ClipScorer:
    """Computes CLIP's evidence in one video. Its `spans` are sliding windows, followed by any `proposals`."""

    def __init__(
        self,
        evidence: Evidence,
        video: int,
        all_labels: np.ndarray,
        settings: Decoding,
        proposals: Spans | None = None,
    ) -> None:
        self._image, self._all_labels, self._without = evidence.images[video], all_labels, settings.without
        self._texts: np.ndarray = getattr(evidence.texts, settings.text)
        self._background, self._kinds = evidence.texts.background_for(settings.text), evidence.texts.kinds
        self.period = self._image.clock.period
        self._windows = Spans.windows(len(self._image.values), self.period).with_cuts(self._image.values)
        self.spans = self._windows + proposals if proposals else self._windows
        self._seconds = effective_seconds(self.spans, self.period)

    def _normalizer(self, texts: np.ndarray, scale: float) -> np.ndarray:
        """Return the log of the denominator [tiles, T, 1] of a softmax over `texts`."""
        blocks = [_log_sum_exp(scale * (frames @ texts.T)) for _, frames in self._image.frames_in_blocks()]
        return np.concatenate(blocks, axis=1)

    @cached_property
    def _background_normalizer(self) -> np.ndarray:
        return self._normalizer(self._background, _LOGIT_SCALE)

    @cached_property
    def _full_normalizer(self) -> np.ndarray:
        return self._normalizer(np.concatenate([self._background, self._texts[self._all_labels]]), CLIP_SCALE)

    @cached_property
    def neighbours(self) -> Neighbours:
        return Neighbours(self.spans, self._windows, self.period)

    @cached_property
    def _motion(self) -> np.ndarray:
        """Return [3, spans, 1]: each span's speed, its speed relative to its context, and its drift."""
        values, spans = self._image.values, self.spans
        if "motion" in self._without:
            return np.zeros((3, len(spans), 1), dtype=np.float32)
        track = Track(log_speed(values, self.period))
        inside = track.mean(spans)
        relative_speed = (inside - track.mean(spans.context(self.period))) * np.sqrt(self._seconds)
        # Frames that are a second or more apart always differ, so their speed says nothing.
        speed = (inside - _MOVING_LOG_SPEED).clip(-1, 1) * (self.period < 1)
        return np.stack([speed, relative_speed, drift(values, spans, self.period)[:, None]])

    def _location(self, labels: np.ndarray, excess: np.ndarray) -> np.ndarray:
        """Score each span as a mixture of two cases: a lasting action, and a brief change.

        A lasting action is long, ends as it began, and moves unless it is a state. A brief change is short,
        moves, and ends differently from how it began.
        """
        w = WEIGHTS
        speed, relative_speed, distance = self._motion
        kinds = _ACTIVITY if self._kinds is None or "kinds" in self._without else self._kinds[labels]
        change, state, activity = kinds.T
        should_move = (activity - state) / (activity + state + 1e-3)
        is_brief = 1 / (1 + np.exp(_BRIEF_SLOPE * (_BRIEF_MIDPOINT - change)))
        length = np.log(self._seconds)
        length_error = (length - math.log(max(_BRIEF_SECONDS, _BRIEF_STEPS * self.period))) ** 2

        lasting = np.log1p(-is_brief) + w.length * length + w.relative_speed * should_move * relative_speed
        lasting -= w.drift * distance
        brief = np.log(is_brief) + w.brief - length_error + w.relative_speed * relative_speed
        brief += w.drift * distance
        location = w.excess * excess + np.logaddexp(lasting, brief)
        # Nearby windows compete for the same action, so subtract half of their log-sum-exp.
        location -= 0.5 * np.log(self.neighbours.sum_exp(location, 20).clip(min=1e-3)).astype(np.float32)
        # Long spans have more competitors. Without this, a long steady action would break into pieces.
        location += 0.6 * (np.log(self.spans.length * self.period)[:, None] - length)
        wrong_motion = (-should_move * speed).clip(min=0)
        return location + w.brief_bias * is_brief - w.wrong_motion * (1 - is_brief) * wrong_motion

    def _pauses(self, frames: np.ndarray) -> np.ndarray:
        """Return the depth × the seconds of the pauses in each span. This keeps two instances apart."""
        steps = round(_PAUSE_SECONDS / self.period)
        sides = np.minimum(_trailing_max(frames, steps), _trailing_max(frames[::-1], steps)[::-1])
        depth = Track((sides - frames - _PAUSE_DEPTH).clip(min=0)).mean(self.spans)
        return depth * (self.spans.length * self.period).astype(np.float32)[:, None]

    def _cosines(self, labels: np.ndarray) -> np.ndarray:
        """Return the cosine similarities [tiles, T, labels]."""
        return np.hstack([frames @ self._texts[labels].T for _, frames in self._image.frames_in_blocks()])

    def _best_tile_odds(self, cosines: np.ndarray) -> np.ndarray:
        return (_LOGIT_SCALE * cosines - self._background_normalizer).max(axis=0)

    def frame_odds(self, labels: np.ndarray) -> np.ndarray:
        """Return the log-odds [T, labels] against the background prompts, in each frame's best tile."""
        return self._best_tile_odds(self._cosines(labels))

    def step_odds(self, labels: np.ndarray) -> np.ndarray:
        """Like `frame_odds`, but `labels` [T] gives one label for each time step, and the result is [T]."""
        cosines = [
            np.einsum("itd,td->it", frames, self._texts[labels[steps]])
            for steps, frames in self._image.frames_in_blocks()
        ]
        return self._best_tile_odds(np.hstack(cosines)[..., None])[:, 0]

    def feature_odds(self, labels: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Like `frame_odds`, but score each label on its own row of `features`, and return [labels]."""
        logits = _LOGIT_SCALE * (features * self._texts[labels]).sum(axis=1)
        return logits - _log_sum_exp(_LOGIT_SCALE * features @ self._background.T)[:, 0]

    def level_and_location(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute only these two of the terms."""
        clip = contrast(self.frame_odds(labels), self.spans, self.period)
        return _level(clip), self._location(labels, clip.excess)

    def terms(self, labels: np.ndarray) -> ClipTerms:
        cosines = self._cosines(labels)
        frames = self._best_tile_odds(cosines)
        clip = contrast(frames, self.spans, self.period)
        level, location = _level(clip), self._location(labels, clip.excess)
        shares = (CLIP_SCALE * cosines - self._full_normalizer).max(axis=0)
        absence = self._pauses(frames) + 2 * (level - clip.inside - 3).clip(min=0)
        return ClipTerms(frames, level, location, Track(shares).mean(self.spans), absence)

    def log_odds(self, labels: np.ndarray) -> np.ndarray:
        terms = self.terms(labels)
        return WEIGHTS.bias + terms.level + terms.location + WEIGHTS.share * terms.share - terms.absence


def decode(evidence: Evidence, vocabulary: np.ndarray, settings: Decoding) -> Segments:
    return scan_videos(ClipScorer, evidence, vocabulary, settings)
