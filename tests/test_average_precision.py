import tracemalloc

import numpy as np
from builders import segments
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mgca.report.error_analysis import outcomes
from mgca.scoring.average_precision import average_precision, overlaps, without_duplicates

THRESHOLDS = [0.1, 0.5, 0.9]


def test_ap_matches_a_hand_worked_example():
    # Hit, repeat, wrong video, hit, with three instances: precision is 1 and then 2/4.
    truth = segments((0, 0, 0, 10), (0, 0, 20, 30), (1, 0, 0, 10))
    found = segments((0, 0, 0, 10, 0.9), (0, 0, 1, 10, 0.8), (1, 0, 20, 30, 0.7), (0, 0, 20, 25, 0.6))
    assert_allclose(average_precision(truth, found, 1, [0.5, 0.51]), [[100 * 1.5 / 3, 100 / 3]])


def test_precision_is_interpolated():
    truth = segments((0, 0, 0, 1), (0, 0, 2, 3))
    found = segments((0, 0, 8, 9, 0.9), (0, 0, 0, 1, 0.8), (0, 0, 2, 3, 0.7))
    assert_allclose(average_precision(truth, found, 1, [0.5]), [[100 * 2 / 3]])


def test_a_prediction_matches_its_next_best_instance_if_the_best_is_taken():
    truth = segments((0, 0, 0, 10), (0, 0, 2, 12))
    assert_allclose(
        average_precision(truth, segments((0, 0, 0, 10, 0.9), (0, 0, 0, 10, 0.8)), 1, [0.5]), [[100]]
    )


def test_a_class_without_predictions_scores_zero_and_one_without_instances_is_nan():
    assert_array_equal(
        average_precision(segments((0, 0, 0, 1)), segments((0, 1, 0, 1)), 2, [0.5]), [[0], [np.nan]]
    )


def test_instances_within_a_millisecond_count_once():
    rows = [
        (0, 0, 1, 2),
        (0, 0, 1.0005, 5),
        (0, 0, 1.001, 2.001),
        (0, 0, 1, 2.003),
        (0, 1, 1, 2),
        (1, 0, 1, 2),
    ]
    assert sorted(without_duplicates(segments(*rows)).end) == [2, 2, 2, 2.003, 5]


def brute_force(truth, found, label, threshold):
    free = [row for row in truth if row[1] == label]
    total, hits = len(free), []
    for video, _, start, end, _ in sorted((row for row in found if row[1] == label), key=lambda row: -row[4]):
        overlaps = {
            row: max(0, min(end, row[3]) - max(start, row[2])) / (max(end, row[3]) - min(start, row[2]))
            for row in free
            if row[0] == video
        }
        hits.append(max(overlaps.values(), default=0) >= threshold)
        if hits[-1]:
            free.remove(max(overlaps, key=overlaps.get))
    precision = [sum(hits[: rank + 1]) / (rank + 1) for rank in range(len(hits))]
    return (
        100 * sum(max(precision[rank:]) for rank, hit in enumerate(hits) if hit) / total if total else np.nan
    )


def random_rows(rng, count):
    starts = rng.uniform(0, 10, count)
    return [
        (rng.integers(2), rng.integers(3), start, start + rng.uniform(1, 8), rng.random()) for start in starts
    ]


@given(st.integers(0, 10**6), st.integers(1, 15), st.integers(0, 40))
def test_equals_a_brute_force_oracle(seed, instances, predictions):
    rng = np.random.default_rng(seed)
    truth, found = random_rows(rng, instances), random_rows(rng, predictions)
    expected = [
        [brute_force(truth, found, label, threshold) for threshold in THRESHOLDS] for label in range(3)
    ]
    assert_allclose(average_precision(segments(*truth), segments(*found), 3, THRESHOLDS), expected)


@given(st.integers(0, 10**6))
def test_the_order_of_rows_does_not_matter_even_with_ties(seed):
    rng = np.random.default_rng(seed)
    truth, found = (segments(*np.round(random_rows(rng, count))) for count in (12, 40))
    shuffled = (rows[rng.permutation(len(rows))] for rows in (truth, found))
    assert_array_equal(
        average_precision(*shuffled, 3, THRESHOLDS), average_precision(truth, found, 3, THRESHOLDS)
    )


@given(st.integers(0, 10**6), st.booleans())
def test_each_pair_that_overlaps_is_found_once(seed, same_label):
    rng = np.random.default_rng(seed)
    truth, found = (np.round(random_rows(rng, count)) for count in (12, 40))
    expected = [
        (i, j)
        for i, one in enumerate(found)
        for j, other in enumerate(truth)
        if one[0] == other[0] and (one[1] == other[1] or not same_label)
        if max(one[2], other[2]) < min(one[3], other[3])
    ]
    guess, instance, _ = overlaps(segments(*truth), segments(*found), same_label)
    assert sorted(zip(guess, instance, strict=True)) == expected


def test_memory_grows_only_with_overlapping_pairs_even_with_a_very_long_segment():
    blinks = segments((0, 0, 0, 3000), *[(0, 0, start, start + 0.5) for start in range(3000)])
    tracemalloc.start()
    ap, kinds = average_precision(blinks, blinks, 1, THRESHOLDS), outcomes(blinks, blinks, THRESHOLDS)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (ap == 100).all()
    assert not kinds.any()
    assert peak < 1000 * len(blinks)
