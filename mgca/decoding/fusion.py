"""The decoder `fusion`, our best. It scores windows and proposals by the detector, the probe and CLIP.

All weights are in log-odds. docs/method.md explains the terms, and how their weights were chosen.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mgca.config.settings import Decoding
from mgca.decoding.evidence import Evidence
from mgca.decoding.scan import contrast, effective_seconds, scan_videos
from mgca.decoding.untrained import ClipScorer
from mgca.features.spans import Spans, Track, log_speed
from mgca.model.probe import Probe
from mgca.segments import Segments, expand_ranges, tiou

_MIN_ACTIONNESS = 0.003  # Proposals below this are ignored.
_MIN_TIOU, _TIOU_POWER = 0.5, 8  # A proposal's vote for a span is weighted by their tIoU to this power.
_SPANS_PER_BATCH = 4096
_OVERRULE_MARGIN = 6  # A new name overrules a base class where CLIP prefers it by this much in log-odds.
_SYNONYM_COSINE = 0.9  # A new name that is this similar to a base class may be a synonym of it.
_NAME_MATCH = 0.1  # CLIP knows a class's name if it scores the class's frames this much above the average.
_MAX_CLIP_EFFECT = 3  # CLIP's level moves a base class's log-odds by at most this much.
_MAX_ADJOINING = 0.35  # If this share of instances adjoin, actionness says nothing about new names.


class BaseWeights(NamedTuple):
    """The weights for a base class, which the model was trained on."""

    bias: float = 2.1
    no_probe_bias: float = -1.6  # With no probe, this keeps the best threshold near a score of 0.5.
    classifier: float = 0.6
    location: float = 0.2  # This applies if classes overlap, since the detector's bounds then mix them.
    probe_level: float = 0.15
    probe_excess: float = 0.75
    probe_share: float = 0.7  # This applies if classes exclude each other.


class NovelWeights(NamedTuple):
    """The weights for a new name. `ClipTerms` describes `share`, `location` and `absence`."""

    bias: float = 1.9
    exclusive_bias: float = 2.2
    share: float = 0.5
    location: float = 0.45
    absence: float = 0.25
    actionness: float = 0.7
    no_actionness: float = 1.5  # This penalty replaces the actionness term where that is not trusted.
    length: float = 1.8
    speed: float = 0.8
    speed_at_edges: float = 2
    base_overlap: float = 7  # This penalizes a span that a base class covers.
    base_adjoins: float = 3  # This rewards a span that a base class adjoins, if actions follow each other.


BASE, NOVEL = BaseWeights(), NovelWeights()


class _Votes(NamedTuple):
    """The proposals' votes for spans. The last three fields are a sparse table [spans, base classes]."""

    actionness: np.ndarray  # [spans, 1], the votes for any action
    span: np.ndarray
    column: np.ndarray
    value: np.ndarray


