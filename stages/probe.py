"""Fit the linear probe of the base classes on every split. All models share it."""

from mgca.config.params import Params
from mgca.data.dataset import Dataset
from mgca.data.splits import load_splits
from mgca.features.store import FeatureStore
from mgca.run.pools import pool_for
from mgca.run.reuse import build
from mgca.run.workspace import Workspace
from mgca.training.probe import ProbeFitting
from mgca.training.training_set import make_training_set


def probe(params: Params, work: Workspace) -> None:
    dataset, store = Dataset.load(work.dataset), FeatureStore(work.feature_index)
    outputs = {
        work.probe(split.name): ProbeFitting(make_training_set(dataset, split, store))
        for split in load_splits(work.splits)
    }
    on_cpu = params.declared.model_copy(update={"device": "cpu"})  # The probe is fitted with NumPy.
    build(outputs, work.store, "probes", "split", pool_for(on_cpu))
