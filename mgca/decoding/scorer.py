"""The decoders `fusion` and `clip`. One linear model gives each span its log-odds of showing each action.

A source that is missing gives no features. `clip` is `fusion` without the detector and the probe.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from mgca.config.settings import Decoding
from mgca.decoding.evidence import Evidence
from mgca.decoding.scan import to_detections, top_candidates
from mgca.decoding.span_features import Features, MotionFeatures, NameFeatures, ProbeFeatures, lengths_by_kind
from mgca.decoding.votes import MIN_ACTIONNESS, DetectorFeatures
from mgca.decoding.weights import BIASES, SCALES, WEIGHTS
from mgca.features.kinds import KINDS
from mgca.features.spans import Spans, shot_cuts, sliding_windows, with_edges_at
from mgca.features.text import unit
from mgca.model.proposals import Proposals
from mgca.segments import Segments

_MIN_SPAN_ACTIONNESS = 0.02  # A proposal that reaches this is scored as a span of its own.
_SHORTEST_WINDOW = 2 / 3  # as a share of the shortest class's usual length
_SYNONYM_COSINE = 0.7  # Two names are synonyms if they differ from the background prompts this similarly.
_KINDS_BESIDE_EXAMPLES = 0.5  # Examples show how a class moves, so its name's kind counts only this much.
_ACTIVITY = (np.array(KINDS) == "activity").astype(np.float32)


def _usable_proposals(evidence: Evidence, video: int) -> Proposals:
    found = evidence.proposals[slice(*np.searchsorted(evidence.proposals.video, [video, video + 1]))]
    found = found[found.actionness >= MIN_ACTIONNESS]
    start, end = (edge.clip(0, evidence.durations[video]) for edge in (found.start, found.end))
    usable = np.flatnonzero(end > start + 1e-3)
    return replace(found, start=start, end=end)[usable[np.argsort(start[usable], kind="stable")]]


class SpanScorer:
    """Scores the `spans` of one video: sliding windows, copies that end at shot cuts, and proposals."""

    def __init__(self, evidence: Evidence, video: int, vocabulary: np.ndarray, settings: Decoding) -> None:
        self._evidence, self._vocabulary, self._settings = evidence, vocabulary, settings
        self._image, self._duration = evidence.images[video], float(evidence.durations[video])
        self._texts: np.ndarray = getattr(evidence.texts, settings.text)
        self._background = evidence.texts.background_for(settings.text)
        is_trained = settings.decoder != "clip"
        self._probe = evidence.probe if is_trained and "probe" not in settings.without else None
        has_detector = is_trained and len(evidence.proposals) > 0 and "detector" not in settings.without
        self._proposals = _usable_proposals(evidence, video) if has_detector else None
        self._has_classifier = has_detector and evidence.proposals.has_classifier
        # This maps a label to its column in the classifier and the probe. It is -1 for a new name.
        self._column = np.full(len(self._texts), -1)
        if self._probe or self._has_classifier:
            self._column[evidence.base] = np.arange(len(evidence.base))
        self.spans = self._make_spans()

    def _make_spans(self) -> Spans:
        image, period, shortest = self._image, self._image.clock.period, 1.0
        if self._probe and self._probe.rate:
            shortest = min(shortest, _SHORTEST_WINDOW * np.exp(self._probe.log_seconds.min()))
            if shortest < 1:  # Quick actions need a finer grid.
                period = 1 / self._probe.rate
        windows = sliding_windows(self._duration, period, shortest)
        spans = with_edges_at(shot_cuts(image.values, image.clock), windows, period)
        if self._proposals:
            found = self._proposals[self._proposals.actionness >= _MIN_SPAN_ACTIONNESS]
            spans += Spans(found.start, found.end)
        return spans

    @cached_property
    def _name(self) -> NameFeatures:
        rivals = self._texts[np.union1d(self._vocabulary, np.flatnonzero(self._column >= 0))]
        return NameFeatures(self._image, self.spans, self._background, rivals)

    @cached_property
    def _motion(self) -> MotionFeatures | None:
        motion = None if "motion" in self._settings.without else self._image.motion
        return MotionFeatures(motion, self.spans, self._duration) if motion else None

    @cached_property
    def _probed(self) -> ProbeFeatures | None:
        return ProbeFeatures(self._probe, self._image, self.spans, self._duration) if self._probe else None

    @cached_property
    def _detector(self) -> DetectorFeatures | None:
        if self._proposals is None:
            return None
        return DetectorFeatures(self._proposals, self.spans, len(self._evidence.base))

    def _exclusion(self, labels: np.ndarray) -> np.ndarray:
        """A base class rules a new name out as far as the training labels exclude each other.

        It does not if the name is its synonym, unless both are asked for.
        """
        base, probe, centre = self._evidence.base, self._evidence.probe, self._background.mean(axis=0)
        cosines = unit(self._texts[base] - centre) @ unit(self._texts[labels] - centre).T
        is_exempt = (cosines >= _SYNONYM_COSINE) & ~np.isin(base, self._vocabulary)[:, None]
        return ~is_exempt * np.float32(probe.exclusive.item() if probe else 1)

    def _features(self, labels: np.ndarray, columns: np.ndarray | None) -> Features:
        kinds = self._evidence.texts.kinds[labels]
        has_words = kinds.sum(axis=1, keepdims=True)
        if "kinds" in self._settings.without:
            kinds = has_words * _ACTIVITY
        yield from ((name, values * has_words.T) for name, values in self._name.of(self._texts[labels]))
        if (columns is None or not self._has_classifier) and self._motion:
            yield from self._motion.of(kinds if columns is None else _KINDS_BESIDE_EXAMPLES * kinds)
        if columns is None:
            yield from lengths_by_kind(self.spans, self._image.clock.period, kinds)
            if self._detector:
                adjoining = self._evidence.probe.adjoining.item() if self._evidence.probe else 0
                yield from self._detector.of_new_names(self._exclusion(labels), adjoining)
            return
        if self._probed:
            yield from self._probed.of(columns)
        if self._detector and self._has_classifier:
            yield from self._detector.of_base_classes(columns)

    def cases(self, labels: np.ndarray) -> Iterator[tuple[str, np.ndarray, Features]]:
        """Group the labels by their sources. Yield each case, its mask of `labels` and its features."""
        is_base = self._column[labels] >= 0
        if is_base.any():
            trained = "trained" if self._probe else "trained, no probe"
            case = trained if self._has_classifier else "examples"
            yield case, is_base, self._features(labels[is_base], self._column[labels[is_base]])
        if not is_base.all():
            case = "name alone" if self._proposals is None else "new name"
            yield case, ~is_base, self._features(labels[~is_base], None)

    def log_odds(self, labels: np.ndarray) -> np.ndarray:
        odds = np.empty((len(self.spans), len(labels)), np.float32)
        for case, chosen, features in self.cases(labels):
            total = np.zeros((len(self.spans), chosen.sum()), np.float32)
            for name, values in features:
                if name not in self._settings.without:
                    total += WEIGHTS[name] * values
            odds[:, chosen] = SCALES.get(case, 1) * total + BIASES[case]
        return odds


def decode(evidence: Evidence, vocabulary: np.ndarray, settings: Decoding) -> Segments:
    def candidates(video: int) -> Segments:
        scorer = SpanScorer(evidence, video, vocabulary, settings)
        return top_candidates(evidence, video, scorer.spans, vocabulary, scorer.log_odds)

    return to_detections(Segments.join(list(map(candidates, range(len(evidence.images))))), settings)
