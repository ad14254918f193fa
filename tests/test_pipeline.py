"""The real DVC pipeline, with real video files and real CLIP, on a tiny demo."""

import json
import re
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ipaddress import ip_address

import numpy as np
import psutil
import pytest
import yaml
from builders import ROOT, documented, params, raw_params
from cluster import family, running_nodes, wait_for
from interruptions import interrupt
from project import Project, stages_run
from pytest import approx

import mgca
from mgca.io.storage import file_digest

pytestmark = pytest.mark.slow
BLOCK = raw_params()["datasets"]["demo"]
BLOCK["features"]["clip"]["fps"] = 1
BLOCK["schedule"].update(epochs=12, batch_size=2)
TINY = {
    "splits": [0, 1],
    "ratios": [75],
    "lambda_base": 0.1,
    "lambda_retain": 0.3,
    "templates.fused": ["A video of {}.", "A picture of {}."],
    "datasets.demo": BLOCK,
    "datasets.custom": json.loads(json.dumps(BLOCK)) | {"source": "folder"},
}
DECODING = {
    "evaluate",
    "sweep",
    "diagnose",
    "timelines",
    "export",
    *(f"table@{name}" for name in raw_params()["tables"]),
}
MAIN = "metrics/demo/open_vocabulary/75_MGCA-Net.json"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("finished"), TINY)
    recipe = yaml.safe_load((ROOT / "data/demo/recipe.yaml").read_text(encoding="utf-8"))
    recipe.update(train_videos=16, test_videos=8, actions=dict(list(recipe["actions"].items())[:8]))
    (project.root / "data/demo/recipe.yaml").write_text(yaml.safe_dump(recipe))
    project.run("dvc", "repro")
    project.commit()
    return project


@pytest.fixture
def project(finished, tmp_path):
    return finished.copy(tmp_path / "project")


def test_the_models_learn_and_a_second_run_does_nothing(finished):
    assert finished.read("metrics/demo/zero_shot/75_MGCA-Net.json")["mAP"] > 30
    assert finished.read(MAIN)["mAP_base"] > 0
    assert stages_run(finished.run("dvc", "repro")) == set()
    assert finished.run("git", "status", "--porcelain") == ""


def test_metrics_read_as_a_table_with_a_line_for_each_row(finished):
    header, *lines = finished.run("dvc", "metrics", "show").strip().splitlines()
    declared = raw_params()
    assert lines[0].startswith("metrics/demo/headline/75.json")
    assert len(lines) == 1 + sum(
        len(table["rows"]) for table in (declared["results"] | declared["tables"]).values()
    )
    assert set(header.split()) == {
        "Path",
        "mAP_base",
        "mAP_novel",
        "mAP_all",
        "mAP",
        "std",
        "diff",
        "ci95",
        "against",
    }
    assert max(map(len, [header, *lines])) + len("activitynet") - len("demo") <= 140


@pytest.mark.parametrize("truth", ["prepared/annotations.csv", "detections/truth.json"])
def test_written_detections_score_as_the_metrics_say(truth, finished):
    files = f"work/demo/{truth}", "work/demo/detections/open_vocabulary/MGCA-Net/75_1.json"
    output = finished.run("mgca", "score", *files, "--json")
    row = finished.read("metrics/demo/details/open_vocabulary.json")["rows"][0]
    assert json.loads(output[output.index("{") :])["mAP"] == approx(
        row["measures"]["mAP_all"]["by_split"]["1"], abs=1e-4
    )


