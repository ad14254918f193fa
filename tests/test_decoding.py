import math
from dataclasses import replace
from unittest.mock import patch

import numpy as np
from builders import decoding, rows_of, segments
from hypothesis import given
from hypothesis import settings as with_settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mgca.decoding import nms
from mgca.decoding.decode import decode
from mgca.decoding.evidence import Evidence
from mgca.decoding.nms import suppress
from mgca.decoding.paper import Route, mil_scores, route, softmax
from mgca.features.streams import Stream
from mgca.features.text import ClassTexts
from mgca.io.clock import Clock
from mgca.model.proposals import Proposals

ALL, NOVEL = np.arange(4), np.arange(1, 4)
WEIGHTS = np.exp([0, -1, -30])  # the video scores of classes 1, 2 and 3 are 0.30, 0.29 and 0
FIRST, SECOND, _ = WEIGHTS / WEIGHTS.sum()


def proposals(*rows, classifier=True, predictor=True):
    """From (start, end, actionness, APS, base probability)."""
    start, end, actionness, aps, probability = np.array(rows, dtype=float).T
    zeros = np.zeros((len(rows), 1), dtype=int)
    heads = aps[:, None][:, :predictor], zeros[:, :classifier], probability[:, None][:, :classifier]
    return Proposals(zeros[:, 0], start, end, actionness, *heads)


def evidence(found, single=None):
    """A video of 16 seconds: 4 each of base class 0, novel classes 1 and 2, and nothing."""
    frames = np.repeat(np.diag([0.9, 0.3, 0.29, 0]), 4, axis=0).astype("f4")
    texts = ClassTexts(
        tuple("abcd"),
        "synthetic",
        np.eye(4) if single is None else single,
        np.eye(4),
        np.eye(4),
        *np.full((2, 1, 4), 0.1),
        np.zeros((4, 6)),
    )
    shapes = {"down.weight": (2, 4), "down.bias": 2, "up.weight": (4, 2), "up.bias": 4}
    identity = {name: np.zeros(shape) for name, shape in shapes.items()}
    return Evidence(found, [Stream(frames, Clock(0.5, 1))], np.array([16.0]), texts, identity, np.array([0]))


def decoded(found, vocabulary, single=None, **settings):
    """(label, start, end, score), best first."""
    return rows_of(decode(evidence(found, single), vocabulary, decoding(**settings)))[:, 1:]


def test_routing_by_hand_with_values_on_the_thresholds():
    rows = [(0, 1, 1, 0.49, 0.9), (0, 1, 1, 0.5, 0.6), (0, 1, 1, 0.9, 0.59)]
    dropped, base, novel = Route
    assert route(proposals(*rows), 0.5, 0.6).tolist() == [dropped, base, novel]
    assert route(proposals(*rows, predictor=False), 1, 0.6).tolist() == [base, base, novel]
    assert route(proposals(*rows, classifier=False), 0.5, 0).tolist() == [dropped, novel, novel]


def test_a_video_score_is_the_mean_of_the_top_eighth_of_frames():
    frames = np.arange(23.0)[None, :, None]
    assert mil_scores(frames, np.array([[1.0], [-1]])).tolist() == [21.5, -0.5]
    assert mil_scores(frames[:, :3], np.array([[1.0]])).tolist() == [2]


def test_a_class_reads_each_frame_by_its_own_best_tile():
    tiles = np.array([[[1.0, 0]] * 2, [[0, 0.5]] * 2])
    assert mil_scores(tiles, np.eye(2)).tolist() == [1, 0.5]


def test_softmax_by_hand():
    assert_allclose(softmax(1000 + np.log([[1.0, 5, 2]])), [[1 / 8, 5 / 8, 2 / 8]])


def test_open_vocabulary_by_hand():
    found = proposals(
        (0, 4, 0.1, 0.9, 0.8), (4, 8, 0.7, 0.6, 0.2), (8, 12, 0.9, 0.8, 0.1), (12, 16, 1, 0.4, 1)
    )
    expected = [(0, 0, 4, 0.8 * 0.9), (1, 4, 8, 0.7 * 0.6 * FIRST), (2, 8, 12, 0.9 * 0.8 * SECOND)]
    assert_allclose(decoded(found, ALL), expected, rtol=1e-5)


