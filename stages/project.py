"""Train the fine classifier's projection for every model of one group, on every split."""

from mgca.config.params import Params
from mgca.features.store import FeatureStore, require_same_space
from mgca.features.text import ClassTexts
from mgca.run.pools import pool_for
from mgca.run.reuse import build
from mgca.run.workspace import Workspace
from mgca.training.projection import ProjectionTraining
from mgca.training.sizing import resolve_auto
from mgca.training.training_set import load_training_sets


def project(params: Params, work: Workspace, group: str) -> None:
    texts = ClassTexts.load(work.text)
    require_same_space(FeatureStore(work.feature_index), texts)
    outputs = {
        work.projection(group, name, split): ProjectionTraining(
            *resolve_auto(model, training_set), texts.fused[texts.indices(training_set.classes)]
        )
        for split, training_set in load_training_sets(work).items()
        for name, model in params.models[group].items()
    }
    build(outputs, work.store, "projections", "epoch", pool_for(params.declared))
