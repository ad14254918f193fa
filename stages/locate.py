"""Check params.yaml, and work out which stages an edit to it or to the code affects."""

from pathlib import Path

from mgca.config.params import Params
from mgca.config.parts import parts_in
from mgca.data.links import state_of
from mgca.devices import usable_gpus
from mgca.errors import InputError, changed_meanwhile
from mgca.io.files import write_text
from mgca.run.meaning import forget_code, load_meanings, meaning_of, save_meanings
from mgca.run.workspace import Workspace
from stages.support.experiments import is_experiment, link_data
from stages.support.inputs import inputs_text, settings_of_stages
from stages.support.lock import remove_outdated_results
from stages.support.overrides import idle_changes, settings_in_force
from stages.support.running import run
from stages.support.watching import watch_code, watch_links


def _check(params: Params) -> None:
    for message in idle_changes(params.declared.dataset):
        if is_experiment():
            raise InputError(f"params.yaml: {message}")
        print(f"warning: params.yaml: {message}")
    if params.declared.device == "cuda" and not params.declared.cluster:
        usable_gpus("cuda")
    if not params.folder.is_dir() and params.block.source == "folder":  # DVC would only name the folder
        from mgca.data.inspection import Expectations, require_parts

        require_parts(params.folder, Expectations.of(params))


def _inputs(params: Params) -> dict[str, str]:
    return {stage: inputs_text(stage, settings) for stage, settings in settings_of_stages(params).items()}


def locate(params: Params, work: Workspace) -> None:
    link_data(params.folder)
    _check(params)
    print(f"Settings in force:\n{settings_in_force(params)}", end="")
    rows = [row.setup.decoding for table in (params.results | params.tables).values() for row in table.rows]
    parts = list(
        parts_in(
            [
                params.features.sources,
                params.models,
                params.best.decoding,
                rows,
                [row.setup.decoding for row in params.timelines],
            ]
        )
    )
    for part in parts:
        part.load()
    files = {Path(file) for part in parts for file in meaning_of(part.use).files}
    watch_code(file for file in files if not file.is_relative_to(Path("mgca").absolute()))
    inputs, links = _inputs(params), watch_links(params.folder)
    for gone in (file for file in work.inputs.glob("*") if file.name not in inputs):
        gone.unlink()
    for stage, text in inputs.items():
        reads_folder = links and stage in ("prepare", "splits")
        write_text(work.inputs / stage, text + (f"links {state_of(links)}\n" if reads_folder else ""))
    if is_experiment():
        remove_outdated_results(work, inputs)
    save_meanings(work.meanings)
    forget_code()  # DVC records params and code as they are when this ends
    load_meanings(work.meanings)
    if _inputs(Params.load()) != inputs:
        raise changed_meanwhile("params.yaml, or the code,")


if __name__ == "__main__":
    run(locate)
