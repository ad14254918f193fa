"""Check the dataset as `mgca check` does. A synthetic dataset is rendered first."""

from mgca.config.params import Params
from mgca.data.demo import render_dataset
from mgca.data.findings import first_few
from mgca.data.folder import DatasetSpec, check_dataset
from mgca.data.media import FileInfoCache
from mgca.io.files import require_unchanged
from mgca.run.workspace import Workspace
from stages.support.inputs import watch_links


def prepare(params: Params, work: Workspace) -> None:
    folder = params.folder
    watch_links(folder)  # A link may have been added since `locate` ran.
    with require_unchanged(folder):
        if params.block.source == "rendered":
            render_dataset(folder / "recipe.yaml", work.prepared, work.store, params.declared.workers)
            folder = work.prepared
        dataset, findings = check_dataset(
            folder, DatasetSpec.from_params(params), FileInfoCache(work.store.folder / "probes.jsonl")
        )
    for warning in first_few(findings.warnings, 100):
        print(f"warning: {warning}")
    findings.stop_on_errors()
    assert dataset is not None
    dataset.save(work.dataset)
    print(dataset)
