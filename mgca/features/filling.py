"""Filling a workspace with a dataset's text and video features."""

from collections.abc import Callable
from pathlib import Path

from mgca.config.params import Params
from mgca.data.dataset import Dataset
from mgca.features.extract import extract_features
from mgca.features.store import write_index
from mgca.features.vocabulary import TextEncoding, Wording
from mgca.run.job import Pool
from mgca.run.reuse import build
from mgca.run.workspace import Workspace


def fill_texts(
    dataset: Dataset, folder: Path, params: Params, work: Workspace, pool: Callable[[], Pool]
) -> None:
    texts = TextEncoding(Wording.of_dataset(dataset, params.declared.templates), params.features.text, folder)
    build({work.text: texts}, work.store, "text features", "vocabulary", pool)


def fill_features(dataset: Dataset, params: Params, work: Workspace, pool: Callable[[], Pool]) -> None:
    sources = params.features.sources
    files = extract_features(dataset.videos, sources, work.features, work.store, pool)
    write_index(work.feature_index, files, {kind: source.signature for kind, source in sources.items()})
