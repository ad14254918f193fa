"""Train the detector of every model of one group, on every split."""

from mgca.config.params import Params
from mgca.run.pools import pool_for
from mgca.run.reuse import build
from mgca.run.workspace import Workspace
from mgca.training.detector import DetectorTraining
from mgca.training.sizing import print_sizes, resolve_auto
from mgca.training.training_set import load_training_sets


def train(params: Params, work: Workspace, group: str) -> None:
    outputs = {
        work.detector(group, name, split): DetectorTraining(*resolve_auto(model, training_set))
        for split, training_set in load_training_sets(work).items()
        for name, model in params.models[group].items()
    }
    if any(model.auto for model in params.models[group].values()):
        print_sizes([(job.model, job.training_set) for job in outputs.values()])
    build(outputs, work.store, "detectors", "epoch", pool_for(params.declared))
