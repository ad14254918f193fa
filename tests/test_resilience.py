"""Interruptions and edits, on the real DVC pipeline: the results must be those of one clean run."""

import os
import random
import re
import shutil

import pytest
import yaml
from builders import ROOT, raw_params
from interruptions import WAYS, interrupt
from project import Project, stages_run

from mgca.data.demo import render_dataset
from mgca.run.reuse import Store

pytestmark = pytest.mark.slow
BLOCK = raw_params()["datasets"]["demo"] | {"source": "folder"}
BLOCK["features"]["clip"]["fps"] = 0.5
BLOCK["schedule"].update(epochs=16, batch_size=2)
TABLE = {"group": "main", "task": "zs", "rows": [{"n_coarse": 1}]}
SMALL = {
    "dataset": "custom",
    "datasets.custom": BLOCK,
    "splits": [0],
    "ratios": [75],
    "lambda_base": 0.1,
    "templates.fused": ["A video of {}."],
    "models": {"main": raw_params()["models"]["main"]},
    "best.model": "ov",
    "tables": {"kept": TABLE},
    "sweep": {"lambda_base": [0.1], "lambda_retain": [0.1]},
    "timelines.videos": 1,
}
HOSTILE = "../../<b>=$x$&%"
KILL_POINTS = int(os.environ.get("MGCA_KILL_POINTS", 0))


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("footage")
    recipe = yaml.safe_load((ROOT / "data/demo/recipe.yaml").read_text(encoding="utf-8"))
    actions = dict(list(recipe["actions"].items())[:5]) | {HOSTILE: "🏊"}
    recipe.update(train_videos=12, test_videos=6, actions=actions)
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    render_dataset(folder / "recipe.yaml", folder / "rendered", Store(folder / "store"), 1)
    return folder / "rendered"


def fresh(root, footage):
    project = Project.create(root / "project", SMALL)
    shutil.copytree(footage, project.root / "data/custom")
    project.edit("mgca/training/checkpoint.py", "SECONDS_BETWEEN_SAVES = 30", "SECONDS_BETWEEN_SAVES = 0")
    return project


def results(project):
    """Every file of results. The report also names the commit."""
    files = [path for folder in ("metrics", "plots") for path in (project.root / folder).rglob("*")]
    files += [
        project.root / "work/custom/model.safetensors",
        *project.root.glob("work/custom/detections/**/*"),
    ]
    files += project.root.glob("work/custom/detectors/main/*/*")
    return {
        str(path.relative_to(project.root)): path.is_dir() or path.name == "report.html" or path.read_bytes()
        for path in files
    }


@pytest.fixture(scope="module")
def clean(tmp_path_factory, footage):
    project = fresh(tmp_path_factory.mktemp("clean"), footage)
    project.run("dvc", "repro")
    assert project.read("metrics/custom/open_vocabulary/75_MGCA-Net.json")["mAP_all"] > 0
    return project


@pytest.fixture
def project(clean, tmp_path):
    return clean.copy(tmp_path / "project")


def test_a_class_name_stays_text_and_makes_no_file(clean):
    page = (clean.root / "plots/custom/report.html").read_text(encoding="utf-8")
    assert r"../../\u003cb\u003e=$x$\u0026%" in page.replace(r"\u200b", "")
    assert "<b>" not in page
    assert not list(clean.root.parent.rglob("*<b>*"))


def test_a_run_stopped_in_every_way_keeps_its_work_and_ends_the_same(clean, footage, tmp_path):
    project = fresh(tmp_path, footage)
    store = project.root / "work/custom/store"
    project.edit("mgca/training/checkpoint.py", "history=history)", "history=history); time.sleep(0.1)")

    def stored(pattern):
        return {path: path.stat().st_mtime_ns for path in store.glob(pattern)}

    def in_training(name, _):
        return name == "train main" and stored("[!.]*.checkpoint").items() - checkpoints.items()

    points = [
        ("kill -9 dvc", lambda name, seconds: name == "text" and seconds > 0.5),
        ("kill -9 dvc", lambda name, _: name == "features" and len(stored("[!.]*.safetensors")) > 2),
        ("kill -9 all", in_training),
        ("full disk", in_training),
        ("Ctrl-C", in_training),
    ]
    finished = {}
    for way, when in points:
        checkpoints = stored("[!.]*.checkpoint")
        struck, output = interrupt(project, way, when)
        assert struck, output
        assert "Traceback" not in output
        assert struck != "text" or not (project.root / "work/custom/text.safetensors").exists()
        assert way != "full disk" or "Free some space" in output
        finished = stored("[!.]*.safetensors") | finished
    (project.root / "metrics/custom/details").mkdir(parents=True)
    (project.root / "metrics/custom/details/.partial-999999999-zero_shot.json").write_text("{")
    project.run("dvc", "repro")
    assert results(project) == results(clean)
    assert finished.items() <= stored("*").items()
    assert not stored("*.checkpoint")


