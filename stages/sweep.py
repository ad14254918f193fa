"""Chart base against novel mAP as each routing threshold changes."""

from mgca.config.params import Params
from mgca.report.metrics import write_records
from mgca.run.workspace import Workspace
from mgca.scoring.evaluation import score_setups

_MEASURES = ("mAP_base", "mAP_novel")


def sweep(params: Params, work: Workspace) -> None:
    points = {
        (key, value): params.setup({key: value}, "ov", "main", "sweep")
        for key, values in params.declared.sweep
        for value in sorted(values)
    }
    records = []
    for ratio, scores in score_setups(points.values(), params, work).items():
        for (key, value), setup in points.items():
            if all(scores[setup].has(name) for name in _MEASURES):
                means = {name: round(float(scores[setup].mean_ap(name).mean()), 2) for name in _MEASURES}
                records.append({"ratio": f"{ratio}% base", "panel": key, "threshold": value} | means)
    write_records(work.chart("sweep"), records)