@pytest.mark.parametrize(("model", "table"), [("ov", "open_vocabulary"), ("zs", "zero_shot")])
def test_a_split_s_model_gives_the_pipeline_s_detections_in_mgca_detect(
    model, table, finished, tmp_path, monkeypatch
):
    monkeypatch.setenv("MGCA_CACHE", str(tmp_path.parent / "cache"))
    expected = finished.read(f"work/demo/detections/{table}/MGCA-Net/75_1.json")["results"]
    split, finder = (
        finished.read("work/demo/splits.json")["splits"][1],
        mgca.load(finished.root / f"work/demo/detectors/main/{model}/75_1.safetensors", "cpu"),
    )
    names = split["novel"] + split["base"] * (model == "ov")
    for video in list(expected)[:2]:
        found = finder.detect(
            finished.root / f"work/demo/prepared/videos/{video}.mp4", names, 0, 0, closed_set=True
        )
        theirs = sorted(expected[video], key=lambda one: one["segment"])
        assert theirs
        assert list(found.label) == [one["label"] for one in theirs]
        numbers = [(*one["segment"], one["score"]) for one in theirs]
        np.testing.assert_allclose(found[["start", "end", "score"]], numbers, atol=2e-3)


def test_the_exported_model_knows_every_class_and_works_anywhere(finished, tmp_path, monkeypatch):
    monkeypatch.setenv("MGCA_CACHE", str(tmp_path.parent / "cache"))
    finder = mgca.load(shutil.copy(finished.root / "work/demo/model.safetensors", tmp_path))
    assert list(finder.card.classes) == finished.read("work/demo/prepared/dataset.json")["classes"]
    assert finder.card.decoding == params(TINY).best.decoding
    assert finder.card.open_decoding.decoder == "fusion"
    found = finder.detect(
        finished.root / "work/demo/prepared/videos/test_000.mp4", ["Basket ball"], min_score=0
    )
    assert set(found.label) == {"Basket ball"}


def test_the_report_stands_alone_and_shows_no_figure_of_the_paper(finished):
    page = (finished.root / "plots/demo/report.html").read_text(encoding="utf-8")
    assert page.count("<table>\n<thead>") == 10
    assert page.count('data-chart="') == 7
    assert not re.search(r'(src|href)="(?!data:|#)', re.sub(r"(?s)(<script[^>]*>).*?</script>", r"\1", page))
    assert "(paper " not in page
    assert file_digest(finished.root / "work/demo/splits.json") in page


def test_a_threshold_by_experiment_only_decodes_and_equals_its_row(project):
    before = project.read(MAIN)
    output = project.run("dvc", "exp", "run", "-S", "lambda_base=0.6")
    assert stages_run(output) == {*DECODING, "locate", "report"}
    assert "Report: plots/demo/report.html" in output.rpartition("Running stage")[2]
    assert project.read(MAIN)["mAP_base"] != before["mAP_base"]
    row = json.loads(project.run("git", "show", "HEAD:metrics/demo/lambda_base/75_0.6.json"))
    assert project.read(MAIN) == row | {"diff": 0, "ci95": 0, "against": "MGCA-Net"}

    assert MAIN in project.run("dvc", "metrics", "diff")
    plots = json.loads(project.run("dvc", "plots", "diff", "--json"))
    assert "errors" not in plots
    assert "open_vocabulary" in next(iter(plots["data"]))
    assert len(plots["data"]) == len(list((project.root / "plots/demo/charts").rglob("*.json"))) + 1
    for name, renderers in plots["data"].items():
        assert {rev for one in renderers for rev in one["revisions"]} == {"HEAD", "workspace"}, name


def test_a_comment_reruns_no_stage_and_an_edit_to_decoding_trains_nothing(project):
    for path in (
        "mgca/io/video.py",
        "mgca/model/mgca_net.py",
        "mgca/data/demo.py",
        "stages/train.py",
    ):
        project.edit(path, '"""', '# A comment.\n"""More words. ')
    assert stages_run(project.run("dvc", "repro")) == {"locate"}
    project.edit("mgca/decoding/paper.py", "// 8", "// 2")
    assert stages_run(project.run("dvc", "repro", "evaluate")) == {"locate", "evaluate"}
    assert project.run("git", "diff", "--stat", "metrics/demo/details/zero_shot.json")


