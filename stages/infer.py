"""Run one group's detectors on the test videos, and store their proposals before any threshold."""

from mgca.config.params import Params
from mgca.data.dataset import Dataset
from mgca.data.splits import load_splits
from mgca.features.store import FeatureStore
from mgca.run.pools import pool_for
from mgca.run.reuse import build
from mgca.run.workspace import Workspace
from mgca.training.inference import Inference


def infer(params: Params, work: Workspace, group: str) -> None:
    videos, store = Dataset.load(work.dataset).subset("test"), FeatureStore(work.feature_index)
    outputs = {
        work.proposals(group, name, split.name): Inference(
            work.detector(group, name, split.name), videos, store
        )
        for split in load_splits(work.splits)
        for name in params.models[group]
    }
    build(outputs, work.store, "proposals", "video", pool_for(params.declared))
