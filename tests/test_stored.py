"""Files that earlier releases wrote must open, whole. `stored/version1` was trained on synthetic features."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import yaml
from builders import SYNTHETIC, decoding, synthetic_dataset
from numpy.testing import assert_allclose

from mgca.decoding.coarse_to_fine import Projector
from mgca.decoding.decode import decode
from mgca.decoding.evidence import Evidence
from mgca.decoding.proposals import Proposals
from mgca.detect.bundle import Bundle
from mgca.errors import InputError
from mgca.features.store import load_features
from mgca.features.text import ClassTexts
from mgca.files import copy_file
from mgca.inference import propose
from mgca.model.files import load_detector, rebuild_detector
from mgca.segments import tiou
from mgca.storage import load_arrays, save_arrays
from mgca.workspace import Workspace

FIRST = Path(__file__).parent / "stored" / "version1"


def stored(kind):
    return FIRST / f"{kind}.safetensors"


def test_a_detector_and_a_model_of_version_1_still_give_their_proposals():
    features, bundle = load_features(stored("features"), SYNTHETIC), Bundle.load(stored("model"))
    card, expected = bundle.card, Proposals.load(stored("proposals"))
    for detector in (
        load_detector(stored("detector"), SYNTHETIC, "cpu"),
        rebuild_detector(card.network, card.inputs, card.classes, bundle.detector, "cpu"),
    ):
        found = propose(detector, features.for_network(card.network, 30), 0)
        for name, column in vars(expected).items():
            assert_allclose(getattr(found, name), column, atol=1e-3)


def test_a_model_of_version_1_keeps_its_decoding_and_answers_open_questions(tmp_path):
    bundle, texts = Bundle.load(stored("model")), ClassTexts.load(stored("text"))
    assert bundle.card.decoding == decoding(max_detections=30)
    assert bundle.card.descriptions == {"a": "the first"}
    features, projector = load_features(stored("features"), SYNTHETIC), Projector.load(stored("projection"))
    evidence = Evidence(
        Proposals.load(stored("proposals")), [features], np.array([30]), texts, projector, np.array([0, 2])
    )
    for settings in (bundle.card.decoding, bundle.card.open_decoding):
        best = decode(evidence, np.array([0]), settings)[:1]
        assert tiou(best.start, best.end, np.array([1, 12]), np.array([5, 16])).max() > 0.5
    bundle.save(tmp_path / "again")
    assert Bundle.load(tmp_path / "again").card == bundle.card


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
    weights, _ = load_arrays(stored("projection"), "projection")
    save_arrays(work.projection("main", "ov", "50_0"), "projection", weights, encoder="hf-hub:toy")
    card = Bundle.load(work.detector("main", "ov", "50_0")).card
    assert (card.classes, card.decoding) == (("a", "c"), decoding())


def test_a_later_version_is_refused(tmp_path):
    about = {"mgca": json.dumps({"kind": "model", "version": 99})}
    safetensors.numpy.save_file({}, tmp_path / "model", metadata=about)
    with pytest.raises(InputError, match="format version 99"):
        Bundle.load(tmp_path / "model")
