"""A damaged file is made again if it is a cache, and is otherwise refused. It never gives a wrong answer."""

import hashlib
import shutil

import numpy as np
import pandas as pd
import pytest
from builders import SYNTHETIC
from hypothesis import given
from hypothesis import strategies as st
from test_stored import THIRD, stored

import mgca
from mgca.cli.main import main
from mgca.detect.model_file import ModelFile
from mgca.errors import InputError
from mgca.features.encoders import onnx_clip
from mgca.features.encoders.torch_clip import verify_download
from mgca.features.store import save_features
from mgca.io.arrays import read_array
from mgca.io.clock import Clock
from mgca.io.storage import ARRAY

VIDEO = THIRD / "test_000.mp4"


def zero_second_half(path):
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MGCA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@given(place=st.floats(0, 1, exclude_max=True), bit=st.integers(0, 7))
def test_no_flipped_bit_changes_the_arrays_that_are_read(place, bit, tmp_path_factory):
    path, values = tmp_path_factory.mktemp("flip") / "a.safetensors", np.arange(60, dtype="f4").reshape(6, 10)
    ARRAY.save(path, {"values": values}, rate=4)
    content = bytearray(path.read_bytes())
    content[int(place * len(content))] ^= 1 << bit
    path.write_bytes(content)
    try:
        arrays, about = ARRAY.load(path)
    except InputError:
        return
    assert (arrays["values"].tolist(), about["rate"]) == (values.tolist(), 4)


def test_a_damaged_model_is_refused(tmp_path):
    ModelFile.load(stored("model", 3)).save(model := tmp_path / "model.safetensors")
    zero_second_half(model)
    for command in (["detect", str(VIDEO), "--model", str(model)], ["info", str(model)]):
        with pytest.raises(SystemExit, match=r"model\.safetensors is damaged: its checksum"):
            main(command)


def test_a_damaged_feature_file_is_refused(tmp_path):
    save_features(path := tmp_path / "a.safetensors", np.ones((500, 4), "f4"), Clock(0.5, 1), SYNTHETIC)
    assert read_array(path).sum() == 2000
    zero_second_half(path)
    with pytest.raises(InputError, match="its checksum does not match"):
        read_array(path)


def test_a_damaged_cache_is_made_again(cache):
    expected = mgca.load().detect(VIDEO, "cycling", min_score=0)
    for file in filter(lambda path: path.is_file(), cache.iterdir()):
        zero_second_half(file)
    pd.testing.assert_frame_equal(mgca.load().detect(VIDEO, "cycling", min_score=0), expected)


def test_damaged_converted_weights_are_converted_again(tmp_path, monkeypatch):
    arguments = "write_text_graph", "ViT-B-32-quickgelu", "openai"
    tokens, conversions = np.array([[49406, 320, 49407]]), []
    expected = onnx_clip._load_graph(*arguments)(tokens)
    sound = onnx_clip._graph_path(onnx_clip.key_of(onnx_clip._write, arguments[0], arguments[1:]))

    def convert(*_):
        conversions.append([shutil.copy(file, tmp_path) for file in sound.parent.glob(f"{sound.name}.*")])

    convert()
    monkeypatch.setattr(onnx_clip, "_graph_path", lambda _: tmp_path / f"{sound.name}.onnx")
    monkeypatch.setattr(onnx_clip, "key_of", lambda *_: "")
    monkeypatch.setattr(onnx_clip, "_write", convert)
    zero_second_half(tmp_path / f"{sound.name}.weights")
    for _ in range(2):
        np.testing.assert_array_equal(onnx_clip._load_graph(*arguments)(tokens), expected)
    assert len(conversions) == 2


def test_downloaded_weights_must_match_their_name(tmp_path):
    (blob := tmp_path / hashlib.sha256(b"weights").hexdigest()).write_bytes(b"weights")
    (link := tmp_path / "model.safetensors").symlink_to(blob)
    verify_download(link)
    zero_second_half(blob)
    with pytest.raises(InputError, match=r"is damaged\. Delete it"):
        verify_download(link)


def test_outside_a_project_clean_frees_the_cache_and_nothing_else(cache, tmp_path, capsys):
    output = tmp_path / "found.csv"
    main(command := ["detect", str(VIDEO), "--classes", "cycling", "-o", str(output)])
    (cache / "notes.txt").write_text("mine")
    held = set(cache.iterdir())
    main(["clean", "--dry-run"])
    assert set(cache.iterdir()) == held
    main(["clean"])
    assert {path.name for path in cache.iterdir()} == {"notes.txt", "written"}
    assert "Freed 0.0" not in capsys.readouterr().out
    main(command)  # Its own output is still known, and needs no --force.


def test_in_a_project_s_subfolder_clean_leaves_the_cache(cache, tmp_path, monkeypatch):
    (tmp_path / "dvc.yaml").touch()
    ARRAY.save(kept := cache / f"{'0' * 32}.safetensors", {})
    monkeypatch.chdir(cache)
    with pytest.raises(SystemExit, match="within the project"):
        main(["clean"])
    assert kept.exists()
