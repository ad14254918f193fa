"""Writing a table's results: small files that `dvc metrics show` reads as a table, details and a chart."""

from mgca.config.tables import Table
from mgca.files import write_json
from mgca.report.records import write_records
from mgca.scoring.results import RowResult, TableResult
from mgca.workspace import Workspace


def _line(row: RowResult) -> dict[str, float]:
    headline = row.measures[row.headline]
    values = {name: measure.mean for name, measure in row.measures.items()}
    spread = {"std": headline.std, "diff": headline.diff, "ci95": headline.ci95}
    return {key: round(value, 2) + 0.0 for key, value in (values | spread).items() if value is not None}


def _chart(result: TableResult) -> list[dict[str, object]]:
    return [
        {
            "ratio": f"{row.ratio}% base",
            "panel": name,
            "row": row.name,
            "mAP": round(measure.mean, 2),
            "std": round(measure.std or 0, 2),
        }
        for row in result.rows
        for name, measure in row.measures.items()
    ]


def write_results(table: Table, result: TableResult, work: Workspace) -> None:
    slugs = {row.name: row.slug for row in table.rows}
    (work.metrics / table.name).mkdir(parents=True, exist_ok=True)
    for row in result.rows:
        write_json(work.metrics / table.name / f"{row.ratio}_{slugs[row.name]}.json", _line(row))
    result.save(work.details(table.name))
    write_records(work.chart(f"tables/{table.name}"), _chart(result))