def test_the_documented_backbone_trains_alone_and_dvc_sees_edits_to_it(project):
    (project.root / "pooling.py").write_text(documented("extending", "A pooling backbone", "python"))
    added = yaml.safe_load(documented("extending", "A pooling backbone", "yaml"))
    project.write_params(
        TINY
        | {
            "models.ablation.pooling": added["models"]["ablation"]["pooling"],
            "tables.backbones": added["tables"]["backbones"],
        }
    )
    first, second = documented_commands("extending", "A pooling backbone")
    output = project.run(*first)
    assert stages_run(output) == {
        "locate",
        "project@ablation",
        "train@ablation",
        "infer@ablation",
        "table@backbones",
    }
    assert "detectors: 2 to make, 14 reused" in output
    assert "projections: 0 to make" in output
    assert project.read("metrics/demo/backbones/75_pooling.json")["diff"] != 0
    project.edit("pooling.py", "One convolution", "A convolution")
    assert stages_run(project.run(*first)) == {"locate"}
    project.edit("pooling.py", ".relu()", ".tanh()")
    assert "detectors: 2 to make, 14 reused" in project.run("dvc", "repro", "train@ablation")
    assert "detectors: 2 to make, 14 reused" in project.run(*second)


def test_an_override_that_would_do_nothing_is_refused_with_the_key_to_set(project):
    done = project.attempt("dvc", "exp", "run", "-S", "defaults.network.width=256")
    assert done.returncode != 0
    assert "datasets.demo.network.width takes its place" in done.stdout


def test_a_killed_experiment_is_noticed_and_the_way_back_works(project):
    branch = project.run("git", "branch", "--show-current")
    struck, _ = interrupt(
        project, "kill -9 all", lambda name, _: name == "evaluate", "exp", "run", "-S", "n_coarse=1"
    )
    assert (struck, project.run("git", "branch", "--show-current")) == ("evaluate", "")
    for command in (["repro"], ["exp", "run"]):
        done = project.attempt("dvc", *command, "evaluate")
        assert done.returncode != 0
    project.run("sh", "-c", re.search(r"detached HEAD.* run `(.*?)`", done.stdout)[1])
    assert project.run("git", "branch", "--show-current") == branch
    project.run("dvc", "exp", "run", "evaluate")


def test_a_bad_row_stops_the_first_stage(project):
    project.write_params(TINY | {"seed": 1, "tables.n_coarse.rows": [{"epochs": 3}]})
    done = project.attempt("dvc", "repro")
    assert done.returncode != 0
    assert "tables.n_coarse, row 1: epochs is a training key" in done.stdout
    assert "to make" not in done.stdout
    assert "Traceback" not in done.stdout


def kill_a_worker_in_training(nodes, project):
    """A job counts its epochs in a file that it holds open. Returns whether one was caught midway."""
    if not (project.root / "work/custom/features.json").exists():
        return False
    for process in (one for node in nodes for one in family(node)):
        with suppress(psutil.Error):
            counts = [file.position for file in process.open_files() if "/work/tmp" in file.path]
            if counts and 0 < counts[0] < BLOCK["schedule"]["epochs"] - 2:
                process.kill()
                return True
    return False


