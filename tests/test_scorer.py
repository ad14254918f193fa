"""Spans, the probe, and the decoders that scan a video: `clip`, `fusion` and the baselines."""

from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from builders import decoding, params, rows_of, segments
from numpy.testing import assert_allclose
from test_stored import stored

from mgca.config.settings import NO_LIMIT, SpanFeature
from mgca.decoding import scan, votes
from mgca.decoding.decode import decode
from mgca.decoding.evidence import Evidence
from mgca.decoding.weights import BIASES, SCALES, WEIGHTS
from mgca.detect.answers import DEFAULT_THRESHOLD, suppress_overlaps
from mgca.detect.model_file import ModelFile
from mgca.features import spans as spans_module
from mgca.features.kinds import KIND_EXAMPLES, predict_kinds
from mgca.features.spans import Spans, Track, sliding_windows
from mgca.features.streams import Stream
from mgca.features.text import ClassTexts, unit
from mgca.io.clock import Clock
from mgca.model.proposals import Proposals
from mgca.segments import tiou
from mgca.training.probe import LabelledVideo, fit_probe

AXES = np.eye(6, dtype="f4")
NOTHING = 4
# The first background prompt fits an empty frame, and the others fit every frame more or less.
BACKGROUND = np.vstack([AXES[NOTHING], np.linspace(-0.05, 0.05, 99, dtype="f4")[:, None] * AXES[5]])
TRAVEL, DOWN, UP, CHANGE, STATE, ACTIVITY = np.eye(6, dtype="f4")
TEXTS = ClassTexts(
    tuple("abcd"), "synthetic", *[AXES[:4]] * 3, BACKGROUND, BACKGROUND, np.tile(ACTIVITY, (4, 1))
)
STILL, PASSING, SINKING, RISING, STIRRING = (0, 0, 0), (1, -0.9, 0), (1, 0, 0.9), (1, 0, -0.9), (1, 0, 0)


def spans(*bounds):
    return Spans(*np.array(bounds, dtype=float).T)


def stream(seconds, strength=0.15, motion=None):
    """`seconds` says which axis each second leans to. Like CLIP's, all frames are much alike.

    `motion` gives each second's summary of flow.
    """
    flow = motion and Stream(np.repeat(np.float32(motion), 16, axis=0), Clock(1 / 32, 1 / 16))
    return Stream(unit(strength * AXES[np.repeat(seconds, 4)] + AXES[5]), Clock(0.125, 0.25), motion=flow)


def evidence_of(image, found=None, probe=None, texts=TEXTS):
    """With a probe, class 0 is base."""
    duration, base = np.array([len(image.values) / 4]), np.arange(1 if probe else 0)
    return Evidence(found or Proposals.none(), [image], duration, texts, {}, base, probe)


def answers(evidence, asked, decoder="clip", cut=DEFAULT_THRESHOLD, **keys):
    """(label, start, end, score), best first."""
    settings = decoding(decoder=decoder, voting_tiou=0.9, max_detections=NO_LIMIT, **keys)
    found = suppress_overlaps(decode(evidence, np.array(asked), settings))
    return rows_of(found[found.score >= cut])[:, 1:]


def test_the_scorer_has_two_dozen_weights_and_each_feature_has_its_ablation():
    assert len(WEIGHTS) + len(SCALES) + len(BIASES) <= 24
    rows = params().declared.tables["improvements"].rows
    ablated = {name for row in rows for name in row.get("without", ())}
    assert set(WEIGHTS) == set(get_args(SpanFeature)) < ablated


def test_a_mean_counts_parts_of_steps_and_nothing_outside():
    track = Track(np.array([[1], [2], [6]], "f4"), Clock(0.5, 1))
    assert_allclose(track.mean(spans((0.5, 2), (-4, 1), (0, 9), (7, 8)))[:, 0], [5 / 3, 1, 3, 6])


def test_windows_cover_every_length_and_grow_with_the_video_in_proportion():
    windows, rng = sliding_windows(3600, 0.25), np.random.default_rng(0)
    assert len(windows) < 4 * 14400
    for length in (1, 2.25, 12.5, 300, 3500):
        start = rng.integers(4 * (3600 - length)) / 4
        assert tiou(windows.start, windows.end, start, start + length).max() > 0.7


def test_a_name_s_kind_follows_the_examples_that_it_is_near():
    phrases = ["running", "kneeling down", "getting up", "opening a gate", "kneeling", "cooking"]
    examples = np.eye(len(KIND_EXAMPLES))
    features = examples[list(map(KIND_EXAMPLES.index, phrases))]
    assert_allclose(predict_kinds(phrases, features, examples), np.eye(6), atol=0.15)


