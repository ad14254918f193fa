"""Computes average precision (AP) as ActivityNet's evaluator does, with NumPy alone."""

from collections.abc import Sequence

import numpy as np

from mgca.segments import Segments, overlapping, tiou

_TOLERANCE = 1e-3 + 1e-9  # one millisecond, plus the rounding error of subtracting two times


def without_duplicates(truth: Segments) -> Segments:
    """Sort the instances, and keep one of any in the same class and video whose bounds agree within 1 ms."""
    truth = truth[np.lexsort((truth.end, truth.start, truth.video, truth.label))]
    keep = np.ones(len(truth), dtype=bool)
    close = (np.diff(truth.label) == 0) & (np.diff(truth.video) == 0) & (np.diff(truth.start) <= _TOLERANCE)
    for row in np.flatnonzero(close) + 1:
        earlier = row - 1
        while earlier >= 0 and close[earlier] and truth.start[row] - truth.start[earlier] <= _TOLERANCE:
            if keep[earlier] and abs(truth.end[row] - truth.end[earlier]) <= _TOLERANCE:
                keep[row] = False
            earlier -= 1
    return truth[keep]


def ranked(predictions: Segments) -> Segments:
    """Sort by class and then by falling score. Video and time break ties, so input order never matters."""
    keys = predictions.end, predictions.start, predictions.video, -predictions.score, predictions.label
    return predictions[np.lexsort(keys)]


def _sort_by_group(segments: Segments, groups: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the rows in the `wanted` groups, sorted by group and start, with their starts and ends.

    Each time is returned as the complex number `group + time × i`. NumPy orders complex numbers by the
    real part first, so one binary search finds a time within a group.
    """
    rows = np.flatnonzero(np.isin(groups, wanted))
    starts = groups[rows] + 1j * segments.start[rows]
    order = np.argsort(starts, kind="stable")
    rows = rows[order]
    return rows, starts[order], groups[rows] + 1j * segments.end[rows]


def overlaps(
    truth: Segments, predictions: Segments, same_label: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the prediction's row, the instance's row and the tIoU of every pair that overlaps in a video."""
    videos = max(truth.video.max(initial=0), predictions.video.max(initial=0)) + 1
    label_stride = videos if same_label else 0
    true_groups = truth.video + label_stride * truth.label
    groups = predictions.video + label_stride * predictions.label
    rows, starts, ends = _sort_by_group(predictions, groups, true_groups)
    true_rows, true_starts, true_ends = _sort_by_group(truth, true_groups, true_groups)
    pairs = overlapping(starts, ends, true_starts, true_ends)
    row, true_row = rows[pairs[0]], true_rows[pairs[1]]
    overlap = tiou(predictions.start[row], predictions.end[row], truth.start[true_row], truth.end[true_row])
    return row, true_row, overlap


def match(truth: Segments, predictions: Segments, thresholds: Sequence[float]) -> np.ndarray:
    """Return the instance that each `ranked` prediction matches, or -1, as [thresholds, predictions].

    Each prediction in turn takes the unmatched instance of its class and video that it overlaps most,
    if their tIoU reaches the threshold.
    """
    rows, true_rows, overlap = overlaps(truth, predictions, same_label=True)
    pairs = np.flatnonzero(overlap >= min(thresholds))
    pairs = pairs[np.lexsort((true_rows[pairs], -overlap[pairs], rows[pairs]))]
    matches = np.full((len(thresholds), len(predictions)), -1)
    for index, threshold in enumerate(thresholds):
        eligible = pairs[overlap[pairs] >= threshold]
        matched_by: dict[int, int] = {}
        last_matched = -1
        for prediction, instance in zip(rows[eligible].tolist(), true_rows[eligible].tolist(), strict=True):
            if prediction != last_matched and instance not in matched_by:
                matched_by[instance] = last_matched = prediction
        matches[index, list(matched_by.values())] = list(matched_by)
    return matches


def average_precision(
    truth: Segments, predictions: Segments, classes: int, thresholds: Sequence[float]
) -> np.ndarray:
    """Return AP in percent, as [classes, thresholds]. It is NaN for a class that has no true instance."""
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
