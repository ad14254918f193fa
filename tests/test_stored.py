"""Files that earlier releases wrote must open, whole.

Versions 1, 2 and 4 in `stored/` were made from synthetic features. Version 3 is from `mgca train` in
release 0.3.0, with CLIP and a narrow network, on videos that were rendered as the demo's are.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import yaml
from builders import SYNTHETIC, decoding, synthetic_dataset
from numpy.testing import assert_allclose, assert_equal

import mgca
from mgca.config.params import Params
from mgca.data.annotations import read_truth
from mgca.data.dataset import Dataset
from mgca.data.findings import Findings
from mgca.decoding.decode import decode
from mgca.decoding.evidence import Evidence
from mgca.detect.answers import suppress_overlaps
from mgca.detect.model_file import ModelFile
from mgca.errors import InputError
from mgca.features.store import load_features
from mgca.features.text import ClassTexts
from mgca.io.files import copy_file
from mgca.io.storage import MODEL, PROBE, PROJECTION, Format
from mgca.model.files import load_detector, rebuild_detector
from mgca.model.probe import Probe, describe
from mgca.model.proposals import Proposals
from mgca.run.workspace import Workspace
from mgca.segments import tiou
from mgca.training.inference import propose

FIRST = Path(__file__).parent / "stored" / "version1"
THIRD = FIRST.with_name("version3")


VERSIONS = pytest.mark.parametrize("version", [1, 2, 4])


def stored(kind, version=1):
    return FIRST.with_name(f"version{version}") / f"{kind}.safetensors"


@VERSIONS
def test_a_detector_and_a_model_still_give_their_proposals(version):
    features = load_features(stored("features", version), SYNTHETIC)
    model = ModelFile.load(stored("model", version))
    card, expected = model.card, Proposals.load(stored("proposals", version))
    assert card.clip.frame == ("whole" if version == 4 else "centre")
    for detector in (
        load_detector(stored("detector", version), SYNTHETIC, "cpu"),
        rebuild_detector(card.network, card.inputs, card.classes, model.detector, "cpu"),
    ):
        found = propose(detector, features, 30, 0)
        for name, column in expected.columns().items():
            assert_allclose(getattr(found, name), column, atol=1e-3)


def evidence_of(version):
    """Return a model of the classes 0 and 2, and its evidence for one video."""
    model, texts = ModelFile.load(stored("model", version)), ClassTexts.load(stored("text", version))
    features = load_features(stored("features", version), SYNTHETIC)
    proposals = Proposals.load(stored("proposals", version))
    return model, Evidence(
        proposals, [features], np.array([30]), texts, model.projection, np.array([0, 2]), model.probe
    )


def test_a_model_of_version_4_finds_a_trained_and_a_new_name():
    model, evidence = evidence_of(4)
    found = decode(evidence, np.arange(4), model.card.decoding)
    for label, instances in enumerate([[(1, 5), (12, 16)], [(23, 29)]]):
        best = found[found.label == label][:1]
        assert tiou(best.start, best.end, *np.transpose(instances)).max() > 0.6


@VERSIONS
def test_a_model_with_no_probe_finds_its_actions_at_the_default_threshold(version):
    model, evidence = evidence_of(version)
    found = suppress_overlaps(
        decode(replace(evidence, probe=None), np.array([0, 2]), model.card.open_decoding)
    )
    found = found[found.score >= model.card.threshold]
    found = found[np.argsort(found.start)]
    assert found.label.tolist() == [0, 0]
    assert tiou(found.start, found.end, np.array([1, 12]), np.array([5, 16])).min() > 0.5


@VERSIONS
def test_a_migrated_model_is_saved_and_opened_unchanged(version, tmp_path):
    model = ModelFile.load(stored("model", version))
    model.save(tmp_path / "again")
    assert ModelFile.load(tmp_path / "again").card == model.card
    again = ModelFile.load(tmp_path / "again")
    assert_equal((again.detector, again.projection), (model.detector, model.projection))
    assert_equal(again.probe and again.probe.arrays(), model.probe and model.probe.arrays())


def test_a_probe_of_version_1_gives_its_scores_in_units_of_their_spread():
    old, probe = PROBE.load(stored("probe", 3))[0], Probe.load(stored("probe", 3))
    features = load_features(stored("features", 3), ModelFile.load(stored("model", 3)).card.video.signature)
    [(_, parts)] = describe(features, 0, None)
    expected = (parts.reshape(len(parts), -1) @ old["weights"] + old["bias"]) / np.sqrt(old["typical"])
    assert_allclose(probe.scores(features, 0)[0][:, 0], expected, atol=0.01)
    assert_equal((probe.log_seconds, probe.exclusive), (old["log_seconds"], old["exclusive"]))


def test_fusion_replaces_the_switches_of_version_2():
    model, evidence = evidence_of(2)
    assert evidence.texts.background.shape == (3, 8)
    expected = decoding(decoder="fusion", voting_tiou=0.9, text="described", max_detections=30)
    assert (model.card.decoding, model.card.open_decoding) == (expected, expected.for_open_set())


def test_a_model_of_version_3_that_was_exported_with_a_switch_finds_its_actions(tmp_path, monkeypatch):
    monkeypatch.setenv("MGCA_CACHE", str(tmp_path))
    arrays, header = MODEL.load(stored("model", 3))
    card = header["card"]
    card["decoding"] |= {"decoder": "paper", "base_competes": True}
    card["open_decoding"] |= {"decoder": "open", "soft_routing": True, "proposal_scores": True}
    card["scorecard"]["trained"]["cut"] = 0.1
    arrays = {name: array for name, array in arrays.items() if not name.startswith("probe.")}
    Format("model", 3).save(tmp_path / "model", arrays, card=card)
    model, written = mgca.load(tmp_path / "model"), pd.read_csv(THIRD / "detections.csv")
    model.save(tmp_path / "again")
    for opened in (model, mgca.load(tmp_path / "again")):
        assert (opened.min_score, opened.card.scorecard.trained.cut) == (0.5, 0.1)
    for closed_set in (False, True):
        found = model.detect(THIRD / "test_000.mp4", min_score=0.4, closed_set=closed_set, top=3)
        assert list(found.label) == list(written.label)
        assert tiou(found.start, found.end, written.start, written.end).min() > 0.7
        # This narrow network is unsure of one instance, which the decoder `open` missed at its threshold too.
        assert (found.score >= model.min_score).sum() >= 2


@pytest.mark.parametrize("card", [None, {}, {"decoding": 1}, {"decoding": {"decoder": "paper"}}])
def test_a_model_with_a_faulty_card_is_refused(card, tmp_path):
    MODEL.save(tmp_path / "model", {}, card=card)
    with pytest.raises(InputError, match="is damaged"):
        ModelFile.load(tmp_path / "model")


def test_each_part_of_version_3_opens_and_together_they_give_its_detections():
    card, video = ModelFile.load(stored("model", 3)).card, Dataset.load(THIRD / "dataset.json").videos[0]
    features = load_features(stored("features", 3), card.video.signature)
    detector = load_detector(stored("detector", 3), card.video.signature, "cpu")
    proposals = propose(detector, features, video.duration, 0)
    expected = Proposals.load(stored("proposals", 3))
    for name, column in expected[expected.video == 0].columns().items():
        assert_allclose(getattr(proposals, name), column, atol=1e-3)
    texts, probe = ClassTexts.load(stored("text", 3)), Probe.load(stored("probe", 3))
    evidence = Evidence(proposals, [features], np.array([video.duration]), texts, {}, np.arange(3), probe)
    found = decode(evidence, np.arange(3), card.decoding)[:3]
    found, written = found[np.argsort(found.start)], pd.read_csv(THIRD / "detections.csv")
    assert [texts.classes[label] for label in found.label] == list(written.label)
    assert tiou(found.start, found.end, written.start, written.end).min() > 0.7


def test_a_model_from_mgca_train_keeps_its_streams_and_detections_at_a_moved_threshold(tmp_path, monkeypatch):
    monkeypatch.setenv("MGCA_CACHE", str(tmp_path))
    model, written = mgca.load(stored("model", 3)), pd.read_csv(THIRD / "detections.csv")
    assert model.card.network.motion_rate is None
    assert model.card.scorecard.trained.cut == pytest.approx(0.55207, abs=1e-5) != model.min_score
    assert model.card.scorecard.instances == {"cycling": (19, 5), "juggling": (15, 4), "swimming": (15, 3)}
    found = model.detect(THIRD / "test_000.mp4")
    assert list(found.label) == list(written.label)
    assert tiou(found.start, found.end, written.start, written.end).min() > 0.7
    model.save(tmp_path / "again")
    assert mgca.load(tmp_path / "again").min_score == model.min_score


def test_annotations_that_the_review_page_saved_are_read_whole():
    truth = read_truth(THIRD / "annotations.csv", findings := Findings())
    assert (truth.empty, findings.errors) == ({"empty.mp4"}, [])
    assert [(one.video, one.label, one.start, one.end) for one in truth.entries] == [
        ("test_000.mp4", "cycling", 2.75, 4.125),
        ("test_000.mp4", '=odd, "name"', 5.5, 6.75),
    ]


@pytest.mark.parametrize("version", [1, 3, 4])
def test_the_params_of_a_release_still_load_and_only_the_benchmarks_keep_the_central_crop(version):
    path = stored("model", version).with_name("params.yaml")
    frames = [
        Params.load(path, name).features.clip.frame for name in ("demo", "custom", "thumos14", "activitynet")
    ]
    assert frames == ["whole", "whole", "centre", "centre"]


def test_older_params_get_motion_and_take_the_upgrade_steps(tmp_path):
    declared = yaml.safe_load((THIRD / "params.yaml").read_text(encoding="utf-8"))

    def load(name):
        (tmp_path / "params.yaml").write_text(yaml.safe_dump(declared))
        return Params.load(tmp_path / "params.yaml", name)

    assert ["motion" in load(name).features.sources for name in ("custom", "thumos14")] == [True, False]
    declared["datasets"]["custom"]["network"]["motion_rate"] = "auto"
    assert "motion_rate" in load("custom").models["main"]["ov"].auto
    declared["datasets"]["custom"]["features"]["motion"] = None
    assert "motion" not in load("custom").features.sources


def test_the_params_of_version_2_are_refused_because_best_sets_switches():
    with pytest.raises(InputError, match="best: mgca no longer has base_competes"):
        Params.load(stored("model", 2).with_name("params.yaml"))


def test_a_model_of_version_1_keeps_the_paper_s_decoding_for_closed_sets():
    model, evidence = evidence_of(1)
    assert model.card.decoding == decoding(max_detections=30)
    assert model.card.descriptions == {"a": "the first"}
    best = decode(evidence, np.array([0]), model.card.decoding)[:1]
    assert tiou(best.start, best.end, np.array([1, 12]), np.array([5, 16])).max() > 0.5


@pytest.mark.parametrize("has_switches", [False, True])
def test_a_detector_of_one_split_opens_in_an_old_project(has_switches, tmp_path):
    work = Workspace("custom", tmp_path)
    copy_file(stored("detector"), work.detector("main", "ov", "50_0"))
    synthetic_dataset().save(work.dataset)
    declared = yaml.safe_load((FIRST / "params.yaml").read_text(encoding="utf-8"))
    declared["datasets"]["custom"]["features"] = {
        "clip": {"model": "hf-hub:toy", "pretrained": None},
        "video": "files",
        "video_files": {"path": "i3d", "encoder": "synthetic", "clock": "fixed", "fps": 1},
    }
    if has_switches:
        declared["best"] = {"model": "ov", "base_competes": True, "decoder": "open"}
        declared["models"]["main"]["ov"] = {"look_swap": 0.5}
    (tmp_path / "params.yaml").write_text(yaml.safe_dump(declared))
    weights, _ = PROJECTION.load(stored("projection"))
    PROJECTION.save(work.projection("main", "ov", "50_0"), weights, encoder="hf-hub:toy")
    card = ModelFile.load(work.detector("main", "ov", "50_0")).card
    assert card.clip.frame == "centre"
    assert (card.classes, card.decoding) == (("a", "c"), decoding())


def test_a_later_version_is_refused(tmp_path):
    about = {"mgca": json.dumps({"kind": "model", "version": 99})}
    safetensors.numpy.save_file({}, tmp_path / "model", metadata=about)
    with pytest.raises(InputError, match="format version 99"):
        ModelFile.load(tmp_path / "model")
