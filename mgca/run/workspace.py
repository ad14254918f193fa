"""The paths of the files that the pipeline writes for one dataset. dvc.yaml declares the same paths.

`group` and `model` are names under `models` in params.yaml, and `table` and `row` are names under `tables`.
A `ratio` is the percentage of classes that are base, and a `split` is named like `75_0`.
"""

from pathlib import Path

from mgca.run.reuse import Store


class Workspace:
    def __init__(self, dataset: str, root: Path = Path(), store: Store | None = None) -> None:
        self._work = root / "work" / dataset
        self.inputs = self._work / "inputs"
        self.prepared = self._work / "prepared"
        self.dataset = self.prepared / "dataset.json"
        self.splits = self._work / "splits.json"
        self.features = self._work / "features"
        self.feature_index = self._work / "features.json"
        self.text = self._work / "text.safetensors"
        # These are the files of the model that is trained on all classes, for export.
        parts = ("detector", "projection", "probe")
        self.all_classes_files = [self._work / "whole" / f"{part}.safetensors" for part in parts]
        self.exported_model = self._work / "model.safetensors"
        self.store = store or Store(self._work / "store")
        self.detections = self._work / "detections"
        self.metrics = root / "metrics" / dataset
        self.headline = self.metrics / "headline"  # the main results of Tables I and II
        self.plots = root / "plots" / dataset
        self.timelines = self.plots / "timelines.png"
        self.folders = self._work, self.metrics, self.plots

    def detector(self, group: str, model: str, split: str) -> Path:
        return self._work / "detectors" / group / model / f"{split}.safetensors"

    def projection(self, group: str, model: str, split: str) -> Path:
        return self._work / "projections" / group / model / f"{split}.safetensors"

    def probe(self, split: str) -> Path:
        return self._work / "probes" / f"{split}.safetensors"

    def proposals(self, group: str, model: str, split: str) -> Path:
        return self._work / "proposals" / group / model / f"{split}.safetensors"

    def trained_groups(self) -> set[str]:
        return {folder.name for folder in self._work.glob("detectors/*")}

    def metric(self, table: str, ratio: int, row: str) -> Path:
        return self.metrics / table / f"{ratio}_{row}.json"

    def details(self, table: str) -> Path:
        return self.metrics / "details" / f"{table}.json"

    def chart(self, name: str) -> Path:
        return self.plots / "charts" / f"{name}.json"
