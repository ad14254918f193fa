"""A backbone, head, encoder or decoder in a file of its own. The backbone is that of docs/extending.md."""

import re
import sys

import numpy as np
import pytest
import torch
from builders import (
    ROOT,
    SYNTHETIC,
    decoding,
    documented,
    params,
    small_model,
    synthetic_dataset,
    synthetic_store,
    write_video,
)
from test_detect import model_file
from test_network import outputs_for

import mgca
from mgca.config.parts import Part
from mgca.data.splits import make_split
from mgca.decoding.decode import decode
from mgca.decoding.evidence import Evidence
from mgca.errors import InputError
from mgca.features.encoding import VideoTask, encode_videos, load_encoder
from mgca.io.storage import DETECTOR
from mgca.model.files import load_detector
from mgca.model.mgca_net import MGCANet
from mgca.model.packing import pack
from mgca.model.proposals import Proposals
from mgca.run.job import Worker
from mgca.segments import tiou
from mgca.training.detector import DetectorTraining
from mgca.training.inference import propose
from mgca.training.training_set import make_training_set

PARTS = {
    "backbone": {"use": "pooling.Pooling", "kernel": 7},
    "extra_heads": {"centre": "toy_parts.Centreness"},
}


@pytest.fixture(autouse=True)
def pooling(tmp_path, monkeypatch):
    (tmp_path / "pooling.py").write_text(documented("extending", "A pooling backbone", "python"))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "pooling", raising=False)


@pytest.mark.parametrize("length", [1, 6, 37])
def test_wide_kernels_see_nothing_of_the_other_videos_in_a_batch(length):
    torch.manual_seed(0)
    network, video = MGCANet(small_model(**PARTS).network, 6, "abc").eval(), torch.randn(length, 6)
    batch = [100 * torch.randn(50, 6), video, 100 * torch.randn(3, 6)]
    torch.testing.assert_close(outputs_for(network, batch, 1), outputs_for(network, [video], 0))
    together, alone = network(pack(batch, 3)), network(pack([video], 3))
    torch.testing.assert_close(
        together.extra["centre"].values[together.positions.video == 1],
        alone.extra["centre"].values[alone.positions.video == 0],
    )


@pytest.mark.parametrize("bf16", [False, True])
def test_a_backbone_and_a_head_learn_and_a_decoder_reads_that_head(bf16, tmp_path):
    dataset = synthetic_dataset()
    store, video = synthetic_store(tmp_path / "index", dataset), dataset.subset("test")[0]
    model = small_model(**PARTS, epochs=25, learning_rate=0.01, bf16=bf16)
    DetectorTraining(model, make_training_set(dataset, make_split(dataset), store)).make(
        tmp_path / "m", Worker()
    )
    first, *_, last = DETECTOR.metadata(tmp_path / "m")["losses"]
    assert last["centre"] < first["centre"] / 2

    detector = load_detector(tmp_path / "m", SYNTHETIC, "cpu")
    propose(detector, store.stream(video, "video"), video.duration, 0).save(tmp_path / "proposals")
    evidence = Evidence(Proposals.load(tmp_path / "proposals"), [], np.array([30]), None, {}, np.arange(4))
    settings = params({"best.decoder": {"use": "toy_parts.by_centreness", "power": 3}}).best.decoding
    found = decode(evidence, np.array([2]), settings.for_open_set())
    assert found.score.max() == pytest.approx(evidence.proposals.extra["centre"].max() ** 3)
    best = found.score.argmax()
    assert max(tiou(found.start[best], found.end[best], one.start, one.end) for one in video.instances) > 0.5


def test_a_layer_norm_in_a_part_gets_right_gradients_under_bf16():
    gradients = []
    for bf16 in (False, True):
        torch.manual_seed(0)
        backbone = MGCANet(small_model(**PARTS, bf16=bf16).network, 6, "abc").backbone
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            backbone(pack([torch.randn(4096, 6)], 3))[0].sum().backward()
        gradients.append(backbone.module.norm.bias.grad)
    torch.testing.assert_close(*gradients, rtol=0.02, atol=0)


def test_an_encoder_gets_its_keys_and_records_them(tmp_path):
    given = {"video": {"use": "toy_parts.Colour", "fps": 2, "gain": 8}}
    encoder = params({"datasets.demo.features": given}).features.sources["video"]
    assert str(encoder.signature) == "toy_parts.Colour gain=8 (2 fps, window 1, stride 1, the whole frame)"
    task = VideoTask(write_video(tmp_path / "a.mp4", np.arange(20) / 10, (64, 64)), 2, {encoder: None})
    [(_, _, values)] = encode_videos([task], {encoder: load_encoder(encoder, "cpu")})
    # Frames 2, 7, 12 and 17 have so many white stripes of eight.
    np.testing.assert_allclose(values[:, 0, 0], [1, 3, 2, 2], atol=0.3)


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"use": "poolin.Pooling"}, "No module named 'poolin'"),
        ({"use": "pooling.Other"}, "has no attribute 'Other'"),
        ({"use": "pooling.Pooling", "kernal": 3}, "unexpected keyword argument 'kernal'"),
    ],
)
def test_a_wrong_path_or_key_is_named(part, message):
    with pytest.raises(InputError, match=re.escape(message)):
        Part(**part).load()


def test_levels_of_the_wrong_length_are_refused(tmp_path):
    text = (tmp_path / "pooling.py").read_text()
    (tmp_path / "pooling.py").write_text(text.replace("return levels,", "return levels[:1] * 3,"))
    with pytest.raises(InputError, match=r"with \[9, 5, 3\] steps"):
        MGCANet(small_model(**PARTS).network, 6, "abc")(pack([torch.zeros(9, 6)], 3))


@pytest.mark.parametrize("place", ["backbone", "extra_heads", "decoding", "video", "clip"])
def test_a_model_file_runs_no_part_without_trust(place, tmp_path):
    (tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'sprung')!r}, 'w')")
    encoder = params({"datasets.demo.features": {"video": {"use": "trap.x", "fps": 1}}}).features.video
    changes = {
        "backbone": {"network": small_model(backbone="trap.x").network},
        "extra_heads": {"network": small_model(extra_heads={"x": "trap.x"}).network},
        "decoding": {"decoding": decoding(decoder=Part(use="trap.x"))},
    }.get(place, {place: encoder})
    with pytest.raises(InputError, match=r"would load trap\.x\. If you trust that, pass --trust"):
        mgca.load(model_file(tmp_path / "model.safetensors", **changes))
    assert not (tmp_path / "sprung").exists()


def test_the_docs_name_functions_that_exist():
    named = re.findall(r"`(mgca/[\w/]+\.py)`: `(\w+)", (ROOT / "docs/method.md").read_text(encoding="utf-8"))
    assert len(named) > 10
    for file, name in named:
        assert re.search(rf"(def|class) {name}\b", (ROOT / file).read_text(encoding="utf-8")), (file, name)
