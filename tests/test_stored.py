"""Files that earlier releases wrote must open, whole. `stored/version1` was trained on synthetic features."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from builders import SYNTHETIC, decoding
from numpy.testing import assert_allclose

from mgca.decoding.coarse_to_fine import Projector
from mgca.decoding.decode import decode
from mgca.decoding.evidence import Evidence
from mgca.decoding.proposals import Proposals
from mgca.detect.bundle import Bundle
from mgca.errors import InputError
from mgca.features.store import load_features
from mgca.features.text import ClassTexts
from mgca.inference import propose
from mgca.model.files import load_detector, rebuild_detector
from mgca.segments import tiou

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


def test_a_later_version_is_refused(tmp_path):
    about = {"mgca": json.dumps({"kind": "model", "version": 99})}
    safetensors.numpy.save_file({}, tmp_path / "model", metadata=about)
    with pytest.raises(InputError, match="format version 99"):
        Bundle.load(tmp_path / "model")