class _FusionScorer:
    """Computes the log-odds of one video's spans. If the model has no probe, its terms are left out."""

    def __init__(self, evidence: Evidence, video: int, vocabulary: np.ndarray, settings: Decoding) -> None:
        self._image, self._base, self._probe = evidence.images[video], evidence.base, evidence.probe
        self._without, self._texts = settings.without, getattr(evidence.texts, settings.text)
        self._is_unasked = ~np.isin(self._base, vocabulary)
        # This maps a label to its column in the classifier and the probe. It is -1 for a new name.
        self._column = np.full(len(self._texts), -1)
        if self._probe or evidence.proposals.has_classifier:
            self._column[self._base] = np.arange(len(self._base))

        found = evidence.proposals[slice(*np.searchsorted(evidence.proposals.video, [video, video + 1]))]
        steps, clock = len(self._image.values), self._image.clock
        first, stop = ((clock.steps(edge) + 0.5).clip(0, steps) for edge in (found.start, found.end))
        is_used = (found.actionness >= _MIN_ACTIONNESS) & (stop > first) & ("detector" not in self._without)
        order = np.flatnonzero(is_used)[np.argsort(first[is_used], kind="stable")]
        self._proposals, self._proposal_spans = found[order], Spans(first[order], stop[order])
        all_labels = np.union1d(vocabulary, self._base)
        self._clip = ClipScorer(evidence, video, all_labels, settings, self._proposal_spans)
        self.spans, self._period = self._clip.spans, clock.period

    def log_odds(self, labels: np.ndarray) -> np.ndarray:
        odds = np.zeros((len(self.spans), len(labels)), np.float32)
        is_base = self._column[labels] >= 0
        for chosen, score in ((is_base, self._base_odds), (~is_base, self._novel_odds)):
            if chosen.any():
                odds[:, chosen] = score(labels[chosen])
        return odds

    # The terms that all classes use

    def _voters(self, spans: Spans) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return (span, proposal, weight) for every pair that overlaps by `_MIN_TIOU` or more."""
        proposals = self._proposal_spans
        reach = spans.length * (1 - _MIN_TIOU)
        earliest, latest = spans.first - reach / _MIN_TIOU, spans.first + reach
        span, voter = expand_ranges(*np.searchsorted(proposals.first, [earliest, latest]))
        overlap = tiou(spans.first[span], spans.stop[span], proposals.first[voter], proposals.stop[voter])
        is_near = overlap >= _MIN_TIOU
        return span[is_near], voter[is_near], overlap[is_near] ** _TIOU_POWER

    @cached_property
    def _votes(self) -> _Votes:
        found, classes = self._proposals, len(self._base)
        # A novel action gets little actionness, but its APS stays high.
        for_any, for_class = found.actionness * found.aps**2, found.base_probability**2
        batches = []
        for first in range(0, len(self.spans), _SPANS_PER_BATCH):
            spans = self.spans[first : first + _SPANS_PER_BATCH]
            span, voter, weight = self._voters(spans)
            actionness = np.bincount(span, weight * for_any[voter], len(spans)).astype(np.float32)
            cells = span[:, None] * classes + found.base_class[voter]
            table = np.bincount(cells.ravel(), (weight[:, None] * for_class[voter]).ravel())
            filled = np.flatnonzero(table)
            batches.append((actionness[:, None], first + filled // classes, filled % classes, table[filled]))
        return _Votes(*map(np.concatenate, zip(*batches, strict=True)))

    def _length_prior(self, columns: np.ndarray | None = None) -> np.ndarray:
        """Return a heavy-tailed prior around the usual length of these base classes, or of all of them."""
        # There are more short spans than long ones, so each short span gets less of the prior.
        prior = 0.35 * np.log(effective_seconds(self.spans, self._period))
        if not self._probe or "lengths" in self._without:
            return prior
        usual = self._probe.log_seconds.mean() if columns is None else self._probe.log_seconds[columns]
        return prior - np.log1p((np.log(self.spans.length * self._period)[:, None] - usual) ** 2 / 2)

    # Base classes

    def _class_votes(self, columns: np.ndarray) -> np.ndarray:
        """Return the votes [spans, columns] for these base classes."""
        votes, position = self._votes, np.full(len(self._base), -1)
        position[columns] = np.arange(len(columns))
        wanted = position[votes.column] >= 0
        table = np.zeros((len(self.spans), len(columns)), np.float32)
        table[votes.span[wanted], position[votes.column[wanted]]] = votes.value[wanted]
        return table

    @cached_property
    def _probe_normalizer(self) -> np.ndarray:
        assert self._probe
        return Track(self._probe.normalizer(self._image)).mean(self.spans)

    def _clip_odds(self, labels: np.ndarray, probe: Probe) -> np.ndarray:
        """Weight CLIP by how well the name matches the class's training frames. A code like `c092` gets 0."""
        on_class = self._clip.feature_odds(labels, probe.mean_features[self._column[labels]])
        on_average = self._clip.feature_odds(labels, probe.mean_features[-1:])
        level, location = self._clip.level_and_location(labels)
        level = (level - on_class).clip(-_MAX_CLIP_EFFECT, _MAX_CLIP_EFFECT)
        weight = ((on_class - on_average) / _NAME_MATCH).clip(0, 1)
        return weight * (level + BASE.location * (1 - probe.exclusive) * location)

    def _base_odds(self, labels: np.ndarray) -> np.ndarray:
        columns, probe, w = self._column[labels], self._probe, BASE
        # A proposal lists only its most likely classes, so every other class gets a little of its actionness.
        spare_votes = 0.01 * self._votes.actionness
        odds = w.bias + w.classifier * np.log(self._class_votes(columns) + spare_votes + 1e-4)
        if not probe:
            return odds + self._length_prior() + w.no_probe_bias
        odds += self._clip_odds(labels, probe)
        odds += self._length_prior(columns)
        if "probe" not in self._without:
            scores = contrast(probe.scores(self._image, columns), self.spans, self._period)
            share = scores.inside - probe.typical[columns] / 2 - self._probe_normalizer
            odds += w.probe_level * (scores.level - probe.typical[columns]) + w.probe_excess * scores.excess
            odds += w.probe_share * probe.exclusive * share
        return odds

    # New names

    @cached_property
    def _top_base_class(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each step's most likely base class, its probability, and CLIP's log-odds of it."""
        found, steps = self._proposals, len(self._image.values)
        column, probability = np.zeros(steps, dtype=np.int64), np.zeros(steps, dtype=np.float32)
        if found.has_classifier:
            first, stop = np.rint([self._proposal_spans.first, self._proposal_spans.stop]).astype(np.int64)
            for row in np.argsort(found.base_probability[:, 0], kind="stable").tolist():
                column[first[row] : stop[row]] = found.base_class[row, 0]
                probability[first[row] : stop[row]] = found.base_probability[row, 0]
        return column, probability, self._clip.step_odds(self._base[column])

    def _base_coverage(self, labels: np.ndarray, frame_odds: np.ndarray) -> Track:
        """Return the probability [T, labels] that a step belongs to a base class, and so not to the name.

        It is 0 where CLIP much prefers the name, and where the name is a synonym of a class not asked for.
        """
        column, probability, base_odds = self._top_base_class
        is_synonym = self._texts[self._base] @ self._texts[labels].T >= _SYNONYM_COSINE
        is_exempt = is_synonym & self._is_unasked[:, None]
        not_overruled = (base_odds[:, None] - frame_odds + _OVERRULE_MARGIN).clip(0, 1)
        return Track(probability[:, None] * not_overruled * ~is_exempt[column])

    @cached_property
    def _motion(self) -> np.ndarray:
        """Score [spans, 1] how much faster the features change inside each span than around it."""
        speed = log_speed(self._image.values, self._period)
        at_edges = Track(speed).over_flanks(self.spans, self._period)
        excess = contrast(speed, self.spans, self._period).excess
        return NOVEL.speed * excess + NOVEL.speed_at_edges * at_edges

    def _novel_odds(self, labels: np.ndarray) -> np.ndarray:
        """Assume that a new name occurs as the base classes do: alone or overlapping, apart or adjoining."""
        clip, probe, w = self._clip.terms(labels), self._probe, NOVEL
        # With no probe, assume what the paper does: one action at a time, with background between them.
        exclusive, adjoining = (probe.exclusive[0], probe.adjoining[0]) if probe else (1, 0)
        # If actions follow each other, the detector has learned to treat the unlabelled ones as background.
        trust = max(0, 1 - adjoining / _MAX_ADJOINING)
        odds = w.bias + clip.level + exclusive * (w.exclusive_bias + w.share * (clip.share - clip.level))
        log_actionness = np.log(self._votes.actionness + _MIN_ACTIONNESS)
        odds += w.location * clip.location + w.actionness * trust * log_actionness
        odds -= w.no_actionness * (1 - trust)
        odds += w.length * self._length_prior() - w.absence * clip.absence
        if probe and "motion" not in self._without:
            odds += probe.speed_contrast.clip(0, 1) * self._motion
        if "exclusion" not in self._without:
            coverage = self._base_coverage(labels, clip.frames)
            beside = sum(map(coverage.mean, self.spans.flanks(self._period)))
            odds += exclusive * (
                w.base_adjoins * adjoining * beside - w.base_overlap * coverage.mean(self.spans)
            )
        return odds


def decode(evidence: Evidence, vocabulary: np.ndarray, settings: Decoding) -> Segments:
    return scan_videos(_FusionScorer, evidence, vocabulary, settings)
