"""Our best decoding: windows and proposals alike, judged by the detector, the probe and CLIP together.

The weights are in log-odds. docs/improvements.md says how they were chosen, and what each part is worth.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mgca.config.settings import Decoding
from mgca.decoding.evidence import Evidence
from mgca.decoding.scan import best_pairs, contrast, detections, seconds_of
from mgca.decoding.untrained import Reader
from mgca.errors import InputError
from mgca.features.spans import Spans, Track, log_speed
from mgca.model.probe import Probe
from mgca.segments import Segments, spans, tiou

_LEAST_ACTIONNESS = 0.003  # of a proposal that is heard
_LEAST_TIOU, _SHARPNESS = 0.5, 8  # a proposal votes for a span by their tIoU to this power
_SPANS_AT_ONCE = 4096
_OVERRULING = 6  # log-odds by which CLIP must prefer a new name to lift a base class's claim
_SYNONYM = 0.9  # a new name this near to a trained one may be another wording of it
_KNOWN, _SAY = 0.1, 3  # log-odds: a gain that shows CLIP to know a trained name, and its most effect
_IN_A_ROW = 0.35  # where this share of instances adjoin, the detector says nothing of new names


class Trained(NamedTuple):
    """The weights for a base class."""

    bias: float = 2.1
    classifier: float = 0.6
    place: float = 0.2  # where classes overlap, so that the detector's bounds are not any one class's
    probe_level: float = 0.15
    probe_excess: float = 0.75
    probe_share: float = 0.7  # where classes exclude each other


class New(NamedTuple):
    """The weights for a new name."""

    bias: float = 1.9
    exclusive_bias: float = 2.2
    share: float = 0.5
    place: float = 0.45
    absence: float = 0.25
    actionness: float = 0.7
    untrusted: float = 1.5  # what actionness would take off, where it is not heard
    length: float = 1.8
    stir: float = 0.8
    stir_edges: float = 2
    taken: float = 7
    beside: float = 3


TRAINED, NEW = Trained(), New()


class _Judge:
    """The log-odds of one video's spans."""

    def __init__(
        self, evidence: Evidence, probe: Probe, video: int, vocabulary: np.ndarray, settings: Decoding
    ) -> None:
        found = evidence.proposals[slice(*np.searchsorted(evidence.proposals.video, [video, video + 1]))]
        self._image, self._base, self._probe = evidence.images[video], evidence.base, probe
        self._without, self._texts = settings.without, getattr(evidence.texts, settings.text)
        self._unasked = ~np.isin(self._base, vocabulary)
        self._column = np.full(len(self._texts), -1)
        self._column[self._base] = np.arange(len(self._base))

        steps, clock = len(self._image.values), self._image.clock
        first, stop = ((clock.steps(edge) + 0.5).clip(0, steps) for edge in (found.start, found.end))
        heard = (found.actionness >= _LEAST_ACTIONNESS) & (stop > first) & ("detector" not in self._without)
        order = np.flatnonzero(heard)[np.argsort(first[heard], kind="stable")]
        self._found, self._proposed = found[order], Spans(first[order], stop[order])
        self._reader = Reader(evidence, video, np.union1d(vocabulary, self._base), settings, self._proposed)
        self.spans, self._period = self._reader.spans, clock.period

    def _voters(self, some: Spans) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(span, proposal, weight) of all pairs that overlap enough."""
        reach, proposed = some.length * (1 - _LEAST_TIOU), self._proposed
        edges = some.first - reach / _LEAST_TIOU, some.first + reach
        row, voter = spans(*(np.searchsorted(proposed.first, edge) for edge in edges))
        overlap = tiou(some.first[row], some.stop[row], proposed.first[voter], proposed.stop[voter])
        near = overlap >= _LEAST_TIOU
        return row[near], voter[near], overlap[near] ** _SHARPNESS

    @cached_property
    def _votes(self) -> tuple[np.ndarray, ...]:
        """Each span's votes for any action, and (span, base class, votes) wherever a class has some."""
        found, classes, parts = self._found, len(self._base), []
        # A new action has little actionness, but its APS holds up.
        for_any, for_class = found.actionness * found.aps**2, found.base_probability**2
        for at in range(0, len(self.spans), _SPANS_AT_ONCE):
            row, voter, weight = self._voters(some := self.spans[at : at + _SPANS_AT_ONCE])
            cells = row[:, None] * classes + found.base_class[voter]
            votes = np.bincount(cells.ravel(), (weight[:, None] * for_class[voter]).ravel())
            span, column = np.divmod(voted := np.flatnonzero(votes), classes)
            parts.append(
                (np.bincount(row, weight * for_any[voter], len(some)), at + span, column, votes[voted])
            )
        return tuple(map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def _actionness(self) -> np.ndarray:
        """[spans, 1]: the votes for any action."""
        return self._votes[0].astype(np.float32)[:, None]

    def _classified(self, columns: np.ndarray) -> np.ndarray:
        """[spans, columns]: the votes for each of these base classes."""
        (_, span, column, votes), place = self._votes, np.full(len(self._base), -1)
        place[columns] = np.arange(len(columns))
        table, asked = np.zeros((len(self.spans), len(columns)), np.float32), place[column] >= 0
        table[span[asked], place[column[asked]]] = votes[asked]
        return table

    def _length(self, log_seconds: np.ndarray) -> np.ndarray:
        """A prior about the usual length, with heavy tails. Short spans are many, so each has less of it."""
        prior = 0.35 * np.log(seconds_of(self.spans, self._period))
        if "lengths" in self._without:
            return prior
        return prior - np.log1p((np.log(self.spans.length * self._period)[:, None] - log_seconds) ** 2 / 2)

    @cached_property
    def _probe_total(self) -> np.ndarray:
        return Track(self._probe.total(self._image)).mean(self.spans)

    def _trained(self, labels: np.ndarray) -> np.ndarray:
        columns, (level, place), w = self._column[labels], self._reader.level_and_place(labels), TRAINED
        # A proposal lists its likeliest classes only, and leaves every other a little of its actionness.
        odds = w.bias + w.classifier * np.log(self._classified(columns) + 0.01 * self._actionness + 1e-4)
        # CLIP has a say as far as the name fits its training frames better than others, so a code has none.
        own, usual = (self._reader.on_looks(labels, self._probe.looks[rows]) for rows in (columns, [-1]))
        said = (level - own).clip(-_SAY, _SAY) + w.place * (1 - self._probe.exclusive) * place
        odds += ((own - usual) / _KNOWN).clip(0, 1) * said
        odds += self._length(self._probe.log_seconds[columns])
        if "probe" not in self._without:
            scores, typical = self._probe.scores(self._image, columns), self._probe.typical[columns]
            probed = contrast(scores, self.spans, self._period)
            share = probed.inside - typical / 2 - self._probe_total
            odds += w.probe_level * (probed.level - typical) + w.probe_excess * probed.excess
            odds += w.probe_share * self._probe.exclusive * share
        return odds

    @cached_property
    def _claims(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """[T] each: the surest base class at each step, its probability, and CLIP's log-odds of it there."""
        steps = len(self._image.values)
        column, probability = np.zeros(steps, dtype=np.int64), np.zeros(steps, dtype=np.float32)
        if self._found.has_classifier:
            first, stop = np.rint([self._proposed.first, self._proposed.stop]).astype(np.int64)
            for row in np.argsort(self._found.base_probability[:, 0], kind="stable").tolist():
                column[first[row] : stop[row]] = self._found.base_class[row, 0]
                probability[first[row] : stop[row]] = self._found.base_probability[row, 0]
        return column, probability, self._reader.frames_by_step(self._base[column])

    def _taken(self, labels: np.ndarray, frames: np.ndarray) -> Track:
        """How surely each step belongs to a base class, and so not to these names.

        A class has no claim where CLIP much prefers the name, nor on its synonym unless both are asked for.
        """
        column, probability, theirs = self._claims
        is_synonym = (self._texts[self._base] @ self._texts[labels].T >= _SYNONYM) & self._unasked[:, None]
        believed = (theirs[:, None] - frames + _OVERRULING).clip(0, 1)
        return Track(probability[:, None] * believed * ~is_synonym[column])

    @cached_property
    def _stir(self) -> np.ndarray:
        """[spans, 1]: how much more moves in a span than around it."""
        speed = log_speed(self._image.values, self._period)
        edges = Track(speed).over_flanks(self.spans, self._period)
        return NEW.stir * contrast(speed, self.spans, self._period).excess + NEW.stir_edges * edges

    def _new(self, labels: np.ndarray) -> np.ndarray:
        """A new name is taken to occur as the base classes do: alone or overlapping, apart or in a row."""
        reading, probe, w = self._reader.read(labels), self._probe, NEW
        [exclusive], [adjoining] = probe.exclusive, probe.adjoining
        # Where actions follow each other, the detector has learned the unlabelled ones as background.
        trust = max(0, 1 - adjoining / _IN_A_ROW)
        odds = (
            w.bias
            + reading.level
            + exclusive * (w.exclusive_bias + w.share * (reading.share - reading.level))
        )
        odds += w.place * reading.place + w.actionness * trust * np.log(self._actionness + _LEAST_ACTIONNESS)
        odds -= w.untrusted * (1 - trust)
        odds += w.length * self._length(probe.log_seconds.mean()) - w.absence * reading.absence
        if "motion" not in self._without:
            odds += probe.stir.clip(0, 1) * self._stir
        if "exclusion" not in self._without:
            taken = self._taken(labels, reading.frames)
            before, after = map(taken.mean, self.spans.flanks(self._period))
            odds += exclusive * (w.beside * adjoining * (before + after) - w.taken * taken.mean(self.spans))
        return odds

    def log_odds(self, labels: np.ndarray) -> np.ndarray:
        odds, is_trained = np.zeros((len(self.spans), len(labels)), np.float32), self._column[labels] >= 0
        for chosen, judged in ((is_trained, self._trained), (~is_trained, self._new)):
            if chosen.any():
                odds[:, chosen] = judged(labels[chosen])
        return odds


def decode(evidence: Evidence, vocabulary: np.ndarray, settings: Decoding) -> Segments:
    if (probe := evidence.probe) is None:
        raise InputError("The decoder fusion needs a probe, and this model has none. Export it again.")

    def pairs(video: int) -> Segments:
        judge = _Judge(evidence, probe, video, vocabulary, settings)
        return best_pairs(evidence, video, judge.spans, vocabulary, judge.log_odds)

    return detections(Segments.join(list(map(pairs, range(len(evidence.images))))), settings)
