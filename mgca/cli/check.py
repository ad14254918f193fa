"""`mgca check`: print a summary of a dataset's folder, and every problem with it."""

import sys
from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from statistics import median

from mgca.config.params import Params
from mgca.data.dataset import Dataset
from mgca.data.findings import sorted_naturally
from mgca.data.folder import DatasetSpec, check_dataset
from mgca.data.media import FileInfoCache
from mgca.data.splits import count_splits
from mgca.errors import InputError
from mgca.features.prompts import DEFAULT_TEMPLATES, Prompts
from mgca.features.vocabulary import DEFAULT_CLIP


def _load_params(folder: Path, name: str | None) -> Params:
    """Load params.yaml for the dataset `name`, or else for the one in `folder`, or else for `custom`."""
    declared = Params.load().declared
    in_folder = [key for key in declared.datasets if (declared.data_root / key).resolve() == folder.resolve()]
    name = name or next((key for key in (*in_folder, "custom") if key in declared.datasets), declared.dataset)
    params = Params.load(dataset=name)
    if params.block.source == "rendered":
        raise InputError(
            f"{name} is rendered from a recipe. Check work/{name}/prepared after `dvc repro prepare`."
        )
    print(f"Reading it as datasets.{name} in params.yaml.")
    clip_files, block = params.features.image_files, params.block
    has_clip_files = clip_files and (folder / clip_files.path).exists()
    has_videos = (folder / params.layout.videos).exists()
    if block.benchmark and params.features.image == "clip" and has_clip_files and not has_videos:
        print(f"It has CLIP features and no videos, so run it with -S datasets.{name}.features.image=files.")
        block = block.model_copy(update={"features": block.features | {"image": "files"}})
        return Params(params.declared.model_copy(update={"datasets": {name: block}}))
    return params


def _min_median_max(values: list[float]) -> str:
    return f"{min(values):.1f} / {median(values):.1f} / {max(values):.1f}" if values else "-"


def _print_summary(dataset: Dataset) -> None:
    lengths = defaultdict(list)
    for video in dataset.videos:
        for instance in video.instances:
            lengths[instance.label, video.subset].append(instance.end - instance.start)
    width = max(len(name) for name in ("class", *dataset.classes))
    print(f"{'class':{width}}  train   test  seconds: shortest / median / longest")
    for name in dataset.classes:
        train, test = lengths[name, "train"], lengths[name, "test"]
        print(f"{name:{width}} {len(train):6} {len(test):6}  {_min_median_max(train + test)}")
    print(f"{dataset}; videos last {_min_median_max([video.duration for video in dataset.videos])} seconds")
    for kind, array in dataset.videos[0].arrays.items():
        rates = [1 / video.arrays[kind].clock.period for video in dataset.videos]
        print(f"{kind} features: width {array.width}; {_min_median_max(rates)} steps a second")


def run(args: Namespace) -> None:
    folder = args.folder
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the one that holds the annotations and videos/.")
    uses_params = args.dataset is not None or Path("params.yaml").exists()
    params = _load_params(folder, args.dataset) if uses_params else None
    spec = DatasetSpec.from_params(params) if params else DatasetSpec()
    clip = params.features.text if params else DEFAULT_CLIP
    templates = params.declared.templates if params else DEFAULT_TEMPLATES

    dataset, findings = check_dataset(folder, spec, FileInfoCache(thorough=True))
    if dataset is not None and dataset.videos:
        with findings.collecting():
            Prompts.of_dataset(dataset, templates).check_token_lengths(clip, folder)
        _print_summary(dataset)
        print(count_splits(spec.make_splits(dataset, folder, findings)))

    warnings = sorted_naturally(findings.warnings)
    # A split file's error has a line for each problem, whereas the list of missing parts is one message.
    errors = sorted_naturally("\n".join(findings.errors).splitlines() if dataset else findings.errors)
    for warning in warnings:
        print(f"warning: {warning}")
    for error in errors:
        print(f"error: {error}")
    print(f"errors: {len(errors)}, warnings: {len(warnings)}")
    if errors:
        sys.exit(1)
