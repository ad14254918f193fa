"""Score one of the tables that params.yaml declares."""

from mgca.config.params import Params
from mgca.report.metrics import write_results
from mgca.run.workspace import Workspace
from mgca.scoring.evaluation import score_tables


def table(params: Params, work: Workspace, name: str) -> None:
    [result] = score_tables([params.tables[name]], params, work)
    write_results(result, work)