def test_the_fine_step_chooses_among_the_coarse_classes_alone():
    found = proposals((8, 12, 0.5, 1, 0), classifier=False, predictor=False)
    assert_allclose(decoded(found, NOVEL, n_coarse=1), [(1, 8, 12, 0.5 * FIRST)], rtol=1e-5)


def test_without_the_fine_step_a_proposal_gets_every_coarse_class():
    found = proposals((8, 12, 0.5, 1, 0), classifier=False, predictor=False)
    expected = [(1, 8, 12, 0.5 * FIRST), (2, 8, 12, 0.5 * SECOND)]
    assert_allclose(decoded(found, NOVEL, fine=False), expected, rtol=1e-5)


def test_without_a_classifier_base_classes_are_named_by_text():
    assert_allclose(decoded(proposals((0, 4, 0.5, 1, 0), classifier=False), ALL), [(0, 0, 4, 0.5)], rtol=1e-5)


def test_the_fine_step_uses_the_projection():
    plain = evidence(proposals((4, 8, 1, 1, 0)))
    biased = replace(plain, projection=plain.projection | {"up.bias": np.eye(4)[2]})
    assert [decode(given, NOVEL, decoding()).label[0] for given in (plain, biased)] == [1, 2]


def test_the_single_template_is_its_own_text():
    found, swapped = proposals((4, 8, 1, 1, 0), classifier=False), np.eye(4)[[0, 3, 2, 1]]
    assert [decoded(found, NOVEL, swapped, text=text)[0, 0] for text in ("fused", "single")] == [1, 3]


def test_detections_are_clipped_to_the_video():
    assert_allclose(decoded(proposals((-3, 20, 1, 1, 0.9), (17, 19, 1, 1, 0.9)), ALL)[:, 1:3], [(0, 16)])


def test_the_authors_decoding_by_hand():
    # The third proposal is half class 1 and half class 2, so its two similarities are close.
    found = proposals(
        (4, 6, 0.9, 1, 0), (10, 12, 0.8, 1, 0), (6, 10, 0.6, 1, 0), classifier=False, predictor=False
    )
    expected = [
        (1, 4, 6, 0.9 * 0.3),
        (1, 6, 10, 0.6 * 0.3),
        (2, 10, 12, 0.8 * 0.29 / 2),
        (2, 6, 10, 0.6 * 0.29 / 4),
    ]
    assert_allclose(decoded(found, NOVEL, decoder="authors"), expected, rtol=1e-5)


def test_soft_nms_and_voting_by_hand():
    candidates = segments((0, 0, 0, 10, 0.9), (0, 0, 2, 10, 0.6), (0, 1, 0, 10, 0.5), (1, 0, 0, 10, 0.4))
    voted = 2 * 0.6 / 1.5
    expected = [
        (0, 0, voted, 10, 0.9),
        (0, 1, 0, 10, 0.5),
        (0, 0, voted, 10, 0.6 * math.exp(-(0.8**2) / 0.5)),
        (1, 0, 0, 10, 0.4),
    ]
    assert_allclose(rows_of(suppress(candidates, decoding())), expected)


def plain_soft_nms(rows, settings):
    def overlap(a, b):
        return max(0, min(a[3], b[3]) - max(a[2], b[2])) / (max(a[3], b[3]) - min(a[2], b[2]))

    rows = [row for row in rows if row[4] >= settings.min_score]
    scores, kept = {index: row[4] for index, row in enumerate(rows)}, []
    while scores and max(scores.values()) >= settings.min_score:
        index = max(scores, key=scores.get)
        best, score = rows[index], scores.pop(index)
        voters = [row for row in rows if row[:2] == best[:2] and overlap(row, best) >= settings.voting_tiou]
        bounds = np.average([row[2:4] for row in voters], axis=0, weights=[row[4] for row in voters])
        if sum(row[0] == best[0] for row in kept) < settings.max_detections:
            kept.append((*best[:2], *bounds, score))
        for other in scores:
            if rows[other][:2] == best[:2]:
                scores[other] *= math.exp(-(overlap(rows[other], best) ** 2) / settings.nms_sigma)
    return np.array(sorted(kept, key=lambda row: row[0])).reshape(-1, 5)


