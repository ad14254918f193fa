"""Scoring setups and tables on every split."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from mgca.config.params import Params
from mgca.config.tables import Row, Setup, Table
from mgca.data.dataset import Dataset, Video
from mgca.decoding.decode import as_read
from mgca.io.files import copy_file, write_json, write_text
from mgca.io.storage import ARRAY
from mgca.run.reuse import is_stored, key_of
from mgca.run.workspace import Workspace
from mgca.scoring.average_precision import average_precision
from mgca.scoring.evaluator import Evaluator, on_every_split
from mgca.scoring.predictions import Found, predictions_as_json
from mgca.scoring.results import UNLISTED, RowResult, TableResult
from mgca.scoring.summary import ClassAp, Scores
from mgca.segments import Segments


def _write_detections(path: Path, evaluator: Evaluator, setup: Setup, found: Segments) -> None:
    """A tested video with no detection has an empty list. Times count from the start of the recording."""
    videos: dict[str, list[Found]] = {
        evaluator.videos[one].name: [] for one in evaluator.tested_videos(setup.task)
    }
    for index, label, start, end, score in zip(*(column.tolist() for column in found.columns()), strict=True):
        video = evaluator.videos[index]
        videos[video.name].append((evaluator.classes[label], video.start + start, video.start + end, score))
    write_text(path, predictions_as_json(videos))


def _write_truth(path: Path, videos: Iterable[Video]) -> None:
    """The instances that the detections are scored against, in ActivityNet's layout."""
    database: dict[str, dict[str, Any]] = {}
    for video in videos:
        listed = database.setdefault(video.name, {"duration": video.whole_duration, "annotations": []})
        listed["annotations"] += [
            {"label": one.label, "segment": [video.start + one.start, video.start + one.end]}
            for one in video.instances
        ]
    write_json(path, {"database": database}, indent=None)


def _score(
    setups: Sequence[Setup], tiou: Sequence[float], kept: Mapping[Path, Setup], evaluator: Evaluator
) -> dict[Setup, ClassAp]:
    scores = evaluator.stored(setups, (_score, tiou))
    written = evaluator.stored(kept.values(), _write_detections, ".json")
    missing = {
        file: setup for files in (scores, written) for setup, file in files.items() if not is_stored(file)
    }
    for setup, found in evaluator.detect(missing.values()).items():
        ap = average_precision(evaluator.truth(setup.task), found, len(evaluator.classes), tiou)
        ARRAY.save(scores[setup], {"ap": ap})
        if setup in written:
            _write_detections(written[setup], evaluator, setup, found)
    for folder, setup in kept.items():
        copy_file(written[setup], folder / f"{evaluator.split.name}.json")
    by_class = {
        setup: zip(evaluator.classes, ARRAY.load(file)[0]["ap"], strict=True)
        for setup, file in scores.items()
    }
    return {setup: {name: ap for name, ap in own if not np.isnan(ap[0])} for setup, own in by_class.items()}


def score_setups(
    setups: Iterable[Setup], params: Params, work: Workspace, kept: Mapping[Path, Setup] | None = None
) -> dict[int, dict[Setup, Scores]]:
    """Each ratio's scores. `kept` names folders to write some of the setups' detections to."""
    distinct, tiou = list(dict.fromkeys(setups)), params.scoring.tiou
    # The code is read once here, and not by each worker.
    key_of(Evaluator, _score, _write_detections, [as_read(one.decoding) for one in distinct])
    answers = on_every_split(partial(_score, distinct, tiou, kept or {}), work, params.declared.workers)
    return {
        ratio: {
            setup: Scores(setup.task, tiou, {split: scores[setup] for split, scores in splits.items()})
            for setup in distinct
        }
        for ratio, splits in answers.items()
    }


def _compared_with(row: Row, table: Table, params: Params, classes: tuple[int, int]) -> Row:
    """Its `against`, if that applies to so many base and novel classes. Otherwise its task's default."""
    fitting = [one for one in table.rows if one.setup.task == row.setup.task and not one.misfit(*classes)]
    named = (one for one in fitting if one.name == row.against)
    defaults = (one for one in (row, *fitting) if params.is_default(one.setup))
    return next(chain(named, defaults), Row(UNLISTED, params.default[row.setup.task]))


def _row_result(row: Row, table: Table, params: Params, scores: Mapping[Setup, Scores]) -> RowResult:
    own, splits = scores[row.setup], list(scores[row.setup].ap)
    classes = max(len(one.base) for one in splits), max(len(one.novel) for one in splits)
    misfit, against = row.misfit(*classes), _compared_with(row, table, params, classes)
    measures = {} if misfit else own.measures(scores[against.setup])
    headline = "mAP" if row.setup.task == "zs" else table.compare if table.compare in measures else "mAP_all"
    return RowResult(
        name=row.name,
        ratio=splits[0].ratio,
        task=row.setup.task,
        is_default=params.is_default(row.setup),
        against=against.name,
        headline=headline,
        measures=measures,
        misfit=None if measures else misfit or "no test instance",
    )


def score_tables(
    tables: Sequence[Table], params: Params, work: Workspace, keep_detections: bool = False
) -> list[TableResult]:
    """The default setups are scored too, since a row may be compared with one that no table lists."""
    rows = {work.detections / table.name / row.slug: row.setup for table in tables for row in table.rows}
    defaults = [params.default[setup.task] for setup in rows.values()]
    scores = score_setups([*rows.values(), *defaults], params, work, rows if keep_detections else None)
    if keep_detections:
        _write_truth(work.detections / "truth.json", Dataset.load(work.dataset).subset("test"))
    return [
        TableResult(
            name=table.name,
            title=table.title,
            rows=[_row_result(row, table, params, own) for own in scores.values() for row in table.rows],
        )
        for table in tables
    ]
