"""Runs the steps of `mgca train` in a temporary workspace, and keeps their results in the user's cache.

A first model, trained on part of the training videos, chooses the score threshold. The final model is trained
on all of them, and is scored on the test videos.
"""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from mgca.config.params import Params
from mgca.config.sources import ClipEncoder, FlowEncoder
from mgca.data.copies import find_reencoded_copies, without_copies
from mgca.data.dataset import Dataset, true_segments
from mgca.data.findings import Findings, first_few
from mgca.data.folder import DatasetSpec, check_dataset
from mgca.data.media import FileInfoCache
from mgca.data.step_rate import needed_motion_fps
from mgca.data.subsets import with_drawn_test
from mgca.decoding.decode import decode
from mgca.decoding.evidence import Evidence
from mgca.detect.answers import DEFAULT_THRESHOLD, suppress_overlaps
from mgca.detect.api import UNTRAINED, ActionFinder
from mgca.detect.model_file import ModelFile
from mgca.devices import find_devices
from mgca.errors import InputError
from mgca.features.extract import fill_features, fill_texts
from mgca.features.store import FeatureStore
from mgca.features.text import ClassTexts
from mgca.features.vocabulary import named_encoder
from mgca.folder.page import require_own_page, write_page
from mgca.io.files import cache_folder, require_writable
from mgca.io.storage import read_metadata
from mgca.limits import MAX_FPS
from mgca.model.proposals import Proposals
from mgca.resources import limit_torch_threads
from mgca.run.job import Pool, ThisProcess
from mgca.run.reuse import Store, build, key_of
from mgca.run.workspace import Workspace
from mgca.scoring.average_precision import average_precision
from mgca.scoring.scorecard import Figures, Scorecard, best_threshold, compute_figures
from mgca.segments import Segments
from mgca.training.all_classes import training_jobs

_VALIDATION_SHARE = 0.25  # This share of the training videos is held out to choose the threshold.


def _warn(warnings: list[str]) -> None:
    for warning in first_few(warnings):
        print(f"warning: {warning}", file=sys.stderr)


def _require_replaceable(output: Path) -> None:
    try:
        is_model = not output.exists() or read_metadata(output).get("kind") == "model"
    except InputError:
        is_model = False
    if not is_model or output.suffix.lower() == ".html":
        raise InputError(f"{output} would replace a file that is not a model. Name a new .safetensors file.")
    require_own_page(output.with_suffix(".html"))
    require_writable(output)
    require_writable(output.with_suffix(".html"))


def _read_dataset(folder: Path, params: Params, store: Store) -> Dataset:
    """Check the dataset, and leave out test videos that are copies of training videos."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the one that holds the annotations and videos/.")
    probes = FileInfoCache(store.folder / f"{key_of(folder.resolve())}.jsonl", thorough=True)
    spec = replace(DatasetSpec.from_params(params), motion_fps=None)  # That rate is raised as needed.
    dataset, findings = check_dataset(folder, spec, probes)
    _warn(findings.warnings)
    findings.stop_on_errors()
    assert dataset is not None
    findings = Findings()
    dataset = without_copies(dataset, find_reencoded_copies(dataset), findings)
    _warn(findings.warnings)
    if not dataset.annotated_classes("test"):
        raise InputError("Every labelled test video is a copy of a training video. Add others.")
    return dataset


def _choose_encoder(params: Params, encoder: ClipEncoder) -> None:
    if params.features.image != "clip":
        raise InputError("--encoder needs `features.image: clip`. Change that in the params file.")
    clip = params.features.clip.model_copy(update=encoder.model_dump(include={"model", "pretrained"}))
    params.features = params.features.model_copy(update={"clip": clip})


def _raise_motion_fps(params: Params, dataset: Dataset) -> None:
    """Measure motion more often if a class is too quick for the usual rate."""
    if params.features.motion and (fps := needed_motion_fps(dataset)) > params.features.motion.fps:
        params.features = params.features.model_copy(update={"motion": FlowEncoder(fps=min(fps, MAX_FPS))})


def _train(dataset: Dataset, title: str, params: Params, work: Workspace, pool: Pool) -> ModelFile:
    """Train a model on every class of the dataset's training videos."""
    dataset.save(work.dataset)
    build(training_jobs(params.model_for(params.best), work), work.store, title, "epoch", lambda: pool)
    return ModelFile.assemble(params, work, work.all_classes_files, params.best.decoding)


