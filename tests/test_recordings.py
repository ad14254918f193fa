"""A recording of hours must work as its clips would: in training, in the test set and in decoding."""

import os
import subprocess
import sys
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import torch
from builders import ROOT, SYNTHETIC, decoding, params, segments, synthetic_store, video
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mgca.config.settings import NO_LIMIT
from mgca.data.copies import find_exact_copies, without_copies
from mgca.data.dataset import Dataset
from mgca.data.findings import Findings
from mgca.data.splits import Split, make_split
from mgca.data.subsets import draw_subsets, hold_out
from mgca.decoding import nms, scan
from mgca.features.spans import sliding_windows
from mgca.model.files import load_detector
from mgca.run.job import Worker
from mgca.segments import Segments, tiou
from mgca.training.batches import Samples
from mgca.training.detector import DetectorTraining
from mgca.training.inference import propose
from mgca.training.sizing import print_sizes, resolve_auto
from mgca.training.trainer import limit_cpu_threads
from mgca.training.training_set import make_training_set


def recording(name, duration, every, labels="ab", subset="train"):
    """An instance of 4 seconds in the middle of each period of `every` seconds."""
    starts = np.arange(every / 2 - 2, duration, every).tolist()
    instances = [(labels[at % len(labels)], start, start + 4) for at, start in enumerate(starts)]
    return video(name, subset, duration, *instances)


def training(videos, tmp_path, **keys):
    """Under `custom`, at one step a second."""
    dataset = Dataset(classes=("a", "b"), videos=tuple(videos))
    model = params({"dataset": "custom", "models.main.ov": keys}).models["main"]["ov"]
    return resolve_auto(
        model, make_training_set(dataset, make_split(dataset), synthetic_store(tmp_path / "index", dataset))
    )


@pytest.mark.parametrize("files", [1, 4, 160])
def test_the_length_of_training_follows_the_labels_and_not_the_files(files, tmp_path, capsys):
    print_sizes([training([recording(f"v{n}", 160 * 128 / files, 16) for n in range(files)], tmp_path)])
    assert "epochs 40, crops in an epoch 160, training steps 800" in capsys.readouterr().out


def test_a_tiny_set_gets_the_floor_with_its_share_of_warm_up(tmp_path):
    schedule = training([recording("v", 30, 10)], tmp_path)[0].schedule
    assert (schedule.epochs, schedule.warmup_epochs) == (400, 50)


def test_a_stated_number_of_epochs_takes_one_crop_of_each_video(tmp_path):
    model, shown = training([recording("v", 5000, 16)], tmp_path, epochs=7)
    assert (model.schedule.epochs, shown.crops_per_epoch) == (7, 1)


@pytest.mark.parametrize(("name", "epochs"), [("thumos14", 35), ("activitynet", 15)])
def test_the_benchmarks_keep_the_paper_s_schedule(name, epochs):
    model = params({"dataset": name}).models["main"]["ov"]
    assert (model.schedule.epochs, model.auto) == (epochs, ())