@given(st.integers(0, 10**6), st.integers(0, 60), st.integers(1, 30), st.sampled_from([0.001, 0.2]))
def test_soft_nms_equals_a_plain_loop(seed, count, limit, least):
    piece, band = (1, 4) if seed % 2 else (nms._CHUNK_FACTOR, nms._MIN_BAND_SIZE)
    rng = np.random.default_rng(seed)
    starts = rng.uniform(0, 10, count)
    rows = [
        (rng.integers(3), rng.integers(2), start, start + rng.uniform(0.1, 8), rng.random())
        for start in starts
    ]
    settings = decoding(max_detections=limit, min_score=least)
    with patch.multiple(nms, _CHUNK_FACTOR=piece, _MIN_BAND_SIZE=band):
        assert_allclose(rows_of(suppress(segments(*rows), settings)), plain_soft_nms(rows, settings))


def random_proposals(rng, count, **heads):
    """Some are empty, and some reach or lie outside the video. Scores often fall on a threshold."""
    start = rng.uniform(-10, 25, count)
    end = start + rng.choice([0, 1e-7, 0.3, 5, 40], count)
    return proposals(*zip(start, end, *rng.integers(0, 11, (3, count)) / 10, strict=True), **heads)


TENTHS = st.integers(0, 10).map(lambda tenths: tenths / 10)
HEADS = st.fixed_dictionaries({"classifier": st.booleans(), "predictor": st.booleans()})
SETTINGS = st.fixed_dictionaries(
    {"lambda_base": TENTHS, "lambda_retain": TENTHS, "n_coarse": st.integers(1, 5)}
    | {"decoder": st.sampled_from(["paper", "fusion", "authors", "clip"]), "fine": st.booleans()}
)


@with_settings(max_examples=300)
@given(st.integers(0, 10**6), st.integers(1, 40), HEADS, SETTINGS, st.sampled_from([ALL, NOVEL, ALL[:1]]))
def test_every_detection_is_inside_its_video_and_starts_before_it_ends(
    seed, count, heads, chosen, vocabulary
):
    found = random_proposals(np.random.default_rng(seed), count, **heads)
    for label, start, end, score in decoded(found, vocabulary, **chosen):
        assert 0 <= start < end <= 16
        assert 0 <= score <= 1 + 1e-6
        assert label in vocabulary


@given(st.integers(0, 10**6), HEADS, TENTHS, TENTHS)
def test_routing_puts_each_proposal_in_exactly_one_place(seed, heads, lambda_retain, lambda_base):
    found = random_proposals(np.random.default_rng(seed), 30, **heads)
    for row, place in enumerate(route(found, lambda_retain, lambda_base)):
        dropped = heads["predictor"] and found.presence[row, 0] < lambda_retain
        base = not dropped and heads["classifier"] and found.base_probability[row, 0] >= lambda_base
        novel = not dropped and not base
        assert [place == one for one in Route] == [dropped, base, novel]


def by_the_authors(*rows):
    """From (start, end, actionness)."""
    found = proposals(*[(*row, 1, 0) for row in rows], classifier=False, predictor=False)
    return decoded(found, NOVEL, decoder="authors")


def test_the_authors_name_a_proposal_by_the_frames_that_it_had_before_voting():
    # Before, it holds frames 6 and 7 of class 1, and 8 and 9 of class 2. After, it would hold frame 10 too.
    found = by_the_authors((6, 10.4, 0.6), (6, 12, 0.4))
    end, lowered = 10.4 * 0.6 + 12 * 0.4, 0.4 * math.exp(-((4.4 / 6) ** 2) / 0.5)
    expected = [(1, 6, end, 0.6 * 0.3), (2, 6, end, 0.6 * 0.29 / 4), (2, 6, end, lowered * 0.29 / 2)]
    assert_allclose(found, expected, rtol=1e-5)


def test_the_authors_round_bounds_down_to_frames_and_give_both_classes_where_none_is_left():
    assert by_the_authors((7.9, 8.9, 0.5))[:, 0].tolist() == [1]  # frame 7 alone
    assert by_the_authors((4.1, 4.9, 0.5))[:, 0].tolist() == [1, 2]


def test_the_authors_let_a_proposal_below_min_score_vote():
    found = by_the_authors((4, 8, 0.0015), (4, 7, 0.0005))
    assert_allclose(found, [(1, 4, 7.75, 0.0015 * 0.3)], rtol=1e-5)
