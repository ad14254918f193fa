"""Encode the class names with CLIP, under every template."""

from mgca.config.params import Params
from mgca.data.dataset import Dataset
from mgca.features.extract import CORES_PER_ENCODER, fill_texts
from mgca.run.pools import pool_for
from mgca.run.workspace import Workspace


def text(params: Params, work: Workspace) -> None:
    fill_texts(
        Dataset.load(work.dataset), params.folder, params, work, pool_for(params.declared, CORES_PER_ENCODER)
    )
