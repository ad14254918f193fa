"""Divide the classes into base and novel, for every ratio and split."""

from mgca.config.params import Params
from mgca.data.dataset import Dataset
from mgca.data.findings import Findings
from mgca.data.folder import DatasetSpec
from mgca.data.splits import count_splits, save_splits
from mgca.io.files import require_unchanged
from mgca.run.workspace import Workspace


def splits(params: Params, work: Workspace) -> None:
    findings = Findings()
    with require_unchanged(params.folder):
        class_splits = DatasetSpec.from_params(params).make_splits(
            Dataset.load(work.dataset), params.folder, findings
        )
    findings.stop_on_errors()
    save_splits(work.splits, class_splits)
    for warning in findings.warnings:
        print(f"warning: {warning}")
    print(count_splits(class_splits))
