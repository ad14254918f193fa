"""Train the detector of every model of one group, on every split."""

from mgca.config.params import Params
from mgca.data.dataset import Dataset
from mgca.data.splits import load_splits
from mgca.features.store import FeatureStore
from mgca.run.pools import pool_for
from mgca.run.reuse import build
from mgca.run.workspace import Workspace
from mgca.training.detector import DetectorTraining
from mgca.training.sizing import print_sizes, resolve_auto
from mgca.training.training_set import make_training_set


def train(params: Params, work: Workspace, group: str) -> None:
    dataset, store = Dataset.load(work.dataset), FeatureStore(work.feature_index)
    training_sets = {
        split.name: make_training_set(dataset, split, store) for split in load_splits(work.splits)
    }
    outputs = {
        work.detector(group, name, split): DetectorTraining(*resolve_auto(model, training_set))
        for split, training_set in training_sets.items()
        for name, model in params.models[group].items()
    }
    if any(model.auto for model in params.models[group].values()):
        print_sizes([(job.model, job.training_set) for job in outputs.values()])
    build(outputs, work.store, "detectors", "epoch", pool_for(params.declared))
