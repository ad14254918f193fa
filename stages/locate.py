"""Check params.yaml, and work out which stages an edit to it or to the code affects."""

from pathlib import Path

import yaml

from mgca.config.params import Params
from mgca.config.parts import find_parts
from mgca.devices import usable_gpus
from mgca.errors import InputError, changed_meanwhile
from mgca.io.files import folders_state, write_text
from mgca.run.code_hash import forget_code, hash_code
from mgca.run.workspace import Workspace
from stages.support.experiments import ineffective_changes, is_experiment, link_data, remove_outdated_results
from stages.support.inputs import inputs_text, stage_names, watch_code, watch_links

_RUN_KEYS = {"dataset", "splits", "ratios", "lambda_base", "lambda_retain", "n_coarse", "n_neg", "seed"}


def _check(params: Params) -> None:
    for message in ineffective_changes(params.declared.dataset):
        if is_experiment():
            raise InputError(f"params.yaml: {message}")
        print(f"warning: params.yaml: {message}")
    if params.declared.device == "cuda" and not params.declared.cluster:
        usable_gpus("cuda")
    if not params.folder.is_dir() and params.block.source == "folder":  # DVC would not say what is missing.
        from mgca.data.folder import DatasetSpec, require_parts

        require_parts(params.folder, DatasetSpec.from_params(params))


def _print_settings(params: Params) -> None:
    run = params.declared.model_dump(mode="json", include=_RUN_KEYS)
    features = {kind: str(source.signature) for kind, source in params.features.sources.items()}
    print("Settings in force:")
    for name, values in ({"run": run} | params.in_force | {"features": features}).items():
        text = yaml.safe_dump(values, default_flow_style=True, sort_keys=False, width=100, indent=4)
        print(f"  {name}: {text}", end="")


def _load_parts(params: Params) -> set[Path]:
    """Import every part that params.yaml names, and return their source files outside mgca."""
    rows = [row for table in (params.results | params.tables).values() for row in table.rows]
    decodings = [row.setup.decoding for row in (*rows, *params.timelines)]
    files: set[Path] = set()
    for part in find_parts([params.features.sources, params.models, params.best.decoding, decodings]):
        part.load()
        files.update(map(Path, hash_code(part.use).files))
    return {file for file in files if not file.is_relative_to(Path("mgca").absolute())}


def _all_inputs(params: Params) -> dict[str, str]:
    return {stage: inputs_text(stage, params) for stage in stage_names(params)}


def locate(params: Params, work: Workspace) -> None:
    link_data(params.folder)
    _check(params)
    params.report_skipped_rows()
    _print_settings(params)
    watch_code(_load_parts(params))
    inputs, links = _all_inputs(params), watch_links(params.folder)
    for file in work.inputs.glob("*"):
        if file.name not in inputs:
            file.unlink()
    for stage, text in inputs.items():
        if links and stage in ("prepare", "splits"):
            text += f"links {folders_state(links)}\n"
        write_text(work.inputs / stage, text)
    if is_experiment():
        remove_outdated_results(work, inputs)
    forget_code()  # DVC records params and code as they are when this stage ends, so look at them again.
    if _all_inputs(Params.load()) != inputs:
        raise changed_meanwhile("params.yaml, or the code,")
