"""Whole jobs of THUMOS'14's size on random features, in fresh workers of the default pool."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks import workloads
from mgca.config.params import Params
from mgca.config.settings import Model
from mgca.config.sources import Kind, Signature
from mgca.data.dataset import Dataset, Instance, Video
from mgca.data.splits import split_of
from mgca.features.store import FeatureStore, save_features, write_index
from mgca.features.text import unit
from mgca.run.pools import pool_for
from mgca.run.reuse import Recipe, Store, build, key_of_recipe
from mgca.training.detector import DetectorTraining
from mgca.training.inference import Inference
from mgca.training.projection import ProjectionTraining
from mgca.training.training_set import training_set_of

CLASSES, VIDEOS_A_CLASS = 20, 10  # in each subset
_FEW_EPOCHS = 5
_RANDOM = Signature(encoder="random", clock="random")


def _random_dataset(folder: Path) -> tuple[Dataset, FeatureStore]:
    """Videos of one length share their files, which spares gigabytes of disk."""
    rng, classes = np.random.default_rng(0), tuple(f"class {number}" for number in range(CLASSES))
    videos, files, training_lengths = [], {}, sum(workloads.TRAINING_BATCHES, ())
    for subset, lengths in (("train", training_lengths), ("test", workloads.TEST_LENGTHS)):
        for number, steps in enumerate(islice(cycle(lengths), CLASSES * VIDEOS_A_CLASS)):
            own: dict[Kind, Path] = {"video": folder / f"video{steps}", "image": folder / f"image{steps}"}
            if not own["video"].exists():
                film = workloads.Film.random(steps, rng)
                for kind, path in own.items():
                    save_features(path, getattr(film, kind).values, getattr(film, kind).clock, _RANDOM)
            label, name = classes[number // VIDEOS_A_CLASS], f"{subset}{number}"
            seconds = workloads.CLOCK.seconds(workloads.random_bounds(steps, rng))
            instances = [Instance(label=label, start=start, end=end) for start, end in seconds]
            about = {"name": name, "subset": subset, "path": name, "digest": name, "instances": instances}
            videos.append(Video.model_validate(about | {"duration": workloads.CLOCK.span(steps)}))
            files[name] = own
    write_index(folder / "index.json", files, {"image": _RANDOM, "video": _RANDOM})
    return Dataset(classes=classes, videos=tuple(videos)), FeatureStore(folder / "index.json")


@dataclass(frozen=True)
class Times:
    """In seconds, with the start of the workers."""

    alone: float  # one training
    workers: int
    together: float  # a training on each worker, projected
    detectors: int  # that all tables take
    tables: float  # projected, for their trainings, projections and inference


def _jobs_by_stage(params: Params, recipe: Callable[[Model], Recipe], splits: int) -> list[int]:
    """Models that differ in nothing that a job reads share it, and the first group that has it runs it."""
    seen: set[str] = set()
    counts = []
    for models in params.models.values():
        seen |= (added := {key_of_recipe(recipe(own)) for own in models.values()} - seen)
        counts.append(splits * len(added))
    return counts


def _projected(seconds_for: Callable[[int], float], epochs: int) -> float:
    """From one epoch and from a few, so that the start counts once."""
    one, few = seconds_for(1), seconds_for(_FEW_EPOCHS)
    return one + (few - one) * (epochs - 1) / (_FEW_EPOCHS - 1)


def time_jobs(params: Params, folder: Path) -> Times:
    """Every worker gets one job of each kind, at the higher ratio, and times are scaled to the others."""
    dataset, features = _random_dataset(folder)
    pool, ratios, model = pool_for(params.declared), params.declared.ratios, params.models["main"]["ov"]
    base = CLASSES * max(ratios) // 100
    training_set = training_set_of(
        dataset, split_of(dataset, max(ratios), 0, dataset.classes[base:]), features
    )
    texts = unit(np.random.default_rng(0).random((base, features.widths["image"]), "f4"))

    def seconds(title: str, outputs: Mapping[Path, Recipe]) -> float:
        started = time.perf_counter()
        build(outputs, Store(folder / "store"), title, "step", pool)
        return time.perf_counter() - started

    workers = pool().workers
    seeded = {
        folder / f"{seed}.safetensors": model.model_copy(update={"seed": seed + 1}) for seed in range(workers)
    }
    alone = seconds(
        "detector",
        {folder / "alone.safetensors": DetectorTraining(model.model_copy(update={"seed": 0}), training_set)},
    )

    def side_by_side(epochs: int) -> float:
        short = {"schedule": model.schedule.model_copy(update={"epochs": epochs})}
        return seconds(
            "detectors",
            {
                path: DetectorTraining(own.model_copy(update=short), training_set)
                for path, own in seeded.items()
            },
        )

    together = _projected(side_by_side, model.schedule.epochs)  # in full, they would take most of ten minutes
    inference = seconds(
        "proposals",
        {
            path.with_stem(f"found{path.stem}"): Inference(path, dataset.subset("test"), features)
            for path in seeded
        },
    )
    projecting = seconds(
        "projections", {path: ProjectionTraining(own, training_set, texts) for path, own in seeded.items()}
    )

    splits = len(params.declared.splits) * len(ratios)
    detectors = _jobs_by_stage(params, lambda own: DetectorTraining(own, training_set), splits)
    projections = _jobs_by_stage(params, lambda own: ProjectionTraining(own, training_set, texts), splits)
    share = float(np.mean(ratios)) / max(ratios)  # of the training videos
    stages = (detectors, share * together + inference), (projections, projecting)
    tables = sum(math.ceil(jobs / workers) * each for counts, each in stages for jobs in counts)
    return Times(alone, workers, together, sum(detectors), tables)
