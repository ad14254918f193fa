import csv
import io
import json
import re

import numpy as np
import pytest
import vl_convert
import yaml
from builders import ROOT, params, raw_params, synthetic_dataset, synthetic_store, synthetic_texts

from mgca.data.splits import Split, save_splits
from mgca.features.text import unit
from mgca.io.files import copy_file
from mgca.report.formats import as_csv, as_latex, as_markdown, main_tables
from mgca.report.grid import Grid
from mgca.report.metrics import remove_leftovers, write_records, write_results
from mgca.run.job import Worker
from mgca.run.workspace import Workspace
from mgca.scoring.results import Measure, RowResult, TableResult, interval95
from mgca.training.detector import DetectorTraining
from mgca.training.inference import Inference
from mgca.training.probe import ProbeFitting
from mgca.training.projection import ProjectionTraining
from mgca.training.training_set import make_training_set
from stages.diagnose import diagnose
from stages.evaluate import evaluate
from stages.losses import losses
from stages.report import report
from stages.support.experiments import remove_outdated_results
from stages.sweep import sweep
from stages.table import table
from stages.timelines import timelines

NASTY = r"=1+1 | <b>$x_1$</b> & 5% \input{a}"


def grid(name="MGCA-Net", benchmark=None, diff=1.234, ci95=0.5, **fields):
    by_tiou = {"0.5": 50.0, "0.55": 45.0}
    measure = Measure(mean=47.5, std=2.04, diff=diff, ci95=ci95, by_split={}, by_tiou=by_tiou, by_class={})
    row = RowResult(
        name=name, ratio=75, task="zs", is_default=False, headline="mAP", measures={"mAP": measure}, **fields
    )
    return Grid.from_result(TableResult(name="zero_shot", title="Zero shot", rows=[row]), benchmark)


def test_other_datasets_show_no_figures_of_the_paper():
    assert grid().text() == [
        ["base", "row", "mAP@0.5", "mAP@0.55", "mAP", "difference in mAP", "against"],
        ["75%", "MGCA-Net", "50.0", "45.0", "47.5 ± 2.0", "+1.23 ± 0.50 *", "default"],
    ]
    assert "paper" not in as_csv(grid())


def test_a_benchmark_shows_the_figures_of_the_paper():
    assert grid(benchmark="thumos14").text()[1][2:5] == [
        "50.0 (paper 49.6, +0.4)",
        "45.0",
        "47.5 ± 2.0 (paper 48.0, -0.5)",
    ]
    assert (
        as_csv(grid(benchmark="activitynet")).splitlines()[-1]
        == "75,MGCA-Net,mAP,47.5,2.04,1.234,0.5,35.0,12.5,default"
    )
    assert "paper" not in as_markdown(grid("our own row", "thumos14"))


@pytest.mark.parametrize(
    ("diff", "ci95", "text"), [(-0.4, 0.5, "-0.40 ± 0.50"), (-0.001, None, "+0.00"), (2.5, 0, "+2.50")]
)
def test_only_an_interval_that_leaves_out_zero_gets_a_star(diff, ci95, text):
    assert grid(diff=diff, ci95=ci95).lines[0].difference == text


@pytest.mark.parametrize(
    ("count", "student"), [(2, 12.706205), (3, 4.302653), (10, 2.262157), (101, 1.983972)]
)
def test_the_interval_uses_students_t(count, student):
    values = np.arange(count)
    assert interval95(values) == pytest.approx(student * values.std(ddof=1) / count**0.5, rel=1e-6)


def test_every_row_of_the_paper_is_a_shipped_row():
    shipped = params().results | params().tables
    paper = yaml.safe_load((ROOT / "mgca/report/paper.yaml").read_text())
    assert paper["thumos14"].keys() == shipped.keys() - {"improvements"}
    for name, printed in paper["thumos14"].items():
        assert printed["rows"].keys() == {row.name for row in shipped[name].rows} - {
            "authors decoding",
            "CLIP alone",
        }
        assert {len(row[ratio]) for row in printed["rows"].values() for ratio in (75, 50)} == {
            len(printed["columns"])
        }


