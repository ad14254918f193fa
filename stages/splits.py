"""Divide the classes into base and novel, for every ratio and split."""

from mgca.config.params import Params
from mgca.data.dataset import Dataset
from mgca.data.findings import Findings
from mgca.data.inspection import Expectations
from mgca.data.links import unchanged
from mgca.data.splits import count_splits, save_splits
from mgca.run.workspace import Workspace


def splits(params: Params, work: Workspace) -> None:
    findings = Findings()
    with unchanged(params.folder):
        class_splits = Expectations.of(params).splits_of(Dataset.load(work.dataset), params.folder, findings)
    findings.stop_on_errors()
    save_splits(work.splits, class_splits)
    for warning in findings.warnings:
        print(f"warning: {warning}")
    print(count_splits(class_splits))