def _detect(dataset: Dataset, features: FeatureStore, finder: ActionFinder) -> list[Segments]:
    """Return each test video's detections, as `mgca detect --min-score 0` would."""
    found = []
    for video in dataset.subset("test"):
        image, stream = features.image(video), features.stream(video, "video")
        found.append(finder.find(video.name, image, stream, video.duration, dataset.classes))
    return found


def _detect_untrained(dataset: Dataset, features: FeatureStore, texts: ClassTexts) -> list[Segments]:
    """Return each test video's detections by CLIP alone, from the dataset's own image features."""
    labels, found = np.arange(len(dataset.classes)), []
    for video in dataset.subset("test"):
        durations = np.array([video.duration])
        evidence = Evidence(Proposals.none(), [features.image(video)], durations, texts, {}, labels[:0])
        found.append(decode(evidence, labels, UNTRAINED))
    return found


def _join(by_video: Sequence[Segments]) -> Segments:
    return Segments.join(
        [replace(part, video=np.full(len(part), index)) for index, part in enumerate(by_video)]
    )


def _reported(by_video: Sequence[Segments]) -> Segments:
    """Join the detections that `mgca detect` would report under any threshold above 0."""
    return _join([suppress_overlaps(part) for part in by_video])


def _figures(dataset: Dataset, found: Sequence[Segments], threshold: float, tiou: Sequence[float]) -> Figures:
    truth = true_segments(dataset.subset("test"), dataset.classes)
    ap = average_precision(truth, _join(found), len(dataset.classes), tiou)
    return compute_figures(ap, truth, _reported(found), threshold, dataset.classes)


def _choose_threshold(
    dataset: Dataset, params: Params, work: Workspace, pool: Pool, device: str
) -> float | None:
    """Return the threshold that suits the trained classes best on held-out training videos, if any does."""
    trial = with_drawn_test(dataset, _VALIDATION_SHARE, params.declared.split_seed, params.layout.stretches)
    if not trial.annotated_classes("test") & trial.annotated_classes("train"):
        return None
    model = _train(trial, "a model to choose the threshold with", params, work, pool)
    found = _reported(
        _detect(trial, FeatureStore(work.feature_index), ActionFinder(model, device, trust=True))
    )
    truth = true_segments(trial.subset("test"), trial.classes)
    trained = [trial.classes.index(name) for name in model.card.classes]
    return best_threshold(truth[np.isin(truth.label, trained)], found[np.isin(found.label, trained)])


def train_on_folder(
    folder: Path, output: Path, params: Params, device: str, encoder: str | None = None
) -> None:
    """Write the model to `output`, and a page of its results beside it."""
    _require_replaceable(output)
    store = Store(cache_folder(), "train")
    limit_torch_threads()
    if encoder:
        _choose_encoder(params, named_encoder(encoder))
    dataset = _read_dataset(folder, params, store)
    _raise_motion_fps(params, dataset)
    pool = ThisProcess(find_devices(device)[0])
    print(dataset, file=sys.stderr)
    with TemporaryDirectory() as scratch:
        work = Workspace("folder", Path(scratch), store)
        fill_texts(dataset, folder, params, work, lambda: pool)
        fill_features(dataset, params, work, lambda: pool)
        threshold = _choose_threshold(dataset, params, work, pool, device)
        if threshold is None:
            _warn(["there are too few training videos to choose a threshold, so the default is used."])
        model = _train(dataset, "the model", params, work, pool)
        finder, features = ActionFinder(model, device, trust=True), FeatureStore(work.feature_index)
        finder.min_score = threshold or finder.min_score
        found = _detect(dataset, features, finder)
        found_untrained = _detect_untrained(dataset, features, ClassTexts.load(work.text))

    videos, tiou = dataset.subset("test"), params.scoring.tiou
    counts = Counter(
        (instance.label, video.subset) for video in dataset.videos for instance in video.instances
    )
    scorecard = Scorecard(
        videos=len(videos),
        stretches=sum(bool(video.cut_from) for video in videos),
        tiou=tiou,
        instances={name: (counts[name, "train"], counts[name, "test"]) for name in dataset.classes},
        trained=_figures(dataset, found, finder.min_score, tiou),
        untrained=_figures(dataset, found_untrained, DEFAULT_THRESHOLD, tiou),
    )
    card = model.card.model_copy(update={"dataset": folder.resolve().name, "scorecard": scorecard})
    replace(model, card=card).save(output)
    write_page(output.with_suffix(".html"), scorecard, dataset, _reported(found))