def test_every_format_names_the_row_that_a_difference_is_from(tmp_path):
    shown, work = grid(against="=a_b"), Workspace("demo", tmp_path)
    assert "| +1.23 ± 0.50 \\* | =a_b |\n" in as_markdown(shown)
    assert r"0.50 * & =a\_b \\" in as_latex(shown)
    assert r"\begin{tabular}{llrrrrl}" in as_latex(shown)
    assert [line["against"] for line in csv.DictReader(io.StringIO(as_csv(shown)))] == ["", "", "'=a_b"]
    assert main_tables([shown], ["zero_shot"]).endswith("+1.23 ± 0.50 *     =a_b")
    write_results(TableResult(name="t", title="", rows=[shown.lines[0].row]), work)
    written = json.loads(work.metric("t", 75, "MGCA-Net").read_text())
    assert written == {"mAP": 47.5, "std": 2.04, "diff": 1.23, "ci95": 0.5, "against": "=a_b"}
    assert TableResult.load(work.details("t")).rows[0].against == "=a_b"


def test_the_details_of_release_0_3_are_against_the_default(tmp_path):
    measure = {"mean": 40, "std": 1, "diff": 0, "ci95": 0, "by_split": {}, "by_tiou": {}, "by_class": {}}
    row = {"name": "a", "ratio": 75, "task": "zs", "is_default": True, "headline": "mAP", "misfit": None}
    rows = [
        row | {"measures": {"mAP": measure}},
        row | {"name": "b", "is_default": False, "measures": {"mAP": measure | {"diff": 2, "ci95": 3}}},
    ]
    (tmp_path / "t.json").write_text(json.dumps({"version": 1, "name": "t", "title": "", "rows": rows}))
    _, *lines = Grid.from_result(TableResult.load(tmp_path / "t.json"), None).text()
    assert [line[-2:] for line in lines] == [["default", ""], ["+2.00 ± 3.00", "default"]]


def test_names_are_escaped_in_every_format():
    assert list(csv.reader(io.StringIO(as_csv(grid(NASTY)))))[1][1] == f"'{NASTY}"
    assert r"=1+1 \| \<b\>\$x_1\$\</b\> \& 5% \\input{a}" in as_markdown(grid(NASTY))
    assert r"\textgreater{}\$x\_1\$" in as_latex(grid(NASTY))
    assert r"\& 5\% \textbackslash{}input\{a\}" in as_latex(grid(NASTY))


def test_a_name_cannot_close_the_script_of_the_dvc_plots_page(tmp_path):
    write_records(tmp_path / "chart.json", [{"class": "</script><b>"}])
    [record] = json.loads((tmp_path / "chart.json").read_text(encoding="utf-8"))
    assert "</" not in record["class"]
    assert record["class"].replace("\u200b", "") == "</script><b>"


def test_files_of_a_removed_table_are_deleted_and_user_files_are_kept(tmp_path):
    work = Workspace("demo", tmp_path)
    for name in ("gone", "noted", "heads"):
        write_results(TableResult(name=name, title="", rows=[grid().lines[0].row]), work)
    own = [
        work.details("baseline"),
        work.metrics / "noted/notes.json",
        work.chart("losses/mine"),
        work.details("x"),
    ]
    for file in own[:3]:
        copy_file(work.details("gone"), file)
    own[3].write_text("no table")
    remove_leftovers(params(), work)
    kept = {work.details("heads"), work.metric("heads", 75, "MGCA-Net"), work.chart("tables/heads"), *own}
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == kept
    assert not (work.metrics / "gone").exists()


def test_a_row_that_cannot_apply_says_why(tmp_path):
    fits, work = grid().lines[0].row, Workspace("demo", tmp_path)
    misfit = fits.model_copy(update={"name": "4", "measures": {}, "misfit": "too few base classes (3)"})
    result = TableResult(name="n_neg", title="", rows=[fits, misfit])
    write_results(result, work)
    written = json.loads(work.metric("n_neg", 75, "4").read_text())
    assert written == {"mAP": "n/a", "reasons": [misfit.misfit]}
    shown = Grid.from_result(result, None)
    assert shown.text()[2] == ["75%", "4", "", "", "", "n/a: too few base classes (3)", ""]
    assert as_csv(shown).splitlines()[-1] == "75,4,mAP,,,,,too few base classes (3),"
    assert misfit.misfit in as_markdown(shown)
    assert misfit.misfit in as_latex(shown)


