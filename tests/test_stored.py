"""Files that earlier releases wrote must open, whole.

Versions 1 and 2 in `stored/` are of synthetic features. Version 3 is from `mgca train` in release 0.3.0, with
CLIP and a narrow network, on videos that were rendered as the demo's are.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import yaml
from builders import SYNTHETIC, decoding, rows_of, synthetic_dataset
from numpy.testing import assert_allclose

import mgca
from mgca.config.params import Params
from mgca.data.annotations import read_truth
from mgca.data.dataset import Dataset
from mgca.data.findings import Findings
from mgca.decoding.decode import decode
from mgca.decoding.evidence import Evidence
from mgca.detect.model_file import ModelFile
from mgca.errors import InputError
from mgca.features.store import load_features
from mgca.features.text import ClassTexts
from mgca.io.files import copy_file
from mgca.io.storage import PROJECTION
from mgca.model.files import load_detector, rebuild_detector
from mgca.model.probe import Probe
from mgca.model.proposals import Proposals
from mgca.run.workspace import Workspace
from mgca.segments import tiou
from mgca.training.inference import propose

FIRST = Path(__file__).parent / "stored" / "version1"
THIRD = FIRST.with_name("version3")


VERSIONS = pytest.mark.parametrize("version", [1, 2])


def stored(kind, version=1):
    return FIRST.with_name(f"version{version}") / f"{kind}.safetensors"


@VERSIONS
def test_a_detector_and_a_model_still_give_their_proposals(version):
    features = load_features(stored("features", version), SYNTHETIC)
    model = ModelFile.load(stored("model", version))
    card, expected = model.card, Proposals.load(stored("proposals", version))
    assert card.clip.frame == "centre"
    for detector in (
        load_detector(stored("detector", version), SYNTHETIC, "cpu"),
        rebuild_detector(card.network, card.inputs, card.classes, model.detector, "cpu"),
    ):
        found = propose(detector, features, 30, 0)
        for name, column in expected.columns().items():
            assert_allclose(getattr(found, name), column, atol=1e-3)


def test_a_model_of_version_2_gives_the_detections_that_it_gave():
    model, texts = ModelFile.load(stored("model", 2)), ClassTexts.load(stored("text", 2))
    assert texts.background.shape == (3, 8)
    features, proposals = (
        load_features(stored("features", 2), SYNTHETIC),
        Proposals.load(stored("proposals", 2)),
    )
    evidence = Evidence(proposals, [features], np.array([30]), texts, model.projection, np.array([0, 2]))
    expected = json.loads(stored("model", 2).with_name("detections.json").read_text())
    assert_allclose(
        rows_of(decode(evidence, np.arange(4), model.card.decoding))[:5, 1:], expected["decoding"], atol=1e-4
    )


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
    written = pd.read_csv(THIRD / "detections.csv")[["start", "end", "score"]]
    assert_allclose(rows_of(found[np.argsort(found.start)])[:, 2:], written, atol=1e-3)


def test_a_model_from_mgca_train_keeps_its_cut_its_scores_and_its_detections(tmp_path, monkeypatch):
    monkeypatch.setenv("MGCA_CACHE", str(tmp_path))
    model, written = mgca.load(stored("model", 3)), pd.read_csv(THIRD / "detections.csv")
    assert model.min_score == pytest.approx(0.55207, abs=1e-5)
    assert model.card.scorecard.instances == {"cycling": (19, 5), "juggling": (15, 4), "swimming": (15, 3)}
    found = model.detect(THIRD / "test_000.mp4")
    assert list(found.label) == list(written.label)
    # The features differ a little from one processor to another.
    assert_allclose(found[["start", "end", "score"]], written[["start", "end", "score"]], atol=0.05)


def test_annotations_that_the_review_page_saved_are_read_whole():
    truth = read_truth(THIRD / "annotations.csv", findings := Findings())
    assert (truth.empty, findings.errors) == ({"empty.mp4"}, [])
    assert [(one.video, one.label, one.start, one.end) for one in truth.entries] == [
        ("test_000.mp4", "cycling", 2.75, 4.125),
        ("test_000.mp4", '=odd, "name"', 5.5, 6.75),
    ]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_the_params_of_a_release_still_load_and_only_the_benchmarks_keep_the_central_crop(version):
    path = stored("model", version).with_name("params.yaml")
    frames = [
        Params.load(path, name).features.clip.frame for name in ("demo", "custom", "thumos14", "activitynet")
    ]
    assert frames == ["whole", "whole", "centre", "centre"]


def test_a_model_of_version_1_keeps_its_decoding_and_answers_open_questions(tmp_path):
    model_file, texts = ModelFile.load(stored("model")), ClassTexts.load(stored("text"))
    assert model_file.card.decoding == decoding(max_detections=30)
    assert model_file.card.descriptions == {"a": "the first"}
    features, projector = (
        load_features(stored("features"), SYNTHETIC),
        PROJECTION.load(stored("projection"))[0],
    )
    evidence = Evidence(
        Proposals.load(stored("proposals")), [features], np.array([30]), texts, projector, np.array([0, 2])
    )
    for settings in (model_file.card.decoding, model_file.card.open_decoding):
        best = decode(evidence, np.array([0]), settings)[:1]
        assert tiou(best.start, best.end, np.array([1, 12]), np.array([5, 16])).max() > 0.5
    model_file.save(tmp_path / "again")
    assert ModelFile.load(tmp_path / "again").card == model_file.card


def test_a_split_s_detector_opens_in_a_project_of_version_1(tmp_path):
    work = Workspace("custom", tmp_path)
    copy_file(stored("detector"), work.detector("main", "ov", "50_0"))
    synthetic_dataset().save(work.dataset)
    declared = yaml.safe_load((FIRST / "params.yaml").read_text(encoding="utf-8"))
    declared["datasets"]["custom"]["features"] = {
        "clip": {"model": "hf-hub:toy", "pretrained": None},
        "video": "files",
        "video_files": {"path": "i3d", "encoder": "synthetic", "clock": "fixed", "fps": 1},
    }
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