def test_each_epoch_shows_every_rare_action_whole_and_as_much_background(tmp_path):
    model, shown = training([recording("v", 128 * 300, 128 * 30 + 7)], tmp_path)
    samples, rng, background = Samples(shown, model.network, 0), np.random.default_rng(0), set()
    for _ in range(5):
        crops = [samples.at(place, rng).crop(128, rng) for place in samples.epoch]
        assert [len(crop.labels) for crop in crops] == [1] * 10 + [0] * 10
        for crop in crops[:10]:
            first, last = crop.bounds[0]
            assert crop.features[round((first + last) / 2), crop.labels[0]] > 0.5
        background |= {crop.features.data_ptr() // 4096 for crop in crops[10:]}
    assert len(background) > 20


def test_rare_actions_in_hours_of_background_are_learned(tmp_path):
    videos = [recording("v", 3 * 3600, 900), recording("new", 3600, 600, subset="test")]
    model, shown = training(videos, tmp_path, width=16, batch_size=4, bf16=False, learning_rate=0.005)
    DetectorTraining(model, shown).make(tmp_path / "model", Worker())
    detector = load_detector(tmp_path / "model", SYNTHETIC, "cpu")
    found = propose(detector, shown.store.stream(videos[1], "video"), 3600, 0)
    labelled = Segments(
        found.video, found.base_class[:, 0], found.start, found.end, found.base_probability[:, 0]
    )
    best = nms.suppress(labelled, decoding())[:6]
    best = best[np.argsort(best.start)]
    assert best.label.tolist() == [0, 1] * 3
    assert tiou(best.start, best.end, np.arange(298, 3600, 600), np.arange(302, 3600, 600)).min() > 0.5


def test_a_stretch_reads_its_own_steps_on_its_own_clock(tmp_path):
    whole = recording("v", 100, 10)
    store = synthetic_store(tmp_path / "index", Dataset(classes=("a", "b"), videos=(whole,)), fps=2)
    part = store.image(whole.stretch(10, 60, []).stretch(10.1, 20, []))
    assert_array_equal(part.values, store.image(whole).values[40:60])
    assert part.clock.offset == pytest.approx(20.25 - 20.1)
    assert len(store.image(whole.stretch(99.9, 100, [])).values) == 1


def test_one_recording_is_divided_in_time_with_a_margin_and_every_class_on_both_sides():
    # As people record: one action many times, and then the next.
    whole = video("v", "train", 900, *(("abc"[at // 30], 10 * at + 3, 10 * at + 7) for at in range(90)))
    parts = hold_out([whole], 0.3, 0)
    assert sum(len(part.instances) for part in parts) == 90
    for subset, count in (("train", 63), ("test", 27)):
        instances = [one for part in parts if part.subset == subset for one in part.instances]
        assert ({one.label for one in instances}, len(instances)) == (set("abc"), pytest.approx(count, abs=5))
    for before, after in pairwise(parts):
        assert before.subset != after.subset
        assert after.start - before.start - before.duration == pytest.approx(5)


@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(6, 60), st.sampled_from([20, 300, 7200]))
def test_held_out_stretches_never_touch_and_hold_only_true_instances(seed, files, count, duration):
    rng, videos = np.random.default_rng(seed), {}
    for name in "abcd"[:files]:
        starts = rng.uniform(0, duration * 0.9, count)
        ends = starts + rng.uniform(0.01, 0.1, count) * duration / count**0.5
        videos[name] = video(
            name, "train", duration, *zip(rng.choice(list("xyz"), count), starts, ends, strict=True)
        )
    parts = hold_out(list(videos.values()), 0.3, seed)
    assert {part.subset for part in parts if part.instances} == {"train", "test"}
    for before, after in pairwise(parts):
        assert before.name != after.name or before.start + before.duration < after.start
    for part in parts:
        seen = [(one.label, one.start + part.start, one.end + part.start) for one in part.instances]
        true = [
            (one.label, max(one.start, part.start), min(one.end, part.start + part.duration))
            for one in videos[part.name].instances
            if one.end > part.start + 1e-9 and one.start < part.start + part.duration - 1e-9
        ]
        assert [one[0] for one in seen] == [one[0] for one in true]
        assert_allclose([one[1:] for one in seen], [one[1:] for one in true], atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("layout", ["in turn", "a recording each", "one small"])
def test_classes_that_are_recorded_apart_are_each_trained_and_tested(layout, seed):
    in_turn = (("abcdefghij"[at // 20], 18 * at + 1, 18 * at + 6) for at in range(200))
    videos = {
        "in turn": [video("v", "train", 3600, *in_turn)],
        "a recording each": [recording(name, 3600, 36, name) for name in "abcdefg"],
        "one small": [recording("a", 3600, 9, "a"), recording("b", 3600, 90, "b")],
    }[layout]
    counts = Counter(
        (one.label, part.subset) for part in hold_out(videos, 0.3, seed) for one in part.instances
    )
    for label in {one.label for whole in videos for one in whole.instances}:
        assert 0.1 < counts[label, "test"] / (counts[label, "train"] + counts[label, "test"]) < 0.55


@pytest.mark.parametrize("seed", range(12))
def test_of_two_copies_of_a_recording_no_stretch_is_tested_that_the_other_trains(seed):
    videos = [
        recording(name, 600, 30).model_copy(update={"digest": "ab" if name in "ab" else name})
        for name in "abcd"
    ]
    dataset = Dataset(classes=("a", "b"), videos=hold_out(videos, 0.3, seed))
    left = [
        one
        for one in without_copies(dataset, find_exact_copies(dataset), Findings()).videos
        if one.digest == "ab"
    ]
    assert left
    assert len({one.name for one in left}) == 1 or len({one.subset for one in left}) == 1


def test_a_network_that_resizes_videos_is_given_whole_ones():
    resized = {"datasets.custom.network.resize_steps": 192}
    assert [params({"dataset": "custom"} | keys).layout.stretches for keys in ({}, resized)] == [True, False]
    assert [one.cut_from for one in hold_out([recording(name, 600, 10) for name in "ab"], 0.3, 0, False)] == [
        None
    ] * 2


def test_time_that_holds_novel_actions_alone_is_not_shown_as_background(tmp_path):
    whole = video("v", "train", 2560, *(("ab"[at // 80], 16 * at + 6, 16 * at + 10) for at in range(160)))
    dataset, split = (
        Dataset(classes=("a", "b"), videos=(whole,)),
        Split(ratio=50, number=0, base=("a",), novel=("b",)),
    )
    model = params({"dataset": "custom"}).models["main"]["ov"]
    _, shown = resolve_auto(
        model, make_training_set(dataset, split, synthetic_store(tmp_path / "index", dataset))
    )
    assert (len(shown.videos), shown.background) == (10, [])
    assert {one.label for clip in shown.videos for one in clip.instances} == {"a"}


def test_many_clips_are_held_out_whole():
    clips = [recording(f"v{number}", 100, 10, "ab"[number % 2]) for number in range(20)]
    expected = draw_subsets({one.name: {one.instances[0].label} for one in clips}, 0.3, 0)
    assert hold_out(clips, 0.3, 0) == tuple(
        one.model_copy(update={"subset": expected[one.name]}) for one in clips
    )


def windows(seconds, scores):
    spans = sliding_windows(seconds, 0.25)
    zeros = np.zeros(len(spans), dtype=np.int64)
    return Segments(zeros, zeros, spans.start, spans.end, scores(len(spans)))


@pytest.mark.parametrize(
    "scores", [np.random.default_rng(0).random, np.ones], ids=["random", "still picture"]
)
def test_soft_nms_forms_pairs_in_proportion_to_the_length(scores, monkeypatch):
    counts, overlapping = [], nms.overlapping

    def counted(*edges):
        pairs = overlapping(*edges)
        counts[-1] += len(pairs[0]) + len(edges[0])
        return pairs

    monkeypatch.setattr(nms, "overlapping", counted)
    monkeypatch.setattr(nms, "_MIN_BAND_SIZE", 64)
    for seconds in (300, 2400):
        counts.append(0)
        nms.suppress(windows(seconds, scores), decoding(min_score=0.25, max_detections=NO_LIMIT))
    assert counts[1] < 2.5 * 8 * counts[0]  # Quadratic work would take 64 times as much.


def test_dropping_a_long_video_s_weak_candidates_keeps_the_others_and_their_scores(monkeypatch):
    pairs = windows(600, lambda count: np.random.default_rng(0).normal(-3, 3, count))
    settings = decoding(voting_tiou=0.9, max_detections=NO_LIMIT)
    thinned = scan.to_detections(pairs, settings)
    monkeypatch.setattr(scan, "_CROWDED", 10**9)
    whole = scan.to_detections(pairs, settings)
    assert len(thinned) < len(whole)
    assert_allclose(thinned.score, whole.score[whole.score >= 0.05])


def test_custom_allows_a_long_video_more_detections_and_the_benchmarks_do_not():
    apart = segments(*((0, 0, at, at + 0.1, 0.5) for at in np.arange(0, 600, 0.1)), (1, 0, 0, 1, 0.5))
    for name, count in (("custom", 4000), ("thumos14", 2000)):
        assert np.bincount(nms.suppress(apart, params({"dataset": name}).decoding).video).tolist() == [
            count,
            1,
        ]


@pytest.mark.parametrize(
    ("given_policy", "policy"), [({}, "PASSIVE"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE")]
)
def test_idle_threads_sleep_unless_the_user_says_otherwise(given_policy, policy):
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name} | given_policy
    done = subprocess.run(
        [sys.executable, "-c", "import mgca, torch"],
        env=environment | {"OMP_DISPLAY_ENV": "VERBOSE"},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    # The runtime reports PASSIVE also when nothing is set, and then spins for a while.
    assert f"OMP_WAIT_POLICY = '{policy}'" in done.stderr
    assert ("GOMP_SPINCOUNT = '0'" in done.stderr) == (policy == "PASSIVE")


def test_a_small_network_trains_on_one_thread_and_the_paper_s_on_all():
    torch.set_num_threads(2)
    try:
        for products, threads in ((8 * 128 * 128**2, 1), (2 * 2304 * 512**2, 2)):
            with limit_cpu_threads(products):
                assert torch.get_num_threads() == threads
            assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)
