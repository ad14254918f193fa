"""Scores the rows of params.yaml's tables on every split.

Each row's AP is kept in the job store, so a row is decoded again only if its inputs or its code change.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from mgca.config.params import Params
from mgca.config.tables import Row, Setup, Table
from mgca.data.dataset import Dataset
from mgca.decoding.decode import reset_unused_settings
from mgca.io.files import copy_file, write_json, write_text
from mgca.io.storage import ARRAY, file_digest
from mgca.run.reuse import is_stored, key_of
from mgca.run.workspace import Workspace
from mgca.scoring.average_precision import average_precision
from mgca.scoring.evaluator import Evaluator, on_every_split
from mgca.scoring.predictions import Prediction, predictions_as_json
from mgca.scoring.results import DEFAULT_ROW, ClassAp, RowResult, Scores, TableResult
from mgca.segments import Segments


def _write_detections(path: Path, evaluator: Evaluator, setup: Setup, found: Segments) -> None:
    """List every tested video, even with no detection. Times count from the start of the whole recording."""
    videos: dict[str, list[Prediction]] = {
        evaluator.videos[index].name: [] for index in evaluator.tested_videos(setup.task)
    }
    for index, label, start, end, score in zip(*(column.tolist() for column in found.columns()), strict=True):
        video = evaluator.videos[index]
        videos[video.name].append((evaluator.classes[label], video.start + start, video.start + end, score))
    write_text(path, predictions_as_json(videos))


def _write_truth(work: Workspace) -> None:
    """Write the instances that the detections are scored against, in ActivityNet's layout."""
    database: dict[str, dict[str, Any]] = {}
    for video in Dataset.load(work.dataset).subset("test"):
        entry = database.setdefault(video.name, {"duration": video.whole_duration, "annotations": []})
        for instance in video.instances:
            segment = [video.start + instance.start, video.start + instance.end]
            entry["annotations"].append({"label": instance.label, "segment": segment})
    write_json(work.detections / "truth.json", {"database": database}, indent=None)


def _score_split(
    keys: Mapping[Setup, str], tiou: Sequence[float], folders: Mapping[Path, Setup], evaluator: Evaluator
) -> dict[Setup, ClassAp]:
    """Return each setup's AP on one split. `keys` identify the setups' settings and code."""
    digest = cache(file_digest)
    ap_files = {
        setup: evaluator.work.store.file(key, evaluator.split, *map(digest, evaluator.input_files(setup)))
        for setup, key in keys.items()
    }
    json_files = {setup: ap_files[setup].with_suffix(".json") for setup in folders.values()}
    missing = {file: setup for setup, file in [*ap_files.items(), *json_files.items()] if not is_stored(file)}
    for setup, found in evaluator.detect(missing.values()).items():
        ap = average_precision(evaluator.truth(setup.task), found, len(evaluator.classes), tiou)
        ARRAY.save(ap_files[setup], {"ap": ap})
        if setup in json_files:
            _write_detections(json_files[setup], evaluator, setup, found)
    for folder, setup in folders.items():
        copy_file(json_files[setup], folder / f"{evaluator.split.name}.json")
    scores: dict[Setup, ClassAp] = {}
    for setup, file in ap_files.items():
        by_class = zip(evaluator.classes, ARRAY.load(file)[0]["ap"], strict=True)
        scores[setup] = {name: ap for name, ap in by_class if not np.isnan(ap[0])}
    return scores


def score_setups(
    setups: Iterable[Setup], params: Params, work: Workspace, folders: Mapping[Path, Setup] | None = None
) -> dict[int, dict[Setup, Scores]]:
    """Return each ratio's scores. The detections of the setups in `folders` are also written there."""
    tiou = params.scoring.tiou
    keys = {
        setup: key_of(_score_split, Evaluator, tiou, setup.task, reset_unused_settings(setup.decoding))
        for setup in setups
    }
    results = on_every_split(partial(_score_split, keys, tiou, folders or {}), work, params.declared.workers)
    return {
        ratio: {
            setup: Scores(setup.task, tiou, {split: scores[setup] for split, scores in splits.items()})
            for setup in keys
        }
        for ratio, splits in results.items()
    }


def _baseline(row: Row, table: Table, params: Params, classes: tuple[int, int]) -> Row:
    """Return the row that `row.against` names if it suits the class counts, or else the task's default."""
    usable = [
        other
        for other in table.rows
        if other.setup.task == row.setup.task and not other.why_not_applicable(*classes)
    ]
    candidates = [other for other in usable if other.name == row.against]
    candidates += [other for other in (row, *usable) if params.is_default(other.setup)]
    return candidates[0] if candidates else Row(DEFAULT_ROW, params.default[row.setup.task])


def _row_result(row: Row, table: Table, params: Params, scores: Mapping[Setup, Scores]) -> RowResult:
    splits = list(scores[row.setup].ap)
    classes = max(len(split.base) for split in splits), max(len(split.novel) for split in splits)
    misfit, baseline = row.why_not_applicable(*classes), _baseline(row, table, params, classes)
    measures = {} if misfit else scores[row.setup].measures(scores[baseline.setup])
    headline = table.compare if table.compare in measures else "mAP_all"
    return RowResult(
        name=row.name,
        ratio=splits[0].ratio,
        task=row.setup.task,
        is_default=params.is_default(row.setup),
        against=baseline.name,
        headline="mAP" if row.setup.task == "zs" else headline,
        measures=measures,
        misfit=None if measures else misfit or "no test instance",
    )


def score_tables(
    tables: Sequence[Table], params: Params, work: Workspace, keep_detections: bool = False
) -> list[TableResult]:
    """Score each table's rows. The default setups are scored too, since rows are compared with them."""
    folders = {work.detections / table.name / row.slug: row.setup for table in tables for row in table.rows}
    defaults = [params.default[setup.task] for setup in folders.values()]
    by_ratio = score_setups(
        [*folders.values(), *defaults], params, work, folders if keep_detections else None
    )
    if keep_detections:
        _write_truth(work)
    results = []
    for table in tables:
        rows = [_row_result(row, table, params, scores) for scores in by_ratio.values() for row in table.rows]
        results.append(TableResult(name=table.name, title=table.title, rows=rows))
    return results
