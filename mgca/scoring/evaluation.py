"""Scoring setups and tables on every split."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from mgca.config.params import Params
from mgca.config.tables import Setup, Table
from mgca.files import write_text
from mgca.scoring.average_precision import average_precision
from mgca.scoring.exam import Exam, on_every_split
from mgca.scoring.predictions import Found, predictions_as_json
from mgca.scoring.results import RowResult, TableResult
from mgca.scoring.summary import ClassAp, Scores
from mgca.segments import Segments
from mgca.workspace import Workspace


def _write_detections(path: Path, exam: Exam, setup: Setup, found: Segments) -> None:
    """A tested video with no detection has an empty list."""
    videos: dict[str, list[Found]] = {exam.videos[one].name: [] for one in exam.tested_videos(setup.task)}
    for video, label, start, end, score in zip(*(column.tolist() for column in found.columns()), strict=True):
        videos[exam.videos[video].name].append((exam.classes[label], start, end, score))
    write_text(path, predictions_as_json(videos))


def _score(
    setups: Sequence[Setup], tiou: Sequence[float], kept: Mapping[Path, Setup], exam: Exam
) -> dict[Setup, ClassAp]:
    detections = exam.detect(setups)
    for folder, setup in kept.items():
        _write_detections(folder / f"{exam.split.name}.json", exam, setup, detections[setup])
    scores: dict[Setup, ClassAp] = {}
    for setup, found in detections.items():
        ap = average_precision(exam.truth(setup.task), found, len(exam.classes), tiou)
        scores[setup] = {
            name: row for name, row in zip(exam.classes, ap, strict=True) if not np.isnan(row[0])
        }
    return scores


def score_setups(
    setups: Iterable[Setup], params: Params, work: Workspace, kept: Mapping[Path, Setup] | None = None
) -> dict[int, dict[Setup, Scores]]:
    """Each ratio's scores. `kept` names folders to write some of the setups' detections to."""
    distinct, tiou = list(dict.fromkeys(setups)), params.scoring.tiou
    answers = on_every_split(partial(_score, distinct, tiou, kept or {}), work, params.declared.workers)
    return {
        ratio: {
            setup: Scores(setup.task, tiou, {split: scores[setup] for split, scores in splits.items()})
            for setup in distinct
        }
        for ratio, splits in answers.items()
    }


def score_tables(
    tables: Sequence[Table], params: Params, work: Workspace, keep_detections: bool = False
) -> list[TableResult]:
    """Each row is compared with the default setup of its task, whether or not the table lists that one."""
    rows = {work.detections / table.name / row.slug: row.setup for table in tables for row in table.rows}
    defaults = [params.default[setup.task] for setup in rows.values()]
    scores = score_setups([*rows.values(), *defaults], params, work, rows if keep_detections else None)
    return [
        TableResult(
            name=table.name,
            title=table.title,
            rows=[
                RowResult(
                    name=row.name,
                    ratio=ratio,
                    task=row.setup.task,
                    is_default=params.is_default(row.setup),
                    headline=table.compare if table.compare in measures else list(measures)[-1],
                    measures=measures,
                )
                for ratio, of in scores.items()
                for row in table.rows
                if (measures := of[row.setup].measures(of[params.default[row.setup.task]]))
            ],
        )
        for table in tables
    ]
