"""Encode every video's frames, or read its features from files."""

from mgca.config.params import Params
from mgca.data.dataset import Dataset
from mgca.features.extract import CORES_PER_ENCODER, fill_features
from mgca.run.pools import pool_for
from mgca.run.workspace import Workspace


def features(params: Params, work: Workspace) -> None:
    fill_features(Dataset.load(work.dataset), params, work, pool_for(params.declared, CORES_PER_ENCODER))
