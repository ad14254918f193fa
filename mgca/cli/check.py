"""`mgca check`"""

import sys
from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from statistics import median

from mgca.config.params import Params
from mgca.data.dataset import Dataset
from mgca.data.findings import in_order
from mgca.data.inspection import Expectations, inspect
from mgca.data.probes import Probes
from mgca.data.splits import count_splits
from mgca.errors import InputError
from mgca.features.vocabulary import PLAIN_CLIP, PLAIN_TEMPLATES, Wording


def _params(folder: Path, name: str | None) -> Params | None:
    """In a project, by the block that is named, or that the folder belongs to, or else by `custom`."""
    if name is None and not Path("params.yaml").exists():
        return None
    declared = Params.load().declared
    own = [one for one in declared.datasets if (declared.data_root / one).resolve() == folder.resolve()]
    name = name or next((one for one in (*own, "custom") if one in declared.datasets), declared.dataset)
    params = Params.load(dataset=name)
    if params.block.source == "rendered":
        raise InputError(
            f"{name} is rendered from a recipe. Check work/{name}/prepared after `dvc repro prepare`."
        )
    print(f"Reading it as datasets.{name} in params.yaml.")
    ready, block = params.features.image_files, params.block
    only_ready = ready and (folder / ready.path).exists() and not (folder / params.layout.videos).exists()
    if block.benchmark and only_ready and params.features.image == "clip":
        print(f"It has CLIP features and no videos, so run it with -S datasets.{name}.features.image=files.")
        block = block.model_copy(update={"features": block.features | {"image": "files"}})
        return Params(params.declared.model_copy(update={"datasets": {name: block}}))
    return params


def _spread(lengths: list[float]) -> str:
    return " / ".join(f"{pick(lengths):.1f}" for pick in (min, median, max)) if lengths else "-"


def _print_summary(dataset: Dataset) -> None:
    lengths = defaultdict(list)
    for video in dataset.videos:
        for one in video.instances:
            lengths[one.label, video.subset].append(one.end - one.start)
    width = max(len(name) for name in ("class", *dataset.classes))
    print(f"{'class':{width}}  train   test  seconds: shortest / median / longest")
    for name in dataset.classes:
        train, test = lengths[name, "train"], lengths[name, "test"]
        print(f"{name:{width}} {len(train):6} {len(test):6}  {_spread(train + test)}")
    print(f"{dataset}; videos last {_spread([video.duration for video in dataset.videos])} seconds")
    for kind, array in dataset.videos[0].arrays.items():
        rates = [1 / video.arrays[kind].clock.period for video in dataset.videos]
        print(f"{kind} features: width {array.width}; {_spread(rates)} steps a second")


def run(args: Namespace) -> None:
    if not args.folder.is_dir():
        raise InputError(
            f"{args.folder} is not a folder. Give the one that holds the annotations and videos/."
        )
    params = _params(args.folder, args.dataset)
    expected = Expectations.of(params) if params else Expectations()
    dataset, findings = inspect(args.folder, expected, Probes(thorough=True))
    if dataset is not None and dataset.videos:
        clip, templates = (
            (params.features.text, params.declared.templates) if params else (PLAIN_CLIP, PLAIN_TEMPLATES)
        )
        with findings.collecting():
            Wording.of_dataset(dataset, templates).require_fit(clip, args.folder)
        _print_summary(dataset)
        print(count_splits(expected.splits_of(dataset, args.folder, findings)))
    warnings, errors = (
        in_order(findings.warnings),
        in_order("\n".join(findings.errors).splitlines() if dataset else findings.errors),
    )
    for kind, messages in (("warning", warnings), ("error", errors)):
        for message in messages:
            print(f"{kind}: {message}")
    print(f"errors: {len(errors)}, warnings: {len(warnings)}")
    if errors:
        sys.exit(1)