def test_a_partial_experiment_keeps_no_results_of_an_earlier_run_on_its_dataset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lock = {"stages": {"table@heads": {"outs": [{"path": "metrics/demo/heads"}]}}}
    (tmp_path / "dvc.lock").write_text(yaml.safe_dump(lock))
    demo, custom = Workspace("demo"), Workspace("custom")
    for file in (
        demo.metric("heads", 75, "a"),
        custom.metric("heads", 75, "a"),
        custom.inputs / "table@heads",
    ):
        copy_file(tmp_path / "dvc.lock", file)
    remove_outdated_results(custom, ["table@heads"])
    assert demo.metric("heads", 75, "a").exists()
    assert not custom.metric("heads", 75, "a").exists()


def run_report_stages(root, split):
    """Run every stage from `evaluate` on, for one split of synthetic features and a single model."""
    small = {"network": {"width": 16, "heads": 2, "levels": 2, "window": 5}, "schedule": {"epochs": 2}}
    one_table = {"improvements": raw_params()["tables"]["improvements"]}
    changes = {"lambda_retain": 0, "lambda_base": 0, "tables": one_table}  # the model is barely trained
    given = params({f"datasets.demo.{key}": value for key, value in small.items()} | changes)
    work, dataset = Workspace("demo", root), synthetic_dataset(split.base + split.novel)
    videos = tuple(one.model_copy(update={"path": None}) for one in dataset.videos)
    dataset.model_copy(update={"videos": videos}).save(work.dataset)
    save_splits(work.splits, [split])
    store = synthetic_store(work.feature_index, dataset)
    vectors = unit(np.stack([np.eye(len(dataset.classes), 8, dtype="f4") + 0.1] * 3))
    texts = synthetic_texts(dataset.classes, vectors)
    texts.save(work.text)
    model, training_set = given.models["main"]["ov"], make_training_set(dataset, split, store)
    ProbeFitting(training_set).make(work.probe(split.name), Worker())
    made = {
        path: root / f"{path.__name__}.safetensors"
        for path in (work.detector, work.projection, work.proposals)
    }
    DetectorTraining(model, training_set).make(made[work.detector], Worker())
    ProjectionTraining(model, training_set, texts.fused[: len(split.base)]).make(
        made[work.projection], Worker()
    )
    Inference(made[work.detector], dataset.subset("test"), store).make(made[work.proposals], Worker())
    for group, models in given.models.items():
        for name in models:
            for path, file in made.items():
                copy_file(file, path(group, name, split.name))
        losses(given, work, group)
    table(given, work, "improvements")
    for stage in (evaluate, sweep, diagnose, timelines, report):
        stage(given, work)
    return work


def charts_of(work):
    page = (work.plots / "report.html").read_text(encoding="utf-8")
    return json.JSONDecoder().raw_decode(page.partition("const charts = ")[2])[0]


def test_one_class_is_reported(tmp_path, capsys):
    work = run_report_stages(tmp_path, Split(ratio=100, number=0, base=("a",), novel=()))
    assert list(json.loads((work.headline / "100.json").read_text())) == ["mAP_all", "mAP_base"]
    assert [name for name, spec in charts_of(work).items() if not spec] == ["sweep"]
    assert "novel" not in work.chart("false_positives").read_text()
    assert "n/a: no novel class" in (work.plots / "report.html").read_text(encoding="utf-8")
    assert "n/a: no novel class" in capsys.readouterr().out


def test_one_split_is_reported_and_names_are_escaped(tmp_path, capsys):
    work = run_report_stages(
        tmp_path, Split(ratio=75, number=0, base=("</script><b>", "b", "c"), novel=("d",))
    )
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("I. Open vocabulary", "II. Zero shot", "zs best"))
    assert printed.endswith(f"Report: {work.plots / 'report.html'}\n")
    assert (work.plots / "report.html").read_text(encoding="utf-8").count("</script") == 2
    assert re.search(
        "<td>no detector</td>.*<td>best</td></tr>", (work.plots / "report.html").read_text("utf-8")
    )
    drawn = {
        name: vl_convert.vegalite_to_svg(spec, vl_version="5.21") for name, spec in charts_of(work).items()
    }
    assert "/script&gt;" in drawn["ap_by_class"]
    assert not any("revision" in svg or "undefined" in svg for svg in drawn.values())
