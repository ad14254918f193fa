"""The features that a span gets from the detector's proposals."""

from functools import cached_property

import numpy as np

from mgca.decoding.span_features import Features
from mgca.features.spans import Spans, Track, row_blocks
from mgca.io.clock import Clock
from mgca.model.proposals import Proposals
from mgca.segments import expand_ranges, tiou

MIN_ACTIONNESS = 0.003  # Proposals below this are ignored.
_MIN_TIOU, _TIOU_POWER = 0.5, 8  # A proposal's vote for a span is weighted by their tIoU to this power.
_SPANS_PER_BATCH = 4096
_USUAL_ACTIONNESS = 0.1  # A novel action gets about this much.
_MAX_ADJOINING = 0.35  # If this share of instances adjoin, actionness says nothing about new names.


class DetectorFeatures:
    def __init__(self, proposals: Proposals, spans: Spans, classes: int) -> None:
        """`proposals` are one video's, sorted by start."""
        self._proposals, self._spans, self._classes = proposals, spans, classes
        # A novel action gets little actionness, but its APS stays high.
        for_any, for_class = proposals.actionness * proposals.aps**2, proposals.base_probability**2
        batches = []
        for rows in row_blocks(len(spans), _SPANS_PER_BATCH):
            span, voter, weight = self._voters(spans[rows])
            actionness = np.bincount(span, weight * for_any[voter], rows.stop - rows.start)
            cells = span[:, None] * classes + proposals.base_class[voter]
            table = np.bincount(cells.ravel(), (weight[:, None] * for_class[voter]).ravel())
            filled = np.flatnonzero(table)
            batches.append((actionness, rows.start + filled // classes, filled % classes, table[filled]))
        # The last three are a sparse table [spans, base classes].
        actionness, self._span, self._column, self._votes = map(np.concatenate, zip(*batches, strict=True))
        self._actionness = actionness.astype(np.float32)[:, None]

    def _voters(self, spans: Spans) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return (span, proposal, weight) for every pair that overlaps by `_MIN_TIOU` or more."""
        proposals, reach = self._proposals, spans.length * (1 - _MIN_TIOU)
        earliest, latest = spans.start - reach / _MIN_TIOU, spans.start + reach
        span, voter = expand_ranges(*np.searchsorted(proposals.start, [earliest, latest]))
        overlap = tiou(spans.start[span], spans.end[span], proposals.start[voter], proposals.end[voter])
        is_near = overlap >= _MIN_TIOU
        return span[is_near], voter[is_near], overlap[is_near] ** _TIOU_POWER

    def of_base_classes(self, columns: np.ndarray) -> Features:
        position = np.full(self._classes, -1)
        position[columns] = np.arange(len(columns))
        wanted = position[self._column] >= 0
        table = np.zeros((len(self._spans), len(columns)), np.float32)
        table[self._span[wanted], position[self._column[wanted]]] = self._votes[wanted]
        # A proposal lists only its most likely classes, so every other class gets a little of its actionness.
        yield "votes", np.log(table + 0.01 * self._actionness + 1e-4)

    @cached_property
    def _top_class(self) -> tuple[np.ndarray, np.ndarray, Clock]:
        """Return each step's most likely base class and its probability, and the steps' clock."""
        found, clock = self._proposals, Clock.windowed(8, 1, 1)
        steps = int(self._spans.end.max() / clock.period) + 1
        column, probability = np.zeros(steps, dtype=np.int64), np.zeros(steps, dtype=np.float32)
        first, stop = np.rint(np.array([found.start, found.end]) / clock.period).astype(np.int64)
        for row in np.argsort(found.base_probability[:, 0], kind="stable").tolist():
            column[first[row] : stop[row]] = found.base_class[row, 0]
            probability[first[row] : stop[row]] = found.base_probability[row, 0]
        return column, probability, clock

    def of_new_names(self, exclusion: np.ndarray, adjoining: float) -> Features:
        """`exclusion` [base classes, labels] says how surely a base class rules each name out."""
        # Where actions follow each other, the detector has learned that unlabelled ones are background.
        trust = max(0, 1 - adjoining / _MAX_ADJOINING)
        yield "actionness", trust * np.log((self._actionness + MIN_ACTIONNESS) / _USUAL_ACTIONNESS)
        if self._proposals.has_classifier:
            column, probability, clock = self._top_class
            yield "exclusion", Track(probability[:, None] * exclusion[column], clock).mean(self._spans)
