"""Writing a table's results: small files that `dvc metrics show` reads as a table, details and a chart."""

from collections import defaultdict
from collections.abc import Sequence

from mgca.config.tables import slug_of
from mgca.io.files import write_json
from mgca.report.records import write_records
from mgca.run.workspace import Workspace
from mgca.scoring.results import RowResult, TableResult


def _line(row: RowResult) -> dict[str, object]:
    if row.misfit:  # DVC skips a list, so the reason does not widen every line of its table
        return {row.headline: "n/a", "reasons": [row.misfit]}
    headline = row.measures[row.headline]
    values = {name: measure.mean for name, measure in row.measures.items()}
    spread = {"std": headline.std, "diff": headline.diff, "ci95": headline.ci95}
    figures = {key: round(value, 2) + 0.0 for key, value in (values | spread).items() if value is not None}
    return {**figures, "against": row.against}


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


def write_headline(results: Sequence[TableResult], work: Workspace) -> None:
    """For each ratio, the means of each table's first row. `dvc exp show` has room for the first few."""
    by_ratio: dict[int, dict[str, float]] = defaultdict(dict)
    for result in results:
        for row in (row for row in result.rows if row.name == result.rows[0].name):
            by_ratio[row.ratio] |= {name: round(one.mean, 2) for name, one in row.measures.items()}
    for ratio, means in by_ratio.items():
        ordered = {name: means[name] for name in ("mAP_all", "mAP", "mAP_base", "mAP_novel") if name in means}
        write_json(work.headline / f"{ratio}.json", ordered)


def write_results(result: TableResult, work: Workspace) -> None:
    (work.metrics / result.name).mkdir(parents=True, exist_ok=True)
    for row in result.rows:
        write_json(work.metric(result.name, row.ratio, slug_of(row.name)), _line(row))
    result.save(work.details(result.name))
    write_records(work.chart(f"tables/{result.name}"), _chart(result))