def test_words_give_a_direction_that_the_text_features_miss():
    examples = np.eye(len(KIND_EXAMPLES))
    kinds = predict_kinds(["zorbing down", "Zorbing up"], np.tile(examples.mean(axis=0), (2, 1)), examples)
    assert kinds.argmax(axis=1).tolist() == [1, 2]


def test_clip_alone_finds_each_name_where_it_is_and_an_absent_one_nowhere():
    shown = evidence_of(stream([NOTHING] * 3 + [1] * 4 + [NOTHING] * 3 + [2] * 2 + [NOTHING] * 2))
    assert_allclose(sorted(answers(shown, [1, 2, 3])[:, :3].tolist()), [(1, 3, 7), (2, 10, 12)], atol=0.3)


def test_actions_overlap_and_a_name_does_not_depend_on_others():
    both = stream([NOTHING] * 3 + [1] * 4 + [NOTHING] * 3).values.copy()
    both[12:28, 2] = both[12:28, 1]
    shown = evidence_of(Stream(unit(both), Clock(0.125, 0.25)))
    assert sorted(answers(shown, [1, 2])[:, 0]) == [1, 2]
    assert_allclose(answers(shown, [1]), answers(shown, [0, 1, 3]), atol=1e-3)


@pytest.mark.parametrize("seconds", [1, 3, 300])
def test_an_action_of_any_length_is_found_whole(seconds):
    [found] = answers(evidence_of(stream([NOTHING] * 400 + [1] * seconds + [NOTHING] * 400)), [1])
    assert_allclose(found[1:3], [400, 400 + seconds], atol=0.15 * seconds)


@pytest.mark.parametrize("steps", [1, 2, 40, 2000])
def test_an_action_may_fill_its_video(steps):
    image = Stream(stream([1]).values[[0] * steps], Clock(0.125, 0.25))
    assert_allclose(answers(evidence_of(image), [1, 2])[:, :3], [(1, 0, steps / 4)], atol=steps / 40)


def test_a_long_video_gives_every_instance():
    assert len(answers(evidence_of(stream(([1] * 2 + [NOTHING] * 2) * 900)), [1])) == 900


def test_a_score_does_not_depend_on_the_recording_s_length():
    def best(padding):
        seconds = [NOTHING] * 20 + [1] * 4 + [NOTHING] * padding
        motion = [STIRRING if axis == 1 else STILL for axis in seconds]
        return answers(evidence_of(stream(seconds, motion=motion)), [1, 2])

    assert len(best(20)) == 1
    assert_allclose(best(3600), best(20), atol=1e-5)


def test_a_lasting_name_does_not_gain_as_its_span_grows():
    scores = [answers(evidence_of(stream([1] * seconds, 0.07)), [1], cut=0)[0, 3] for seconds in (120, 3600)]
    assert 0.01 < scores[0] < 0.99
    assert scores[1] == pytest.approx(scores[0], abs=0.02)


def test_the_scale_of_an_encoder_s_cosines_does_not_matter():
    image = stream([NOTHING] * 3 + [1] * 4 + [NOTHING] * 3, 0.1)
    names, background = 0.3 * AXES[:4], 0.3 * BACKGROUND
    other = replace(TEXTS, fused=names + 0.2 * AXES[5], fused_background=background + 0.2 * AXES[5])
    usual, scaled = (answers(evidence_of(image, texts=one), [1, 2], cut=0.01) for one in (TEXTS, other))
    assert len(usual)
    assert_allclose(scaled, usual, atol=1e-3)


@pytest.mark.parametrize(
    ("kind", "fitting", "other"),
    [
        (STATE, STILL, STIRRING),
        (ACTIVITY, STIRRING, STILL),
        (TRAVEL, PASSING, STIRRING),
        (DOWN, SINKING, RISING),
        (UP, RISING, SINKING),
    ],
    ids=["state", "activity", "travel", "down", "up"],
)
def test_of_two_stretches_that_look_the_same_a_name_takes_the_one_that_moves_like_it(kind, fitting, other):
    def best_start(first, second, **keys):
        seconds = [NOTHING] * 20 + [1] * 2 + [NOTHING] * 40 + [1] * 2 + [NOTHING] * 20
        motion = [STILL] * 20 + [first] * 2 + [STILL] * 40 + [second] * 2 + [STILL] * 20
        texts = replace(TEXTS, kinds=np.tile(kind, (4, 1)))
        return answers(evidence_of(stream(seconds, motion=motion), texts=texts), [1], cut=0, **keys)[0, 1]

    assert [best_start(fitting, other), best_start(other, fitting)] == pytest.approx([20, 62], abs=0.5)
    assert best_start(fitting, other, without=("motion",)) == best_start(other, fitting, without=("motion",))


