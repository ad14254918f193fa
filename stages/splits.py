"""Divide the classes into base and novel, for every ratio and split."""

from mgca.config.params import Params
from mgca.data.dataset import Dataset
from mgca.data.splits import make_splits, require_negatives, save_splits
from mgca.workspace import Workspace
from stages import run


def splits(params: Params, work: Workspace) -> None:
    given, dataset = params.declared, Dataset.load(work.dataset)
    published = params.block.benchmark is not None
    made = [
        make_splits(dataset, params.folder, ratio, given.splits, given.split_seed, published)
        for ratio in given.ratios
    ]
    every = [split for of_a_ratio in made for split in of_a_ratio]
    n_neg = max(model.n_neg for model in params.models["main"].values())
    require_negatives(n_neg, min(len(split.base) for split in every))  # said now, and not after extraction
    save_splits(work.splits, every)


if __name__ == "__main__":
    run(splits)
