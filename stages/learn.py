"""Train the `best` model again, on all classes of the training videos."""

from mgca.config.params import Params
from mgca.run.pools import pool_for
from mgca.run.reuse import build
from mgca.run.workspace import Workspace
from mgca.training.all_classes import training_jobs


def learn(params: Params, work: Workspace) -> None:
    outputs = training_jobs(params.model_for(params.best), work)
    build(outputs, work.store, "model of all classes", "epoch", pool_for(params.declared))
