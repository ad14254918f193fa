"""Score Tables I and II, write their detections, and chart mAP against tIoU and AP by class."""

from mgca.config.params import Params
from mgca.report.metrics import write_headline, write_records, write_results
from mgca.run.workspace import Workspace
from mgca.scoring.evaluation import score_tables

_SERIES = {"mAP_base": "open vocabulary, base", "mAP_novel": "open vocabulary, novel", "mAP": "zero shot"}


def evaluate(params: Params, work: Workspace) -> None:
    tables = list(params.results.values())
    results = score_tables(tables, params, work, keep_detections=True)
    write_headline(results, work)
    by_tiou, by_class = [], []
    for table, result in zip(tables, results, strict=True):
        write_results(result, work)
        for row in (row for row in result.rows if row.name == table.rows[0].name):
            for name, measure in row.measures.items():
                if series := _SERIES.get(name):
                    panel = {"ratio": f"{row.ratio}% base", "panel": series}
                    for tiou, value in measure.by_tiou.items():
                        point = {"series": series, "tIoU": float(tiou), "mAP": round(value, 2)}
                        by_tiou.append(panel | point)
                    for label, value in measure.by_class.items():
                        by_class.append(panel | {"class": label, "AP": round(value, 2)})
    write_records(work.chart("map_by_tiou"), by_tiou)
    write_records(work.chart("ap_by_class"), by_class)
