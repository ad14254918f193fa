"""`mgca train`: the stages that make and score one model, in a temporary workspace on the user's cache."""

import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from mgca.config.params import Params
from mgca.config.settings import Decoding
from mgca.data.copies import find_copies
from mgca.data.dataset import Dataset
from mgca.data.findings import Findings, first_few
from mgca.data.inspection import Expectations, inspect
from mgca.data.probes import Probes
from mgca.data.splits import split_of
from mgca.data.subsets import validation_set, without_copies
from mgca.detect.api import UNTRAINED
from mgca.detect.cache import limit_threads
from mgca.detect.model_file import ModelFile
from mgca.detect.shortlist import CUT, default_cut, without_repeats
from mgca.devices import find_devices
from mgca.errors import InputError
from mgca.features.filling import fill_features, fill_texts
from mgca.features.store import FeatureStore
from mgca.folder.page import require_own_page, write_page
from mgca.io.files import cache_folder
from mgca.io.storage import about_file
from mgca.run.here import ThisProcess
from mgca.run.job import Pool
from mgca.run.reuse import Store, build, key_of
from mgca.run.workspace import Workspace
from mgca.scoring.average_precision import average_precision
from mgca.scoring.evaluator import Evaluator
from mgca.scoring.figures import Figures, Scorecard, best_cut, figures_of
from mgca.segments import Segments
from mgca.training.inference import Inference
from mgca.training.whole import whole_model

_HELD_OUT = 0.25  # of the training videos, to choose the cut on


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _warn(findings: Findings) -> None:
    for warning in first_few(findings.warnings):
        _say(f"warning: {warning}")


def _require_replaceable(output: Path) -> None:
    try:
        is_model = not output.exists() or about_file(output).get("kind") == "model"
    except InputError:
        is_model = False
    if not is_model or output.suffix.lower() == ".html":
        raise InputError(f"{output} would replace something that is no model. Name a new .safetensors file.")
    require_own_page(output.with_suffix(".html"))
    output.parent.mkdir(parents=True, exist_ok=True)


def _checked(folder: Path, params: Params, store: Store) -> Dataset:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the one that holds the annotations and videos/.")
    probes = Probes(store.folder / f"{key_of(folder.resolve())}.jsonl", thorough=True)
    dataset, findings = inspect(folder, Expectations.of(params), probes)
    _warn(findings)
    findings.stop_on_errors()
    assert dataset is not None
    dataset = without_copies(dataset, find_copies(dataset), copies := Findings())
    _warn(copies)
    if not dataset.annotated("test"):
        raise InputError("Every labelled test video is a copy of a training video. Add others.")
    return dataset


@dataclass(frozen=True)
class _Trained:
    """A model of every class, with its proposals for the dataset's test videos."""

    params: Params
    evaluator: Evaluator
    file: ModelFile

    @classmethod
    def on(
        cls, dataset: Dataset, title: str, params: Params, work: Workspace, pool: Callable[[], Pool]
    ) -> "_Trained":
        dataset.save(work.dataset)
        split, best = split_of(dataset), params.best
        place = best.group, best.model, split.name
        files = work.detector(*place), work.projection(*place), work.probe(split.name)
        build(whole_model(params.model_of(best), work, *files), work.store, title, "epoch", pool)
        inference = Inference(files[0], dataset.subset("test"), FeatureStore(work.feature_index))
        build({work.proposals(*place): inference}, work.store, "proposals", "video", pool)
        return cls(params, Evaluator(work, split), ModelFile.assemble(params, work, *files, best.decoding))

    def detections(self, decoding: Decoding) -> tuple[Segments, Segments]:
        """All of them, and those that `mgca detect` lists."""
        [found] = self.evaluator.detect([replace(self.params.best, decoding=decoding)]).values()
        edges = np.searchsorted(found.video, np.arange(1, len(self.evaluator.videos)))
        return found, Segments.join(
            [without_repeats(found[own]) for own in np.split(np.arange(len(found)), edges)]
        )

    def figures(self, decoding: Decoding, cut: float) -> tuple[Figures, Segments]:
        (found, listed), truth, classes = (
            self.detections(decoding),
            self.evaluator.truth("ov"),
            self.evaluator.classes,
        )
        ap = average_precision(truth, found, len(classes), self.params.scoring.tiou)
        return figures_of(ap, truth, listed, cut, classes), listed


def train_on_folder(folder: Path, output: Path, params: Params, device: str) -> None:
    """Writes the model, and beside it a page of its results."""
    _require_replaceable(output)
    store = Store(cache_folder(), "train")
    limit_threads()
    dataset, pool = _checked(folder, params, store), ThisProcess(find_devices(device)[0])
    _say(str(dataset))
    with TemporaryDirectory() as scratch:
        work = Workspace("folder", Path(scratch), store)
        fill_texts(dataset, folder, params, work, lambda: pool)
        fill_features(dataset, params, work, lambda: pool)

        decoding, cut = params.best.decoding.for_any_question(), None
        if (held_out := validation_set(dataset, _HELD_OUT, params.declared.split_seed)).annotated("test"):
            trial = _Trained.on(held_out, "a model to choose the cut by", params, work, lambda: pool)
            cut = best_cut(trial.evaluator.truth("ov"), trial.detections(decoding)[1])
        if cut is None:
            _say("warning: the training videos are too few to choose a cut on, so it keeps the default.")

        model = _Trained.on(dataset, "the model", params, work, lambda: pool)
        trained, listed = model.figures(decoding, cut or default_cut(decoding))
        counts = Counter((one.label, video.subset) for video in dataset.videos for one in video.instances)
        scorecard = Scorecard(
            videos=len(model.evaluator.videos),
            tiou=params.scoring.tiou,
            instances={name: (counts[name, "train"], counts[name, "test"]) for name in dataset.classes},
            trained=trained,
            untrained=model.figures(UNTRAINED, CUT)[0],
        )
        card = model.file.card.model_copy(update={"dataset": folder.resolve().name, "scorecard": scorecard})
        replace(model.file, card=card).save(output)
        write_page(output.with_suffix(".html"), scorecard, model.evaluator, listed)