@pytest.mark.parametrize(("kind", "motion"), [(ACTIVITY, STIRRING), (TRAVEL, STIRRING), (STATE, STILL)])
def test_a_name_is_found_by_its_look_where_motion_never_changes(kind, motion):
    image = stream([NOTHING] * 10 + [1] * 10 + [NOTHING] * 10, motion=[motion] * 30)
    shown = evidence_of(image, texts=replace(TEXTS, kinds=np.tile(kind, (4, 1))))
    assert_allclose(answers(shown, [1, 2])[:, :3], [(1, 10, 20)], atol=1)


def test_an_absent_activity_is_not_found_where_something_else_moves_in_an_idle_scene():
    seconds, motion = [NOTHING] * 60 + [1] * 3 + [NOTHING] * 60, [STILL] * 60 + [STIRRING] * 3 + [STILL] * 60
    assert answers(evidence_of(stream(seconds, motion=motion)), [1, 2])[:, 0].tolist() == [1]


def test_each_name_uses_its_best_tile():
    action, empty = stream([NOTHING] * 2 + [1] * 3 + [NOTHING] * 2), stream([NOTHING] * 7)
    tiles = np.stack([empty.values, empty.values, action.values], axis=1)
    wide = Stream(unit(tiles.mean(axis=1)), action.clock, tiles)
    assert_allclose(answers(evidence_of(wide), [1]), answers(evidence_of(action), [1]), atol=0.05)


def fitted(seconds, *instances, classes=1):
    truth = segments(*((0, label, start, end, 1) for label, start, end in instances))
    return fit_probe(lambda: [LabelledVideo(stream(seconds), len(seconds), truth)] * 5, classes, None)


def test_the_probe_s_statistics_by_hand():
    probe = fitted([0] * 4 + [1] * 6, (0, 0, 4), (1, 4, 6), (0, 5, 9), classes=2)
    assert_allclose(np.exp(probe.log_seconds), [4, 2], rtol=1e-6)
    assert_allclose([probe.exclusive, probe.adjoining], [[8 / 9], [1 / 3]])


def test_the_probe_tells_an_action_from_its_reverse():
    probe = fitted([1] * 3 + [2] * 3 + [1] * 3, (0, 2.5, 3.5), (1, 5.5, 6.5), classes=2)
    scores, clock = probe.scores(stream([2] * 5 + [1] * 2 + [2] * 4), 11)
    assert_allclose(clock.seconds(scores[:, 0].argmax(axis=0)), [7, 5], atol=0.5)


def test_the_probe_learns_classes_that_differ_only_in_motion():
    def shown(first, second):
        return stream([1] * 11, motion=[STILL] * 3 + [first] + [STILL] * 3 + [second] + [STILL] * 3)

    truth = segments((0, 0, 3, 4), (0, 1, 7, 8))
    probe = fit_probe(lambda: [LabelledVideo(shown(SINKING, RISING), 11, truth)], 2, rate=8)
    scores, clock = probe.scores(shown(RISING, SINKING), 11)
    assert_allclose(clock.seconds(scores[:, 0].argmax(axis=0)), [7.5, 3.5], atol=0.5)


def proposed(*rows):
    """From (start, end, actionness, probability of the base class)."""
    start, end, actionness, probability = np.array(rows, dtype="f4").T
    video = np.zeros(len(rows), dtype=np.int64)
    return Proposals(
        video, start, end, actionness, np.ones((len(rows), 1)), video[:, None], probability[:, None]
    )


APART = fitted([NOTHING] * 3 + [0] * 3 + [NOTHING] * 3, (0, 3, 6))


def test_a_trained_name_takes_the_detector_s_bounds():
    shown = evidence_of(
        stream([NOTHING] * 5 + [0] * 3 + [NOTHING] * 5), proposed((5.1, 8.1, 0.9, 0.9)), APART
    )
    assert_allclose(answers(shown, [0, 1], "fusion")[:, :3], [(0, 5.1, 8.1)], atol=0.1)


def test_a_trained_name_that_means_nothing_to_clip_is_found():
    image, found = stream([NOTHING] * 5 + [0] * 3 + [NOTHING] * 5), proposed((5, 8, 0.9, 0.9))
    for code in (AXES[3], -AXES[5]):
        shown = evidence_of(image, found, APART, replace(TEXTS, fused=np.vstack([code, AXES[1:4]])))
        assert_allclose(answers(shown, [0], "fusion")[:, :3], [(0, 5, 8)], atol=0.1)


@pytest.mark.parametrize("found", [(0, 1, 0.01, 0), (5, 8, 0.9, 0.9)], ids=["missed", "mislabelled"])
def test_a_new_name_that_clip_sees_is_found_whatever_the_detector_says(found):
    shown = evidence_of(stream([NOTHING] * 5 + [1] * 3 + [NOTHING] * 5), proposed(found), APART)
    assert_allclose(answers(shown, [1], "fusion")[:, :3], [(1, 5, 8)], atol=0.5)


