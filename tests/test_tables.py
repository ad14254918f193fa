"""The shipped tables' rows, on small models trained on synthetic features."""

from itertools import combinations

import numpy as np
import pytest
from builders import params, raw_params, rows_of, synthetic_dataset, synthetic_store

from mgca.data.splits import Split, save_splits
from mgca.features.text import ClassTexts, unit
from mgca.inference import Inference
from mgca.jobs.job import Worker
from mgca.report.timelines import pick_videos
from mgca.scoring import exam as exam_module
from mgca.scoring.evaluation import score_tables
from mgca.scoring.exam import Exam
from mgca.training.detector import DetectorTraining
from mgca.training.lesson import Lesson
from mgca.training.projection import ProjectionTraining
from mgca.workspace import Workspace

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
    store = synthetic_store(work.feature_index, dataset, width=12)
    noisy = 0.03 * np.eye(10, 12) + np.random.default_rng(0).normal(
        0, [[[0.02]], [[0.01]], [[0.01]]], (3, 10, 12)
    )
    texts = ClassTexts(dataset.classes, "synthetic", *unit(noisy.astype("f4") + 0.3), np.zeros((0, 12), "f4"))
    texts.save(work.text)
    lesson = Lesson.of(dataset, SPLIT, store)
    for group, models in PARAMS.models.items():
        for name, model in models.items():
            place = group, name, SPLIT.name
            DetectorTraining(model, lesson).make(work.detector(*place), Worker())
            ProjectionTraining(model, lesson, texts.fused[:5]).make(work.projection(*place), Worker())
            Inference(work.detector(*place), dataset.subset("test"), store).make(
                work.proposals(*place), Worker()
            )
    return work


@pytest.mark.parametrize("name", [*raw_params()["tables"], "zero_shot"])
def test_every_row_detects_something_else(name, work):
    rows = (PARAMS.tables | PARAMS.results)[name].rows
    found = Exam(work, SPLIT).detect(row.setup for row in rows)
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


def test_zero_shot_tests_only_videos_with_a_novel_instance_on_novel_classes(work):
    exam, setup = Exam(work, SPLIT), PARAMS.default["zs"]
    found = exam.detect([setup])[setup]
    assert set(found.video) == {4, 5, 6, 7, 8, 9, 14, 15, 16, 17, 18, 19}
    assert {exam.classes[label] for label in found.label} <= set(SPLIT.novel)


def test_decoding_videos_in_portions_changes_nothing(work, monkeypatch):
    whole = Exam(work, SPLIT).detect(PARAMS.default.values())
    monkeypatch.setattr(exam_module, "_VIDEOS_AT_ONCE", 5)
    for setup, found in Exam(work, SPLIT).detect(PARAMS.default.values()).items():
        np.testing.assert_array_equal(rows_of(found), rows_of(whole[setup]))


def test_figure_3_spreads_its_videos_over_both_kinds(work):
    assert pick_videos(Exam(work, SPLIT), 4) == [7, 17, 2, 12]
    assert sorted(pick_videos(Exam(work, SPLIT), 25)) == list(range(20))
