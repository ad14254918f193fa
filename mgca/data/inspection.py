"""The checks that `mgca check` and the pipeline's first stage both run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mgca.config.params import Params
from mgca.config.sources import Layout
from mgca.data.benchmarks import BENCHMARKS
from mgca.data.dataset import Dataset
from mgca.data.findings import Findings
from mgca.data.folder import annotation_file, missing_parts, read_folder
from mgca.data.formats.recognition import convertible_in
from mgca.data.media import Needs
from mgca.data.probes import Probes
from mgca.data.splits import PUBLISHED_RATIOS, Split, make_splits, split_file
from mgca.errors import InputError


@dataclass(frozen=True)
class Expectations:
    """What a dataset will be used for. The defaults are for a folder of videos, outside any project."""

    layout: Layout = field(default_factory=Layout)
    needs: Needs = field(default_factory=lambda: Needs(raw_video=True, files={}))
    benchmark: str | None = None
    ratios: Sequence[int] = (75, 50)
    splits: Sequence[int] = range(10)
    split_seed: int = 0

    @classmethod
    def of(cls, params: Params) -> "Expectations":
        given, features = params.declared, params.features
        needs = Needs(len(features.files) < len(features.sources), features.files)
        return cls(params.layout, needs, params.block.benchmark, given.ratios, given.splits, given.split_seed)

    def splits_of(self, dataset: Dataset, root: Path, findings: Findings) -> list[Split]:
        published = self.benchmark is not None
        return make_splits(dataset, root, self.ratios, self.splits, self.split_seed, published, findings)


def require_parts(root: Path, expected: Expectations) -> None:
    """One message for all that is missing, if that leaves nothing to check.

    A benchmark needs every part, so that its published splits are never replaced by drawn ones.
    """
    missing, name = missing_parts(root, expected.layout, expected.needs), expected.benchmark
    if name:
        folders = [
            split_file(root, ratio, 0).parent for ratio in expected.ratios if ratio in PUBLISHED_RATIOS
        ]
        missing |= {folder: "the published class splits" for folder in folders if not folder.is_dir()}
    if (missing and name) or not annotation_file(root, expected.layout).exists():
        advice = BENCHMARKS[name].advice(root) if name else convertible_in(root)
        advice = advice or "Put them there. docs/datasets.md shows the layout."
        lines = [f"  {path}: {what}" for path, what in sorted(missing.items())]
        raise InputError("\n".join([f"{root} lacks:", *lines, advice]))


def inspect(root: Path, expected: Expectations, probes: Probes) -> tuple[Dataset | None, Findings]:
    """The dataset as far as it could be read, and every problem with it but those of its splits."""
    dataset, findings = None, Findings()
    with findings.collecting():
        require_parts(root, expected)
        dataset = read_folder(root, expected.layout, expected.needs, expected.split_seed, probes, findings)
    return dataset, findings
