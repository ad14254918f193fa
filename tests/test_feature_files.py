"""Features that were computed elsewhere."""

import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
import safetensors.torch
import torch
from builders import SYNTHETIC

from mgca.config.sources import FeatureFiles, Layout
from mgca.data.folder import DatasetSpec, check_dataset
from mgca.data.media import FeatureInputs, FileInfoCache
from mgca.errors import InputError
from mgca.features.extract import extract_features
from mgca.features.store import FeatureStore, save_features, write_index
from mgca.io.arrays import read_array
from mgca.io.clock import Clock
from mgca.run.reuse import Store

VALUES = np.arange(1, 121, dtype="f4").reshape(40, 3)


def write_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file[name] = array


WRITERS = {
    "a.npy": lambda path: np.save(path, VALUES.astype("f8")),
    "a.npz": lambda path: np.savez(path, feats=VALUES, fps=30),
    "a.pt": lambda path: torch.save(torch.tensor(VALUES, requires_grad=True), path),
    "dict.pt": lambda path: torch.save({"features": torch.tensor(VALUES).half()}, path),
    "a.safetensors": lambda path: safetensors.torch.save_file({"x": torch.tensor(VALUES).bfloat16()}, path),
    "a.h5": lambda path: write_hdf5(path, {"x": VALUES}),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_array_and_refuses_a_truncated_file(name, tmp_path):
    WRITERS[name](path := tmp_path / name)
    np.testing.assert_array_equal(read_array(path), VALUES)
    for size in (path.stat().st_size // 2, 0):
        os.truncate(path, size)
        with pytest.raises(InputError, match=name):
            read_array(path)


def test_damage_inside_a_container_is_named(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", x=VALUES)
    content = (tmp_path / "a.npz").read_bytes()
    (tmp_path / "a.npz").write_bytes(content[:55] + b"\xff" * 40 + content[95:])
    write_hdf5(tmp_path / "a.h5", {"x": h5py.SoftLink("/gone")})
    for name, member in (("a.npz", ""), ("a.h5", "x")):
        with pytest.raises(InputError, match=name):
            read_array(tmp_path / name, member)


def test_several_arrays_need_a_key(tmp_path):
    np.savez(tmp_path / "a.npz", rgb=VALUES, flow=-VALUES)
    assert read_array(tmp_path / "a.npz", key="flow")[0, 0] == -1
    with pytest.raises(InputError, match=r"holds the entries \['rgb', 'flow'\]"):
        read_array(tmp_path / "a.npz")


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_no_file_runs_code(tmp_path):
    torch.save(Trap(tmp_path / "sprung"), tmp_path / "a.pt")
    np.save(tmp_path / "a.npy", np.array([Trap(tmp_path / "sprung")]))
    for name in ("a.pt", "a.npy"):
        with pytest.raises(InputError, match=name):
            read_array(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def inspected(root, files, layout=None):
    """Three videos of 20 seconds at 16 fps, whose features are in `root/features` unless `files` says."""
    annotations = [{"label": "run", "segment": [1, 2]}, {"label": "hop", "segment": [3, 4]}]
    database = {
        name: {"subset": subset, "duration": 20, "frame": 320, "annotations": annotations}
        for name, subset in (("-a", "training"), ("b.1", "training"), ("c", "validation"))
    }
    (root / "annotations.json").write_text(json.dumps({"database": database}))
    source = FeatureFiles(**{"path": "features", "encoder": "I3D"} | files)
    needs = FeatureInputs(raw_video=False, files={"image": source, "video": source})
    return *check_dataset(root, DatasetSpec(layout or Layout(), needs), FileInfoCache()), needs


@pytest.fixture
def root(tmp_path):
    (tmp_path / "features").mkdir()
    for name in ("v_-a", "b.1", "c"):
        np.save(tmp_path / "features" / f"{name}.npy", VALUES)
    return tmp_path


@pytest.mark.parametrize(
    ("files", "clock"),
    [
        ({"clock": "fixed", "fps": 2}, Clock(0.25, 0.5)),
        ({"clock": "fixed", "fps": 8, "window": 16, "stride": 4}, Clock(1, 0.5)),
        ({"clock": "own", "window": 12, "stride": 8}, Clock(0.375, 0.5)),
        ({"clock": "spread"}, Clock(0.25, 0.5)),
        ({"clock": "spread", "path": "all.hdf5"}, Clock(0.25, 0.5)),
    ],
)
def test_files_reach_the_store_with_their_clock(files, clock, root):
    write_hdf5(root / "all.hdf5", {"v_-a/c3d": VALUES, "b.1": VALUES, "c": VALUES})
    dataset, findings, needs = inspected(root, files)
    assert findings.errors == []
    stored = extract_features(dataset.videos, needs.files, root / "out", Store(root / "store"), None)
    write_index(root / "index.json", stored, {kind: source.signature for kind, source in needs.files.items()})
    store = FeatureStore(root / "index.json")
    assert [video.name for video in dataset.videos] == ["-a", "b.1", "c"]
    for video in dataset.videos:
        assert store.stream(video, "video").clock == clock
        np.testing.assert_array_equal(store.stream(video, "video").values, VALUES)
        np.testing.assert_allclose(np.linalg.norm(store.image(video).values, axis=1), 1, atol=1e-3)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (VALUES[:20], "has 20 steps of width 3, which last 10.0 s"),
        (VALUES.T, "or save the array as steps × channels"),
        (VALUES[:, :2], "c has width 2, and most have 3"),
        (VALUES[:, :, None, None], "of shape (40, 3, 1, 1)"),
        (VALUES[:0], "of shape (0, 3)"),
        (VALUES * np.nan, "NaN or infinite"),
        (VALUES + np.inf, "NaN or infinite"),
        (VALUES.astype("f8") * 1e300, "NaN or infinite"),
    ],
)
def test_a_faulty_array_is_named(values, message, root):
    np.save(root / "features" / "c.npy", values)
    [error] = inspected(root, {"clock": "fixed", "fps": 2})[1].errors
    assert "c.npy" in error
    assert message in error


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(40, 3), (50, 3), (3, 60)], "c has width 60, and most have 3"),
        ([(3, 40), (3, 50), (3, 60)], "equally long"),
    ],
)
def test_channels_first_is_noticed_even_where_any_length_would_do(shapes, message, root):
    for name, shape in zip(("v_-a", "b.1", "c"), shapes, strict=True):
        np.save(root / "features" / f"{name}.npy", np.ones(shape))
    [error] = inspected(root, {"clock": "spread"})[1].errors
    assert message in error
    assert "Channels seem to come first" in error


