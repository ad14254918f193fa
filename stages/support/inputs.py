"""Tell DVC when a stage's settings or code have changed.

`locate` writes a file for each stage, with a hash of the settings that it reads and a hash of its code. That
file is the stage's only dependency on params and code. Links in stages/watch make `locate` itself rerun for
changes that dvc.yaml cannot name.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from uuid import uuid4

from mgca.config.params import Params
from mgca.config.settings import Model
from mgca.config.tables import Table
from mgca.errors import InputError
from mgca.features.text import text_inputs
from mgca.io.files import linked_subfolders, write_text
from mgca.run.code_hash import code_digest
from mgca.run.reuse import key_of
from mgca.run.workspace import Workspace

_WATCH = Path("stages/watch")


def stage_names(params: Params) -> list[str]:
    """List the stages after `locate`, in the order in which they run."""
    names = ["prepare", "splits", "text", "features", "probe"]
    names += [f"{name}@{group}" for name in ("project", "train", "infer") for group in params.models]
    names += ["evaluate", *(f"table@{table}" for table in params.tables), "sweep", "diagnose", "timelines"]
    return [*names, *(f"losses@{group}" for group in params.models), "learn", "export", "report"]


def _table_settings(tables: Iterable[Table], params: Params) -> object:
    rows = [(table, [params.is_default(row.setup) for row in table.rows]) for table in tables]
    return rows, params.default, params.scoring.tiou


def _projection_settings(model: Model) -> object:
    crop = model.auto, model.supervision.crop_steps, model.network.resize_steps, model.network.motion_rate
    return model.schedule, model.n_neg, model.seed, crop if "epochs" in model.auto else None


def stage_settings(stage: str, params: Params) -> object:
    """Return the settings that the stage reads."""
    declared, block, features, models = params.declared, params.block, params.features, params.models
    match stage.split("@", 1):
        case ["prepare"]:
            dataset = params.folder, block.source, block.benchmark
            return dataset, params.layout, features.files, features.motion, declared.split_seed
        case ["splits"]:
            return params.folder, block.benchmark, declared.splits, declared.ratios, declared.split_seed
        case ["text"]:
            return declared.templates, text_inputs(features.text)
        case ["features"]:
            return features.sources
        case ["probe"]:
            return ()
        case ["project", group]:
            return {name: _projection_settings(model) for name, model in models[group].items()}
        case ["train", group]:  # Only the projection reads n_neg.
            return {name: model.model_copy(update={"n_neg": 1}) for name, model in models[group].items()}
        case ["infer", group]:
            return {name: model.network for name, model in models[group].items()}
        case ["evaluate"]:
            return _table_settings(params.results.values(), params)
        case ["table", name]:
            return _table_settings([params.tables[name]], params)
        case ["sweep"]:
            return declared.sweep, params.default["ov"], params.scoring.tiou
        case ["diagnose"]:
            return params.default["ov"], params.scoring.tiou
        case ["timelines"]:
            return params.timelines, declared.timelines.videos
        case ["losses", group]:
            return list(models[group])
        case ["learn"]:
            return params.model_for(params.best)
        case ["export"]:
            return params.best, declared.templates, features
        case ["report"]:
            return declared.model_dump(exclude={"device", "workers", "cluster", "datasets"}), block
    raise ValueError(f"No settings are listed for the stage {stage}.")


def inputs_text(stage: str, params: Params) -> str:
    name = stage.partition("@")[0]
    code = code_digest(f"stages.{name}.{name}")
    return f"settings {key_of(stage_settings(stage, params))}\ncode {code[:32]}\n"


def require_located(stage: str, params: Params, work: Workspace) -> None:
    """DVC records the stage's inputs file beside its result, so the file must be up to date."""
    file = work.inputs / stage
    is_known = stage in stage_names(params) and file.exists()
    if not (is_known and file.read_text().startswith(inputs_text(stage, params))):
        raise InputError(
            f"params.yaml or the code of {stage} changed since `locate` ran. Run `dvc repro` again, "
            "without --single-item; finished work is kept."
        )


def watch_code(files: Iterable[Path]) -> None:
    """Link to the source files of the user's parts, so that DVC sees edits to them."""
    for link in _WATCH.glob("*.code"):
        link.unlink()
    for number, file in enumerate(sorted(files)):
        (_WATCH / f"{number}.code").symlink_to(os.path.relpath(file, _WATCH))


def watch_links(dataset: Path) -> list[Path]:
    """Return the dataset's linked subfolders. DVC cannot see into them, so make `locate` always rerun.

    A hard link to dvc.lock does that, since every run changes it. `always_changed` would hit all datasets.
    """
    for link in _WATCH.glob("*.lock"):
        link.unlink()
    subfolders, lock = linked_subfolders(dataset), Path("dvc.lock")
    if subfolders:
        if not lock.exists():
            write_text(lock, "schema: '2.0'\n")
        (_WATCH / f"{uuid4()}.lock").hardlink_to(lock)  # No other clone's dvc.lock records this name.
    return subfolders
