"""Check the dataset as `mgca check` does. A synthetic dataset is rendered first."""

from mgca.config.params import Params
from mgca.data.demo.render import render_dataset
from mgca.data.findings import first_few
from mgca.data.inspection import Expectations, inspect
from mgca.data.links import unchanged
from mgca.data.probes import Probes
from mgca.run.workspace import Workspace
from stages.support.inputs import watch_links


def prepare(params: Params, work: Workspace) -> None:
    folder = params.folder
    watch_links(folder)  # A link may have been added since `locate` ran.
    with unchanged(folder):
        if params.block.source == "rendered":
            render_dataset(folder / "recipe.yaml", work.prepared, work.store, params.declared.workers)
            folder = work.prepared
        dataset, findings = inspect(
            folder, Expectations.of(params), Probes(work.store.folder / "probes.jsonl")
        )
    for warning in first_few(findings.warnings, 100):
        print(f"warning: {warning}")
    findings.stop_on_errors()
    assert dataset is not None
    dataset.save(work.dataset)
    print(dataset)
