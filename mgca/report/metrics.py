"""Writes the files that `dvc metrics` and `dvc plots` read, and removes those of deleted tables."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from mgca.config.params import Params
from mgca.config.tables import slugify
from mgca.errors import InputError
from mgca.io.files import write_json, write_text
from mgca.run.workspace import Workspace
from mgca.scoring.results import RowResult, TableResult


def write_records(path: Path, records: Iterable[Mapping[str, object]]) -> None:
    """Write a chart's data with one record on each line, so that git shows which of them changed."""
    lines = ",\n".join(json.dumps(record, ensure_ascii=False, allow_nan=False) for record in records)
    # DVC pastes the data into a script element. A zero-width space keeps a class name from closing it.
    write_text(path, f"[\n{lines}\n]\n".replace("<", "<\u200b"))


def _row_metrics(row: RowResult) -> dict[str, object]:
    if row.misfit:  # DVC does not show lists, so the reason does not widen its table.
        return {row.headline: "n/a", "reasons": [row.misfit]}
    headline = row.measures[row.headline]
    means = {name: measure.mean for name, measure in row.measures.items()}
    spread = {"std": headline.std, "diff": headline.diff, "ci95": headline.ci95}
    figures = {key: round(value, 2) + 0.0 for key, value in (means | spread).items() if value is not None}
    return {**figures, "against": row.against}


def write_results(result: TableResult, work: Workspace) -> None:
    """Write a small metrics file for each row of a table, and the table's details and chart."""
    (work.metrics / result.name).mkdir(parents=True, exist_ok=True)
    records = []
    for row in result.rows:
        write_json(work.metric(result.name, row.ratio, slugify(row.name)), _row_metrics(row))
        for name, measure in row.measures.items():
            bar = {"ratio": f"{row.ratio}% base", "panel": name, "row": row.name}
            records.append({**bar, "mAP": round(measure.mean, 2), "std": round(measure.std or 0, 2)})
    write_json(work.details(result.name), result)
    write_records(work.chart(f"tables/{result.name}"), records)


def write_headline(results: Sequence[TableResult], work: Workspace) -> None:
    """Write the means of each table's first row. The main ones lead, as `dvc exp show` lists few."""
    by_ratio: dict[int, dict[str, float]] = defaultdict(dict)
    for result in results:
        for row in result.rows:
            if row.name == result.rows[0].name:
                by_ratio[row.ratio] |= {name: round(value.mean, 2) for name, value in row.measures.items()}
    for ratio, means in by_ratio.items():
        ordered = {name: means[name] for name in ("mAP_all", "mAP", "mAP_base", "mAP_novel") if name in means}
        write_json(work.headline / f"{ratio}.json", ordered)


def _remove(file: Path) -> None:
    if file.exists():
        file.unlink()
        print(f"Removed {file}")


def remove_leftovers(params: Params, work: Workspace) -> None:
    """Remove the results of tables and model groups that params.yaml no longer has. DVC leaves them."""
    for file in sorted(work.details("any").parent.glob("*.json")):
        if file.stem in params.results | params.tables:
            continue
        try:
            table = TableResult.load(file)
        except (ValidationError, InputError):
            continue
        if table.name == file.stem:  # Otherwise the file is a copy that the user made.
            for row in table.rows:
                _remove(work.metric(table.name, row.ratio, slugify(row.name)))
            with suppress(OSError):  # The folder stays if it holds other files.
                (work.metrics / table.name).rmdir()
            _remove(work.chart(f"tables/{table.name}"))
            _remove(file)
    for group in work.trained_groups() - params.models.keys():
        _remove(work.chart(f"losses/{group}"))