def test_a_header_that_claims_more_than_memory_holds_is_a_damaged_file(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f4", "fortran_order": False, "shape": (2**45, 512)}
        )
    with pytest.raises(InputError, match=r"a\.npy cannot be read"):
        read_array(tmp_path / "a.npy")


def test_a_file_replaced_after_it_was_checked_is_not_stored_as_the_old_one(root):
    dataset, _, needs = inspected(root, {"clock": "spread"})
    for name in ("v_-a", "b.1", "c"):
        np.save(root / "features" / f"{name}.npy", VALUES + 1)
    with pytest.raises(InputError, match=r"\.npy changed during this run"):
        extract_features(dataset.videos, needs.files, root / "out", Store(root / "store"), None)
    assert not list((root / "out").iterdir())


def test_no_damage_to_a_file_gets_past_as_another_error(tmp_path):
    torch.save(torch.from_numpy(VALUES), tmp_path / "a.pth", _use_new_zipfile_serialization=False)
    whole = (tmp_path / "a.pth").read_bytes()
    for content in (b"error 404", *(whole[:end] for end in range(0, len(whole), 7))):
        (tmp_path / "a.pth").write_bytes(content)
        with pytest.raises(InputError, match=r"a\.pth"):
            read_array(tmp_path / "a.pth")


def test_a_file_that_records_another_encoder_is_refused(root):
    (root / "features" / "c.npy").unlink()
    save_features(root / "features" / "c.safetensors", VALUES, Clock(0.5, 1), SYNTHETIC)
    [error] = inspected(root, {"clock": "spread"})[1].errors
    assert "but params.yaml says I3D (spread over the video)" in error


def test_a_stated_share_of_videos_may_be_missing(root):
    (root / "features" / "b.1.npy").unlink()
    assert (
        "b.1 is not in" in inspected(root, {"clock": "spread"}, Layout(max_unusable_share=0.3))[1].errors[0]
    )
    dataset, findings, _ = inspected(root, {"clock": "spread"}, Layout(max_unusable_share=0.4))
    assert ([video.name for video in dataset.videos], findings.errors) == (["-a", "c"], [])
    assert any("1 of 3 videos cannot be used" in warning for warning in findings.warnings)


def test_no_two_threads_parse_a_numpy_header_at_once(tmp_path, monkeypatch):
    busy, load = threading.Lock(), np.load

    def like_python_3_11(*arguments, **keys):
        assert busy.acquire(blocking=False), "AST constructor recursion depth mismatch"
        time.sleep(0.01)
        busy.release()
        return load(*arguments, **keys)

    np.save(path := tmp_path / "a.npy", np.ones((3, 2)))
    monkeypatch.setattr(np, "load", like_python_3_11)
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(lambda _: read_array(path).sum(), range(8))) == 48
