"""Draw the timelines of the paper's Figure 3, for the first split."""

from mgca.config.params import Params
from mgca.data.splits import load_splits
from mgca.report.timelines import draw_timelines
from mgca.run.workspace import Workspace
from mgca.scoring.evaluator import Evaluator


def timelines(params: Params, work: Workspace) -> None:
    evaluator = Evaluator(work, load_splits(work.splits)[0])
    draw_timelines(evaluator, params.timelines, params.declared.timelines.videos, work.timelines)
