"""ActivityNet's average precision."""

from collections.abc import Sequence

import numpy as np

from mgca.segments import Segments, overlapping, tiou

_SAME = 1e-3 + 1e-9  # seconds: one millisecond, and the error of subtracting two decimal times


def without_duplicates(truth: Segments) -> Segments:
    """In a fixed order, and with instances of one class and video that are within 1 ms counted once."""
    truth = truth[np.lexsort((truth.end, truth.start, truth.video, truth.label))]
    keep = np.ones(len(truth), dtype=bool)
    close = (np.diff(truth.label) == 0) & (np.diff(truth.video) == 0) & (np.diff(truth.start) <= _SAME)
    for row in np.flatnonzero(close) + 1:
        other = row - 1
        while other >= 0 and close[other] and truth.start[row] - truth.start[other] <= _SAME:
            keep[row] &= not (keep[other] and abs(truth.end[row] - truth.end[other]) <= _SAME)
            other -= 1
    return truth[keep]


def ranked(predictions: Segments) -> Segments:
    """By class, then best first. Ties fall by video and time, so the order of the input never matters."""
    keys = predictions.end, predictions.start, predictions.video, -predictions.score, predictions.label
    return predictions[np.lexsort(keys)]


def _in_order(segments: Segments, groups: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, ...]:
    """The rows in `wanted` groups, by group and start; and their starts and ends, as `group + time × i`.

    NumPy orders complex numbers by the real part first, so one search finds a time within a group.
    """
    rows = np.flatnonzero(np.isin(groups, wanted))
    starts = groups[rows] + 1j * segments.start[rows]
    order = np.argsort(starts, kind="stable")
    rows = rows[order]
    return rows, starts[order], groups[rows] + 1j * segments.end[rows]


def overlaps(
    truth: Segments, predictions: Segments, same_label: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The prediction, instance and tIoU of each pair that overlaps in one video. No other pair is formed."""
    videos = max(truth.video.max(initial=0), predictions.video.max(initial=0)) + 1
    true_groups, groups = (one.video + same_label * videos * one.label for one in (truth, predictions))
    guesses, starts, ends = _in_order(predictions, groups, true_groups)
    instances, true_starts, true_ends = _in_order(truth, true_groups, true_groups)
    guess, instance = overlapping(starts, ends, true_starts, true_ends)
    guess, instance = guesses[guess], instances[instance]
    overlap = tiou(
        predictions.start[guess], predictions.end[guess], truth.start[instance], truth.end[instance]
    )
    return guess, instance, overlap


def match(truth: Segments, predictions: Segments, thresholds: Sequence[float]) -> np.ndarray:
    """[thresholds, predictions]: the instance that each `ranked` prediction takes, or -1.

    In turn, each takes the free instance of its class and video that it overlaps most, if by the threshold.
    """
    guess, instance, overlap = overlaps(truth, predictions, same_label=True)
    near = np.flatnonzero(overlap >= min(thresholds))
    near = near[np.lexsort((instance[near], -overlap[near], guess[near]))]
    matches = np.full((len(thresholds), len(predictions)), -1)
    for row, threshold in zip(matches, thresholds, strict=True):
        eligible = near[overlap[near] >= threshold]
        taken: dict[int, int] = {}
        last = -1
        for prediction, candidate in zip(guess[eligible].tolist(), instance[eligible].tolist(), strict=True):
            if prediction != last and candidate not in taken:
                taken[candidate] = last = prediction
        row[list(taken.values())] = list(taken)
    return matches


def average_precision(
    truth: Segments, predictions: Segments, classes: int, thresholds: Sequence[float]
) -> np.ndarray:
    """[classes, thresholds], in percent. A class with no instance is NaN; one with no prediction is 0."""
    truth, predictions = without_duplicates(truth), ranked(predictions)
    hits = match(truth, predictions, thresholds) >= 0
    edges = np.searchsorted(predictions.label, np.arange(classes + 1))
    instances = np.bincount(truth.label, minlength=classes)
    result = np.full((classes, len(thresholds)), np.nan)
    for label in np.flatnonzero(instances):
        hit = hits[:, edges[label] : edges[label + 1]]
        precision = hit.cumsum(axis=1) / np.arange(1, hit.shape[1] + 1)
        interpolated = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
        result[label] = 100 * (interpolated * hit).sum(axis=1) / instances[label]
    return result
