"""Renders the report: one HTML page with a run's tables, charts and provenance, which needs no network."""

import base64
import hashlib
import json
import platform
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import yaml

from mgca.config.params import Params
from mgca.data.dataset import Dataset, Video
from mgca.data.splits import load_splits
from mgca.io.files import read_text
from mgca.io.git import git
from mgca.io.storage import ARRAY, DETECTOR, file_digest
from mgca.report.formats import LEGEND
from mgca.report.grid import Grid
from mgca.run.reuse import Store, is_stored
from mgca.run.workspace import Workspace

_PACKAGES = ("mgca", "dvc", "torch", "open_clip_torch", "av", "numpy")
_SOURCES = ("mgca", "stages", "dvc.yaml", "params.yaml")


def _drop_revision_fields(node: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in node.items()
        if not (isinstance(value, dict) and value.get("field") == "rev")
    }


def _chart(template: Path, files: list[Path], x: str = "", y: str = "") -> dict[str, Any] | None:
    """Fill in a Vega-Lite template of `dvc plots` for a single revision. Return None if there is no data."""
    records = [record for file in files for record in json.loads(read_text(file))]
    text = read_text(template).replace("<DVC_METRIC_X>", x).replace("<DVC_METRIC_Y>", y)
    spec = json.loads(text, object_hook=_drop_revision_fields)
    return spec | {"title": "", "data": {"values": records}} if records else None


def _charts(params: Params, work: Workspace, templates: Path) -> dict[str, dict[str, Any] | None]:
    losses = [work.chart(f"losses/{group}") for group in params.models]
    return {
        "map_by_tiou": _chart(templates / "curves.json", [work.chart("map_by_tiou")], "tIoU", "mAP"),
        "ap_by_class": _chart(templates / "bars.json", [work.chart("ap_by_class")]),
        "sweep": _chart(templates / "trade_off.json", [work.chart("sweep")]),
        "false_positives": _chart(templates / "shares.json", [work.chart("false_positives")]),
        "misses": _chart(templates / "shares.json", [work.chart("misses")]),
        "routing": _chart(templates / "shares.json", [work.chart("routing")]),
        "losses": _chart(templates / "curves.json", losses, "epoch", "loss"),
    }


def _vega_script(store: Store) -> str:
    """Bundle Vega, Vega-Lite and vega-embed. The bundle is stored, since it is the report's slowest part."""
    file = store.file(_vega_script, version("vl-convert-python"))
    store.claim([file])
    if not is_stored(file):
        from vl_convert import javascript_bundle

        script = javascript_bundle(vl_version="5.21")  # type: ignore[call-arg]
        ARRAY.save(file, {"script": np.frombuffer(script.encode(), np.uint8)})
    return ARRAY.load(file)[0]["script"].tobytes().decode()


def _describe_commit() -> str:
    head = git("rev-parse", "--verify", "--quiet", "HEAD")
    if not head:
        return "none"
    changed = [source for source in _SOURCES if git("status", "--porcelain", "--", source)]
    return f"{head}, with changes to {', '.join(changed)}" if changed else head


def _provenance(params: Params, work: Workspace, videos: Sequence[Video]) -> dict[str, str]:
    """Describe the code, devices and data that produced the results."""
    devices = {
        DETECTOR.metadata(work.detector(group, model, split.name))["trained_on"]
        for split in load_splits(work.splits)
        for group, models in params.models.items()
        for model in models
    }
    versions = [f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in _PACKAGES)]
    files = [
        (video.name, video.digest, [array.digest for array in video.arrays.values()]) for video in videos
    ]
    annotations = [(video.name, video.subset, video.instances) for video in videos]
    return {
        "Commit": _describe_commit(),
        "Trained on": ", ".join(sorted(devices)),
        "Versions": ", ".join(versions),
        "Videos and feature files, SHA-256": hashlib.sha256(repr(files).encode()).hexdigest(),
        "Annotations, SHA-256": hashlib.sha256(repr(annotations).encode()).hexdigest(),
        "Splits, SHA-256": file_digest(work.splits),
        "Image and video features, SHA-256": file_digest(work.feature_index),
        "Text features, SHA-256": file_digest(work.text),
    }


def _params_as_yaml(params: Params) -> str:
    """Dump every param that can change this dataset's results."""
    other_datasets = dict.fromkeys(params.declared.datasets.keys() - {params.declared.dataset}, True)
    values = params.declared.model_dump(
        mode="json", exclude={"device": True, "workers": True, "cluster": True, "datasets": other_datasets}
    )
    return yaml.safe_dump(values, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110)


def render_page(grids: Sequence[Grid], params: Params, work: Workspace, templates: Path) -> str:
    dataset, source = Dataset.load(work.dataset), read_text(Path(__file__).with_name("page.html"))
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return template.render(
        params=params,
        dataset=dataset,
        grids=grids,
        legend=LEGEND,
        charts=_charts(params, work, templates),
        vega=_vega_script(work.store),
        timelines=base64.b64encode(work.timelines.read_bytes()).decode(),
        provenance=_provenance(params, work, dataset.videos),
        params_text=_params_as_yaml(params),
    )