def test_a_base_class_excludes_a_new_name_unless_classes_overlap_or_they_are_synonyms():
    image, found = stream([NOTHING] * 2 + [0] * 8 + [NOTHING] * 2), proposed((2, 6, 0.9, 0.9))

    def start(cosine, asked, probe=APART):
        fused = AXES[:4].copy()
        fused[1] = cosine * AXES[0] + (1 - cosine**2) ** 0.5 * AXES[1]
        rows = answers(evidence_of(image, found, probe, replace(TEXTS, fused=fused)), asked, "fusion", cut=0)
        return rows[rows[:, 0] == 1][0, 1]

    assert min(start(0.5, [1]), start(0.95, [0, 1])) > 5
    assert max(start(0.95, [1]), start(0.5, [1], replace(APART, exclusive=np.zeros(1)))) < 3


def test_the_batch_size_changes_nothing(monkeypatch):
    rng = np.random.default_rng(0)
    image = Stream(unit(rng.normal(0, 0.05, (300, 6)).astype("f4") + AXES[5]), Clock(0.125, 0.25))
    shown = evidence_of(image, proposed((5, 8, 0.9, 0.9), (40, 50, 0.5, 0.2)), APART)
    whole = answers(shown, [0, 1, 2, 3], "fusion", cut=0.1)
    for module, name in (
        (scan, "_SCORES_PER_BATCH"),
        (spans_module, "_CELLS_IN_CACHE"),
        (spans_module, "_ROWS_PER_BLOCK"),
        (votes, "_SPANS_PER_BATCH"),
    ):
        monkeypatch.setattr(module, name, 100)
    monkeypatch.setattr(scan, "_MIN_NAMES_PER_BATCH", 1)
    assert_allclose(answers(shown, [0, 1, 2, 3], "fusion", cut=0.1), whole, atol=1e-3)


def test_a_model_file_holds_its_probe(tmp_path):
    replace(ModelFile.load(stored("model", 2)), probe=APART).save(tmp_path / "model")
    for name, value in vars(ModelFile.load(tmp_path / "model").probe).items():
        assert_allclose(value, getattr(APART, name))


@pytest.mark.parametrize("classifier", [True, False])
def test_a_model_with_no_probe_finds_trained_and_new_names(classifier):
    found = proposed((5, 8, 0.9, 0.9), (13, 16, 0.3, 0.01))
    if not classifier:
        found = replace(
            found, base_class=found.base_class[:, :0], base_probability=found.base_probability[:, :0]
        )
    image = stream([NOTHING] * 5 + [0] * 3 + [NOTHING] * 5 + [1] * 3 + [NOTHING] * 5)
    shown = replace(evidence_of(image, found, APART), probe=None)
    assert_allclose(
        sorted(answers(shown, [0, 1, 2], "fusion")[:, :3].tolist()), [(0, 5, 8), (1, 13, 16)], atol=0.5
    )


@pytest.mark.parametrize("decoder", ["paper", "authors", "fusion"])
def test_an_open_set_question_has_no_limit_and_finds_no_absent_name(decoder):
    found = proposed(*((start, start + 2, 0.9, 0.9) for start in range(0, 400, 4)))
    shown = evidence_of(stream(([0] * 2 + [NOTHING] * 2) * 100), found, APART)
    found = suppress_overlaps(
        decode(shown, np.arange(2), decoding(decoder=decoder, max_detections=30).for_open_set())
    )
    assert found.label[found.score >= DEFAULT_THRESHOLD].tolist() == [0] * 100


def test_a_short_list_drops_what_repeats_a_better_detection():
    found = segments(
        (0, 0, 0, 10, 0.9), (0, 0, 2, 3, 0.8), (0, 1, 0, 10, 0.7), (0, 0, 9, 14, 0.6), (0, 0, 0, 60, 0.5)
    )
    assert suppress_overlaps(found).score.tolist() == [0.9, 0.7, 0.6]


def test_the_baselines_by_hand():
    shown = evidence_of(stream([0] * 2 + [1] * 2 + [0] * 4, strength=1))
    cosine = (0.75 - 0.25) / 2 / np.linalg.norm([0.75, 0.25, 1])
    expected = [(0, 0, 8, (1 + cosine) / 2), (1, 0, 8, (1 - cosine) / 2)]
    assert_allclose(answers(shown, [0, 1], "whole_video", cut=0), expected, rtol=1e-6)
    assert_allclose(
        sorted(answers(shown, [0, 1], "plain_windows", cut=0.9).tolist()),
        [(0, 0, 2, 1), (0, 4, 8, 1), (1, 2, 4, 1)],
    )
    assert_allclose(answers(shown, [0, 1], "random"), answers(shown, [0, 1], "random"))
