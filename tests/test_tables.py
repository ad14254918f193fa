"""The shipped tables' rows, on small models trained on synthetic features."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from builders import params, raw_params, rows_of, synthetic_dataset, synthetic_store, synthetic_texts

from mgca.data.splits import Split, save_splits
from mgca.features.text import unit
from mgca.report.grid import Grid
from mgca.report.timelines import pick_videos
from mgca.run.job import Worker
from mgca.run.workspace import Workspace
from mgca.scoring import evaluation
from mgca.scoring import evaluator as evaluator_module
from mgca.scoring.evaluation import score_tables
from mgca.scoring.evaluator import Evaluator
from mgca.scoring.results import Scores
from mgca.training.detector import DetectorTraining
from mgca.training.inference import Inference
from mgca.training.probe import ProbeFitting
from mgca.training.projection import ProjectionTraining
from mgca.training.training_set import make_training_set

PARAMS = params(
    {
        "datasets.demo.network": {
            "width": 32,
            "levels": 2,
            "window": 5,
            "change_gain": 0,
            "channel_dropout": 0,
        },
        "datasets.demo.schedule": {"epochs": 40, "batch_size": 4, "learning_rate": 0.005},
    }
)
SPLIT = Split(ratio=50, number=0, base=tuple("abcde"), novel=tuple("fghij"))


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    work, dataset = Workspace("toy", tmp_path_factory.mktemp("tables")), synthetic_dataset("abcdefghij", 20)
    dataset.save(work.dataset)
    save_splits(work.splits, [SPLIT])
    store = synthetic_store(work.feature_index, dataset, width=12, kinds=("image", "video", "motion"))
    noisy = 0.03 * np.eye(10, 12) + np.random.default_rng(0).normal(
        0, [[[0.02]], [[0.01]], [[0.01]]], (3, 10, 12)
    )
    texts = synthetic_texts(dataset.classes, unit(noisy.astype("f4") + 0.3))
    texts.save(work.text)
    training_set = make_training_set(dataset, SPLIT, store)
    ProbeFitting(training_set).make(work.probe(SPLIT.name), Worker())
    for group, models in PARAMS.models.items():
        for name, model in models.items():
            place = group, name, SPLIT.name
            DetectorTraining(model, training_set).make(work.detector(*place), Worker())
            ProjectionTraining(model, training_set, texts.fused[:5]).make(work.projection(*place), Worker())
            Inference(work.detector(*place), dataset.subset("test"), store).make(
                work.proposals(*place), Worker()
            )
    return work


@pytest.mark.parametrize("name", [*raw_params()["tables"], "zero_shot"])
def test_every_row_detects_something_else(name, work):
    rows = (PARAMS.tables | PARAMS.results)[name].rows
    # With room for so few, the best detections of two rows may be the same base instances.
    rows = [
        replace(
            row,
            setup=replace(row.setup, decoding=row.setup.decoding.model_copy(update={"max_detections": 200})),
        )
        for row in rows
    ]
    found = Evaluator(work, SPLIT).detect(row.setup for row in rows)
    for one, other in combinations(rows, 2):
        assert not np.array_equal(rows_of(found[one.setup]), rows_of(found[other.setup])), (
            one.name,
            other.name,
        )


def test_a_row_equal_to_the_defaults_gives_the_main_result(work):
    main = {
        table.rows[0].task: table.rows[0]
        for table in score_tables(list(PARAMS.results.values()), PARAMS, work)
    }
    for table in score_tables(list(PARAMS.tables.values()), PARAMS, work):
        defaults = [row for row in table.rows if row.is_default]
        assert defaults, table.name
        assert all(row.measures == main[row.task].measures for row in defaults)


def test_a_difference_is_from_the_row_that_it_names(work, monkeypatch):
    rows = [
        {"name": "paper"},
        {"name": "one", "n_coarse": 1},
        {"name": "three", "n_coarse": 3, "against": "one"},
        {"name": "paper again", "against": "three"},
        {"name": "too many", "n_coarse": 6},
        {"name": "four", "n_coarse": 4, "against": "too many"},
        {"name": "other task", "task": "ov", "n_coarse": 1},
    ]
    given, ap = params({"tables.n_coarse.rows": rows}), {1: 70, 2: 40, 3: 58, 4: 45, 6: 0}

    def score_setups(setups, *_):
        by_class = {one: dict.fromkeys("af", np.array([ap[one.decoding.n_coarse]])) for one in setups}
        return {50: {one: Scores(one.task, [0.5], {SPLIT: own}) for one, own in by_class.items()}}

    monkeypatch.setattr(evaluation, "score_setups", score_setups)
    [result] = score_tables([given.tables["n_coarse"]], given, work)
    assert [(line.difference, line.against) for line in Grid.from_result(result, None).lines] == [
        ("default", ""),
        ("+30.00", "paper"),
        ("-12.00", "one"),
        ("-18.00", "three"),
        ("n/a: too few novel classes (5)", ""),
        ("+5.00", "paper"),
        ("+30.00", "default"),
    ]


def test_zero_shot_tests_only_videos_with_a_novel_instance_on_novel_classes(work):
    evaluator, setup = Evaluator(work, SPLIT), PARAMS.default["zs"]
    found = evaluator.detect([setup])[setup]
    assert set(found.video) == {4, 5, 6, 7, 8, 9, 14, 15, 16, 17, 18, 19}
    assert {evaluator.classes[label] for label in found.label} <= set(SPLIT.novel)


def test_decoding_videos_in_portions_changes_nothing(work, monkeypatch):
    whole = Evaluator(work, SPLIT).detect(PARAMS.default.values())
    monkeypatch.setattr(evaluator_module, "_VIDEOS_AT_ONCE", 5)
    for setup, found in Evaluator(work, SPLIT).detect(PARAMS.default.values()).items():
        np.testing.assert_allclose(rows_of(found), rows_of(whole[setup]), rtol=1e-14)


def test_figure_3_spreads_its_videos_over_both_kinds(work):
    assert pick_videos(Evaluator(work, SPLIT), 4) == [7, 17, 2, 12]
    assert sorted(pick_videos(Evaluator(work, SPLIT), 25)) == list(range(20))