def test_a_second_run_on_a_linked_folder_and_a_cluster_that_loses_a_worker_is_identical(
    project, tmp_path, monkeypatch
):
    folder = shutil.copytree(project.root / "work/demo/prepared", tmp_path / "my videos")
    (project.root / "data/custom").symlink_to(folder)

    def contents():
        return {
            path: (file_digest(path), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()
        }

    before = contents()
    with running_nodes(tmp_path, monkeypatch) as (address, nodes), ThreadPoolExecutor(1) as thread:
        run = thread.submit(
            project.run, "dvc", "exp", "run", "-S", "dataset=custom", "-S", f"cluster={address}", "evaluate"
        )
        caught = wait_for(lambda: "ended" if run.done() else kill_a_worker_in_training(nodes, project), 900)
        assert "detectors: 4 to make" in run.result()
        assert caught is True
        sockets = [one for node in nodes for process in family(node) for one in process.net_connections()]
        assert {ip_address(one.laddr.ip.removeprefix("::ffff:")).is_loopback for one in sockets} == {True}
    for table in ("open_vocabulary", "zero_shot"):
        assert project.read(f"metrics/custom/details/{table}.json") == project.read(
            f"metrics/demo/details/{table}.json"
        )
    assert contents() == before
    assert (project.root / "work/demo/model.safetensors").exists()

    # A temporary copy finds the clone's data and store.
    project.run("git", "restore", "--staged", "--worktree", "params.yaml")
    output = project.run(
        "dvc", "exp", "run", "--temp", "-S", "dataset=custom", "-S", "splits=[1]", "train@main"
    )
    assert "detectors: 0 to make, 2 reused" in output
    assert not re.search(r"[1-9]\d* to (make|encode)", output)


def test_a_second_clone_pulls_the_results_and_runs_nothing(project, tmp_path):
    project.run("dvc", "remote", "add", "--default", "shelf", str(tmp_path / "remote"))
    project.commit()
    project.run("dvc", "push")
    project.run("git", "clone", "--quiet", ".", str(tmp_path / "clone"))
    clone = Project(tmp_path / "clone")
    clone.run("dvc", "pull")
    assert stages_run(clone.run("dvc", "repro")) == {"export"}
    assert stages_run(clone.run("dvc", "exp", "run", "-S", "n_coarse=1", "evaluate")) == {
        "locate",
        "evaluate",
    }
    row = project.read("metrics/demo/n_coarse/75_1.json")
    assert clone.read("metrics/demo/zero_shot/75_MGCA-Net.json")["mAP"] == row["mAP"]


def test_a_dataset_of_one_class_runs_to_its_end_with_no_setting_changed(project):
    folder = shutil.copytree(project.root / "work/demo/prepared", project.root / "data/custom")
    header, *rows = (folder / "annotations.csv").read_text().splitlines()
    (folder / "annotations.csv").write_text("\n".join([header, *(row for row in rows if ",cycling," in row)]))
    project.run("mgca", "check", "data/custom")
    project.write_params(TINY | {"dataset": "custom", "splits": list(range(10)), "ratios": [75, 50]})
    assert "splits: 1 at 100% base" in project.run("dvc", "repro")
    result = project.read("metrics/custom/open_vocabulary/100_MGCA-Net.json")
    assert result["mAP_base"] == result["mAP_all"]
    assert "no novel class" in (project.root / "plots/custom/tables/zero_shot.md").read_text()
    assert mgca.load(project.root / "work/custom/model.safetensors").card.classes == ("cycling",)


def documented_commands(page, heading):
    block = documented(page, heading, "sh")
    return [shlex.split(line, comments=True) for line in block.replace("\\\n", "").splitlines()]


def test_the_documented_sweep_trains_nothing(project):
    outputs = [project.run(*command) for command in documented_commands("experiments", "Sweep a parameter")]
    assert stages_run("".join(outputs)) == {"locate", "evaluate"}
    [_, commit] = json.loads(project.run("dvc", "exp", "show", "--json"))
    runs = [experiment["revs"][0]["data"] for experiment in commit["experiments"]]
    by_value = {run["params"]["params.yaml"]["data"]["n_coarse"]: run["metrics"] for run in runs}
    assert set(by_value) == {1, 3}
    for value, metrics in by_value.items():
        row = project.read(f"metrics/demo/n_coarse/75_{min(value, 2)}.json")  # there are two novel classes
        assert metrics["metrics/demo/zero_shot/75_MGCA-Net.json"]["data"]["mAP"] == row["mAP"]
        assert "metrics/demo/heads/75_both.json" not in metrics  # which this experiment did not compute


def test_the_documented_way_back_restores_the_defaults(project):
    project.run("dvc", "exp", "run", "-S", "n_neg=2", "evaluate")
    for command in documented_commands("experiments", "Go back to the defaults"):
        project.run(*command)
    assert project.stale_stages() == set()
    assert project.run("git", "status", "--porcelain") == ""
