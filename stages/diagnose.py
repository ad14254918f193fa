"""Chart the kinds of false positive, the misses by length, and where routing sends true instances."""

from functools import partial

from mgca.config.params import Params
from mgca.report.error_analysis import count_errors, error_charts
from mgca.report.metrics import write_records
from mgca.run.workspace import Workspace
from mgca.scoring.evaluator import on_every_split


def diagnose(params: Params, work: Workspace) -> None:
    count = partial(count_errors, params.default["ov"], params.scoring.tiou)
    for name, records in error_charts(on_every_split(count, work, params.declared.workers)).items():
        write_records(work.chart(name), records)