@pytest.mark.skipif(not KILL_POINTS, reason="slow: set MGCA_KILL_POINTS to how many to try")
def test_seeded_kill_points(clean, footage, tmp_path):
    rng, struck, runs = random.Random(0), [], 0
    while len(struck) < KILL_POINTS:
        project, runs = fresh(tmp_path / str(runs), footage), runs + 1
        while True:
            way, after, begun = rng.choice(list(WAYS)), rng.uniform(0, 1) ** 2 * 12, {}
            passed = rng.randrange(1, 4)

            def when(name, seconds, after=after, begun=begun, passed=passed):
                begun[name] = seconds
                return sum(list(begun.values())[passed - 1 :]) > after

            stage, output = interrupt(project, way, when)
            if not stage:
                break
            struck.append(stage)
            print(f"{len(struck)}: {way}, in {stage}" + ", with a traceback" * ("Traceback" in output))
        assert "ERROR" not in output, output
        assert results(project) == results(clean)


def test_deleting_a_lock_file_that_dvc_left_half_written_trains_nothing_anew(project, clean):
    (project.root / "dvc.lock").unlink()
    assert not re.search(r"[1-9]\d* to (make|encode)", project.run("dvc", "repro", "evaluate"))
    assert results(project) == results(clean)


def test_after_edits_to_everything_the_results_are_a_clean_run_s(clean, footage, tmp_path):
    project = fresh(tmp_path, footage)
    data = project.root / "data/custom"
    (data / "videos").rename(tmp_path / "elsewhere")
    (data / "videos").symlink_to(tmp_path / "elsewhere")
    shutil.copy(footage / "videos/test_000.mp4", data / "videos/extra.mp4")
    with (data / "videos/test_001.mp4").open("ab") as file:
        file.write(b"another file")
    with (data / "annotations.csv").open("a") as file:
        file.write("extra,test,golf,1,2\ntrain_000,train,cycling,0.1,0.9\n")
    project.edit("mgca/model/mgca_net.py", "alpha=0.25", "alpha=0.5")
    earlier = {
        "splits": [0, 1],
        "templates.single": "{}",
        "datasets.custom": BLOCK | {"features": {"clip": BLOCK["features"]["clip"] | {"fps": 0.25}}},
        "models": SMALL["models"] | {"gone": {"twin": {}}},
        "tables": {"kept": TABLE | {"rows": [{"n_coarse": 3}]}, "gone": TABLE},
    }
    project.write_params(SMALL | earlier)
    project.run("dvc", "repro")

    # The one edit that DVC cannot see for itself.
    shutil.copy(footage / "videos/test_001.mp4", data / "videos")
    assert stages_run(project.run("dvc", "repro", "prepare")) == {"locate", "prepare"}
    (project.root / "dvc.lock").unlink()
    for _ in range(2):
        assert stages_run(project.run("dvc", "repro", "prepare")) == {"locate"}

    (data / "videos/extra.mp4").unlink()
    shutil.copy(footage / "annotations.csv", data)
    project.edit("mgca/model/mgca_net.py", "alpha=0.5", "alpha=0.25")
    project.write_params(SMALL)
    project.run("dvc", "repro")
    assert results(project) == results(clean)


@pytest.mark.parametrize(
    ("path", "stale"),
    [
        ("data/custom/annotations.csv", {"prepare", "splits"}),
        ("data/custom/videos/test_000.mp4", {"prepare", "splits"}),
        ("mgca/model/mgca_net.py", {"locate"}),
    ],
)
def test_an_edit_to_one_file_outdates_the_stages_that_read_it(path, stale, project):
    with (project.root / path).open("ab") as file:
        file.write(b"\n")
    assert project.stale_stages() == stale


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"lamda_base": 0.6}, "lamda_base: unknown key"), ({"device": "cuda"}, "finds no CUDA device")],
)
def test_a_faulty_param_that_no_result_depends_on_still_stops_the_run(changes, message, project):
    project.write_params(SMALL | changes)
    done = project.attempt("dvc", "repro")
    assert (done.returncode != 0, message in done.stdout, "Traceback" in done.stdout) == (True, True, False)


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [("params.yaml", "\nseed: 0", "\nseed: 1"), ("mgca/model/mgca_net.py", "gamma=2", "gamma=1")],
)
def test_a_stage_refuses_params_or_code_that_were_edited_since_locate_ran(path, old, new, project):
    project.edit(path, old, new)
    done = project.attempt("dvc", "repro", "--force", "--single-item", "train@main")
    assert done.returncode != 0
    assert "changed since `locate` ran" in done.stdout


def test_a_split_file_that_is_edited_while_it_is_read_stops_the_stage(project):
    (project.root / "data/custom/split75").mkdir()
    (project.root / "data/custom/split75/category_idx_0_test.txt").write_text("cycling")
    project.edit(
        "mgca/data/splits.py",
        "    return frozenset(novel)",
        "    path.write_text('dancing')\n    return frozenset(novel)",
    )
    done = project.attempt("dvc", "repro", "splits")
    assert "data/custom changed during this run" in done.stdout
    assert not (project.root / "work/custom/splits.json").exists()
