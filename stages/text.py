"""Encode the class names with CLIP, under every template."""

from mgca.config.params import Params
from mgca.data.dataset import Dataset
from mgca.features.vocabulary import Wording, extract_texts
from mgca.files import copy_file
from mgca.workspace import Workspace
from stages import run


def text(params: Params, work: Workspace) -> None:
    given, clip = params.declared, params.features.clip
    wording = Wording.of_dataset(Dataset.load(work.dataset), given.templates)
    wording.require_fit(clip, params.folder)
    device = "auto" if given.cluster else given.device  # the GPUs may all be on other nodes
    copy_file(extract_texts(wording, clip, work.store, device), work.text)


if __name__ == "__main__":
    run(text)
