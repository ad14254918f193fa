"""The paper's benchmarks: their real annotations and splits, with stand-in features."""

import hashlib
import json

import pytest
from builders import params
from project import Project
from stand_ins import database_of, few_videos, labels_of, lay_out

from mgca.data.benchmarks import BENCHMARKS
from mgca.data.findings import Findings
from mgca.data.folder import DatasetSpec, check_dataset
from mgca.data.media import FileInfoCache
from mgca.data.splits import make_splits, split_file
from mgca.features.store import FeatureStore
from mgca.model.files import load_detector

# In the authors' own split files: training videos and instances, then zero-shot test videos and instances.
COUNTS = {
    75: [
        [151, 156, 159, 152, 158, 161, 168, 151, 151, 150],
        [2470, 2310, 2005, 2429, 2291, 2350, 2354, 1976, 2573, 2511],
        [51, 57, 74, 57, 57, 55, 66, 70, 51, 55],
        [786, 570, 866, 598, 1011, 960, 745, 892, 744, 529],
    ],
    50: [
        [101, 101, 108, 101, 119, 111, 111, 109, 108, 107],
        [1978, 1662, 1669, 1759, 1592, 1707, 1582, 1457, 1860, 1344],
        [100, 109, 132, 109, 112, 109, 111, 135, 109, 130],
        [1302, 1461, 1327, 1450, 1544, 1924, 1657, 1720, 1429, 1707],
    ],
}


def settings_for(name):
    return {"dataset": name, f"datasets.{name}.features.image": "files"}


def read(real_data, name, root, database, **changes):
    lay_out(real_data, name, root, database)
    dataset, findings = check_dataset(
        root, DatasetSpec.from_params(params(settings_for(name) | changes)), FileInfoCache()
    )
    assert findings.errors == []
    return dataset


def size(videos):
    return len(videos), sum(len(video.instances) for video in videos)


def test_thumos14_has_the_published_counts_in_all_twenty_splits(real_data, tmp_path):
    dataset = read(real_data, "thumos14", tmp_path, database_of(real_data, "thumos14"))
    assert (size(dataset.subset("train")), size(dataset.subset("test"))) == ((200, 3003), (211, 3325))
    for ratio, counts in COUNTS.items():
        ours = [
            size(dataset.videos_with("train", split.base)) + size(dataset.videos_with("test", split.novel))
            for split in make_splits(dataset, tmp_path, [ratio], range(10), 0, True, Findings())
        ]
        assert ours == list(zip(*counts, strict=True))


def test_opentad_s_dialect_tests_on_what_it_calls_validation(real_data, tmp_path):
    database = json.loads((real_data / "thumos14" / "opentad_dialect_75_0.json").read_text())["database"]
    dataset = read(real_data, "thumos14", tmp_path, database, ratios=[100])
    assert size(dataset.subset("train")) + size(dataset.subset("test")) == tuple(row[0] for row in COUNTS[75])


def test_activitynet_reads_whole(real_data, tmp_path):
    database = database_of(real_data, "activitynet")
    dataset = read(real_data, "activitynet", tmp_path, database)
    assert {video.name for video in dataset.subset("test")} == {
        name for name, video in database.items() if video["subset"] == "validation"
    }
    for ratio, novel in ((75, 50), (50, 100)):
        splits = make_splits(dataset, tmp_path, [ratio], range(10), 0, True, Findings())
        assert {(len(split.base), len(split.novel)) for split in splits} == {(200 - novel, novel)}


@pytest.mark.parametrize("name", BENCHMARKS)
def test_the_checksum_is_that_of_the_published_splits(name, real_data):
    files = [split_file(real_data / name, ratio, number) for ratio in (75, 50) for number in range(10)]
    assert (
        hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
        == BENCHMARKS[name].splits_sha256
    )


@pytest.mark.slow
def test_all_that_is_missing_is_said_at_once_before_any_work(tmp_path):
    done = Project.create(tmp_path, {"dataset": "thumos14"}).attempt("dvc", "repro")
    assert done.returncode != 0
    for part in ("annotations/thumos14.json", "i3d_features", "split75", "split50", "videos"):
        assert f"  data/thumos14/{part}: the " in done.stdout
    assert "`mgca download thumos14`" in done.stdout
    assert "Traceback" not in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(("name", "inputs", "width"), [("thumos14", 2048, 512), ("activitynet", 512, 256)])
def test_a_benchmark_runs_through_dvc_at_the_paper_s_size(name, inputs, width, real_data, tmp_path):
    changes = {"splits": [0], "ratios": [75], "defaults.schedule.epochs": 1, "templates.fused": ["{}"]}
    changes |= {"datasets.activitynet.schedule.epochs": 1}
    project, folder = Project.create(tmp_path, settings_for(name) | changes), tmp_path / "data" / name
    database, novel = (
        database_of(real_data, name),
        split_file(real_data / name, 75, 0).read_text().splitlines(),
    )
    lay_out(real_data, name, folder, few_videos(database, novel), true_width=True)
    (folder / "classes.csv").write_text(
        "label,description\n" + "".join(f'"{label}",\n' for label in labels_of(database.values()))
    )
    project.run("dvc", "repro", "evaluate", "timelines")

    features = FeatureStore(tmp_path / "work" / name / "features.json").signatures["video"]
    detector = load_detector(tmp_path / "work" / name / "detectors/main/ov/75_0.safetensors", features, "cpu")
    assert (detector.inputs, detector.network.width, detector.network.levels) == (inputs, width, 6)
    [split] = project.read(f"work/{name}/splits.json")["splits"]
    assert set(novel) <= set(split["novel"])
    assert list(detector.classes) == split["base"]
    results = project.read(f"work/{name}/detections/zero_shot/MGCA-Net/75_0.json")["results"]
    assert results
    for video, detections in results.items():
        assert 0 < len(detections) <= params(settings_for(name)).decoding.max_detections
        assert all(
            0 <= one["segment"][0] < one["segment"][1] <= database[video]["duration"] for one in detections
        )
        assert {one["label"] for one in detections} <= set(split["novel"])
