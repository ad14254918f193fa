"""`mgca train`: the stages that make and score one model, in a temporary workspace on the user's cache."""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from mgca.config.params import Params
from mgca.data.copies import find_copies
from mgca.data.dataset import Dataset
from mgca.data.findings import Findings, first_few
from mgca.data.inspection import Expectations, inspect
from mgca.data.probes import Probes
from mgca.data.subsets import with_drawn_test, without_copies
from mgca.detect.cache import limit_threads
from mgca.detect.model_file import ModelFile
from mgca.detect.shortlist import CUT
from mgca.devices import find_devices
from mgca.errors import InputError
from mgca.features.filling import fill_features, fill_texts
from mgca.features.store import FeatureStore
from mgca.features.text import ClassTexts
from mgca.folder.held_out import HeldOut
from mgca.folder.page import require_own_page, write_page
from mgca.io.files import cache_folder, require_writable
from mgca.io.storage import about_file
from mgca.run.here import ThisProcess
from mgca.run.job import Pool
from mgca.run.reuse import Store, build, key_of
from mgca.run.workspace import Workspace
from mgca.scoring.figures import Scorecard, best_cut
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
    require_own_page(page := output.with_suffix(".html"))
    require_writable(output)
    require_writable(page)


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


def _trained(dataset: Dataset, title: str, params: Params, work: Workspace, pool: Pool) -> ModelFile:
    """A model of every class of the dataset's training videos."""
    dataset.save(work.dataset)
    files = work.whole_detector, work.whole_projection, work.whole_probe
    build(whole_model(params.model_of(params.best), work, *files), work.store, title, "epoch", lambda: pool)
    return ModelFile.assemble(params, work, *files, params.best.decoding)


def _cut_of(test: HeldOut, model: ModelFile, device: str) -> float | None:
    """The best for the classes that the model was trained on. Other names' scores are moved to suit it."""
    trained = [test.classes.index(name) for name in model.card.classes]
    truth, listed = test.truth, test.by_model(model, device).listed
    return best_cut(truth[np.isin(truth.label, trained)], listed[np.isin(listed.label, trained)])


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
        features, cut = FeatureStore(work.feature_index), None

        trial = with_drawn_test(dataset, _HELD_OUT, params.declared.split_seed, params.layout.stretches)
        if trial.annotated("test") & trial.annotated("train"):
            model = _trained(trial, "a model to choose the cut by", params, work, pool)
            cut = _cut_of(HeldOut(trial, features), model, device)
        if cut is None:
            _say("warning: the training videos are too few to choose a cut on, so it keeps the default.")

        model, test = _trained(dataset, "the model", params, work, pool), HeldOut(dataset, features)
        card = model.card.model_copy(update={"dataset": folder.resolve().name})
        found = test.by_model(model, device, cut := cut or card.cut)
        untrained = test.untrained(ClassTexts.load(work.text))
    counts = Counter((one.label, video.subset) for video in dataset.videos for one in video.instances)
    scorecard = Scorecard(
        videos=len(test.videos),
        stretches=sum(bool(video.cut_from) for video in test.videos),
        tiou=params.scoring.tiou,
        instances={name: (counts[name, "train"], counts[name, "test"]) for name in dataset.classes},
        trained=test.figures(found, cut, params.scoring.tiou),
        untrained=test.figures(untrained, CUT, params.scoring.tiou),
    )
    replace(model, card=card.model_copy(update={"scorecard": scorecard})).save(output)
    write_page(output.with_suffix(".html"), scorecard, test, found.listed)
