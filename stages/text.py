"""Encode the class names with CLIP, under every template."""

from mgca.config.params import Params
from mgca.data.dataset import Dataset
from mgca.features.vocabulary import extract_texts
from mgca.storage import publish
from mgca.workspace import Workspace
from stages import run


def text(params: Params, work: Workspace) -> None:
    dataset, clip = Dataset.load(work.dataset), params.features.clip
    templates, device = params.declared.templates, params.declared.device
    publish(extract_texts(dataset, templates, clip, work.store, device), work.text)


if __name__ == "__main__":
    run(text)
